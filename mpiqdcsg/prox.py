"""Ready-made terms for `Objective(prox=…)`. Each is a function `(x, step) -> x`."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array, Penalty
from mpiqdcsg.vectors import norm, squares

type Prox = Callable[[Array, float], Array]


def box(low: ArrayLike = -math.inf, high: ArrayLike = math.inf) -> Penalty:
    """low ≤ x ≤ high. Each is a number, or one for each coordinate, and may be infinite."""
    return l1(0.0, low, high)


def l1(weight: ArrayLike, low: ArrayLike = -math.inf, high: ArrayLike = math.inf) -> Penalty:
    """Σⱼ weightⱼ|xⱼ|, on a box if its ends are given."""
    term = Penalty(*(np.array(part, float) for part in (weight, low, high)))
    if not np.all((term.l1 >= 0) & (term.l1 < math.inf)):
        raise InputError(f"the weight of an L1 term must be finite and at least 0, not {term.l1}")
    if not np.all((term.low <= term.high) & (term.low < math.inf) & (term.high > -math.inf)):
        raise InputError(f"the box from {term.low} to {term.high} is empty")
    return term


def ball(radius: float, centre: ArrayLike = 0.0) -> Prox:
    """‖x − centre‖ ≤ radius."""
    middle = np.array(centre, float)
    if not (radius >= 0 and np.isfinite(middle).all()):
        raise InputError("a ball needs a radius of at least 0, and a finite centre")

    def project(x: Array, step: float) -> Array:
        distance = norm(x - middle)
        return x if distance <= radius else middle + (x - middle) * (radius / distance)

    return project


def simplex(total: float = 1.0) -> Prox:
    """x ≥ 0, with Σⱼ xⱼ = total."""
    if not 0 < total < math.inf:
        raise InputError(f"a simplex needs a positive total, not {total}")

    def project(x: Array, step: float) -> Array:
        x = x - x.max()  # or a far point would lose the total in rounding
        # The shift that is right for the m largest coordinates is greatest at the right m.
        shifts = (np.sort(x)[::-1].cumsum() - total) / np.arange(1, len(x) + 1)
        return np.maximum(x - shifts.max(), 0.0)

    return project


def halfspace(normal: ArrayLike, bound: float) -> Prox:
    """normal·x ≤ bound."""
    a = np.array(normal, float, ndmin=1)
    if a.ndim > 1 or not 0 < squares(a) < math.inf or not bound > -math.inf:
        raise InputError("a half-space needs a finite normal vector that is not 0, and a bound")

    def project(x: Array, step: float) -> Array:
        if x.shape != a.shape:
            raise InputError(f"the half-space's normal has {a.size} numbers, and x has {x.size}")
        return x - a * (max((a * x).sum() - bound, 0.0) / squares(a))

    return project
