"""A term that is not smooth. It acts by coordinate, so its prox has a closed form."""

from dataclasses import dataclass

import numpy as np

from mpiqdcsg.interfaces.arrays import Array

ROUNDING = 1e-14
"""A coordinate this close to a bound, relative to that, is on it."""


@dataclass(frozen=True)
class Penalty:
    """h(x) = Σⱼ l1ⱼ|xⱼ|, on the box from `low` to `high`. Its kinks are at those ends and at 0."""

    l1: Array
    low: Array
    high: Array

    @property
    def boxed(self) -> bool:
        return bool(np.isfinite(self.low).any() or np.isfinite(self.high).any())

    def value(self, x: Array) -> float:
        return float((self.l1 * np.abs(x)).sum())

    def change(self, x: Array, moved: Array) -> float:
        """h(moved) − h(x), without the rounding of either."""
        return float((self.l1 * (np.abs(moved) - np.abs(x))).sum())

    def prox(self, X: Array, steps: Array | float) -> Array:
        return (X - X.clip(-steps * self.l1, steps * self.l1)).clip(self.low, self.high)

    __call__ = prox

    def in_units(self, units: Array | float) -> Penalty:
        """The same term in u, where x = units·u."""
        return Penalty(self.l1 * units, self.low / units, self.high / units)

    def subgradients(self, x: Array) -> tuple[Array, Array]:
        """The least and the greatest, in each coordinate."""
        margin = ROUNDING * np.abs(x)
        below = np.where(x <= self.low + margin, -np.inf, np.where(x > 0, self.l1, -self.l1))
        return below, np.where(x >= self.high - margin, np.inf, np.where(x < 0, -self.l1, self.l1))

    def least_subgradient(self, x: Array, gradient: Array) -> tuple[Array, Array]:
        """Of f + h; and how far each coordinate's gradient is from freeing it from a kink."""
        below, above = self.subgradients(x)
        nearest = np.clip(-gradient, below, above)
        return gradient + nearest, np.minimum(nearest - below, above - nearest)

    def nearest_kinks(self, x: Array) -> Array:
        """Infinite where a coordinate has none."""
        kinks = np.array([self.low, np.where(self.l1 > 0, 0.0, self.low), self.high])
        kinks = kinks.clip(self.low, self.high)
        return np.take_along_axis(kinks, np.abs(kinks - x).argmin(axis=0)[None], 0)[0]
