"""What is known in closed form about the paper's method."""

from typing import NamedTuple

import numpy as np

from mpiqdcsg.interfaces import Array


class Theorem1(NamedTuple):
    """The least constants that equation (22) allows."""

    c_alpha: float
    c_beta: float
    h: float

    @classmethod
    def of(cls, mu: float, total_smoothness: float, agents: int, gap: float) -> Theorem1:
        """The paper's L is ΣLᵢ, and its gap 1 − σ₂."""
        c_alpha = 16 / (3 * mu)
        c_beta = 17 * (total_smoothness + 1) ** 3 * agents * c_alpha / (mu * gap)
        return cls(c_alpha, c_beta, 48 * (total_smoothness + 1) ** 2 * c_beta / (3 * mu))

    def bound(
        self, k: Array | float, start: float, dim: int, delta: float, variance: float, agents: int
    ) -> Array | float:
        """Equation (23): a bound on E[V] after k + 1 rounds, from E[V₀] = `start`."""
        time = k + self.h + 1
        noise = (dim * delta) ** 2 + 3 * variance * agents
        return self.h**2 * start / time**2 + noise * self.c_beta**2 / time


def quantizer_variance(x: float, low: float, high: float, bits: int) -> float:
    """p(1 − p)Δ², where p is the position of x in its bin."""
    delta = (high - low) / (2**bits - 1)
    p = (x - low) / delta % 1
    return p * (1 - p) * delta**2


def predicted_limit(
    eigenvalues: Array, dim: int, c_alpha: float, c_beta: float, variance: float
) -> float:
    """The limit of k·E[Vₖ] on the paper's problem, from the eigenvalues of a symmetric A and the
    quantizer's variance at x*. It is infinite where V falls more slowly than 1/k."""
    modes = np.sort(eigenvalues)
    pull = 2 * (c_alpha + c_beta * (1 - modes)) - 1
    if pull.min() <= 0:
        return np.inf
    shares = (c_alpha**2 + c_beta**2 * modes**2 * variance) / pull
    shares[-1] /= len(modes)
    return dim * float(shares.sum())


def slope(rounds: Array, errors: Array) -> float | None:
    """The exponent of the error's fall over the last nine tenths of a run, by least squares."""
    late = (rounds >= max(1, rounds.max(initial=0) / 10)) & (errors > 0) & np.isfinite(errors)
    if late.sum() < 3:
        return None
    return float(np.polyfit(np.log(rounds[late]), np.log(errors[late]), 1)[0])
