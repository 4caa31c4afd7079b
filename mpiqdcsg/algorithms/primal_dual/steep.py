"""Leaves a start at which the objective is far steeper than near its optimum, such as eˣ at 50.

The method's step follows the curvature only slowly. So where one gradient step already flattens
the agents' objectives, the set-up first minimises along the mean gradient, for as long as that
flattens it much further. Each line costs one sum of the gradients, and some sums of one number.
"""

from functools import partial

import numpy as np

from mpiqdcsg.curvature import Gradient, gradient_change
from mpiqdcsg.errors import Error
from mpiqdcsg.interfaces import Array, Partition, Problem
from mpiqdcsg.vectors import dots, norm, norms

FLATTENING = 0.8
"""Over one step, eˣ has 0.63 of its first curvature, x⁴ has 0.7, and a quadratic all of it."""
WORTHWHILE = 1e3
"""The start moves only if the curvature has fallen this many times."""
MOST_LINES = 200
MOVED = (
    "The start was very steep, so the set-up first moved it downhill, with sums over all agents. "
    "Their bytes are in setup_bytes."
)


def gentler_start(partition: Partition, problem: Problem, x0: Array) -> Array:
    """Collective."""
    gradients = partial(_where_defined, problem)
    at_start, over_a_step = partition.sum(_own_curvatures(partition, gradients, x0))
    if not over_a_step < FLATTENING * at_start:
        return x0
    x, curvatures = x0, []
    for _ in range(MOST_LINES):
        line = Line(partition, gradients, x)
        curvatures.append(line.curvature)
        if not line.curvature > 0 or (
            len(curvatures) > 4 and 2 * min(curvatures[-4:]) > curvatures[-5]
        ):
            break
        x = line.minimum()
    return x if WORTHWHILE * max(curvatures[-2:]) < curvatures[0] else x0


def _where_defined(problem: Problem, X: Array) -> Array:
    """A trial step may overflow, or leave the domain. A fault at the start itself shows later."""
    try:
        return problem.exact_gradient(X)
    except Error:
        return np.full_like(X, np.nan)


def _own_curvatures(partition: Partition, gradients: Gradient, x: Array) -> Array:
    """For each agent, along its own gradient: at x, and over the step that that suggests."""
    X = np.tile(x, (len(partition.agents), 1))
    G = gradients(X).copy()
    slopes = norms(G)
    V = -G / np.where(slopes > 0, slopes, 1)[:, None]
    near = np.full(len(X), 1e-6 * (norm(x) or 1e-3))
    here = dots(gradient_change(gradients, X, G, near, V), V) / near
    # A nearly flat objective suggests a step so long that it could overflow.
    steps = np.clip(slopes / np.where(here > 0, here, np.inf), near, max(norm(x), 1.0))
    further = dots(gradient_change(gradients, X, G, steps, V), V) / steps
    return np.column_stack([here, further])


class Line:
    """From x, down the mean gradient."""

    def __init__(self, partition: Partition, gradients: Gradient, x: Array) -> None:
        self.partition, self.gradients, self.x = partition, gradients, x
        gradient = partition.sum(self._gradients(x))
        self.descent = norm(gradient)
        self.direction = -gradient / (self.descent or 1.0)
        near = 1e-6 * (norm(x) or 1e-3)
        self.curvature = (self._slope(near) + self.descent) / near

    def minimum(self) -> Array:
        """The step doubles until it passes the minimum, which is then found by bisection."""
        low, high = 0.0, min(self.descent / self.curvature, max(norm(self.x), 1.0))
        for _ in range(100):
            if not self._slope(high) < 0:
                break
            low, high = high, 2 * high
        for _ in range(16):
            middle = (low + high) / 2
            low, high = (middle, high) if self._slope(middle) < 0 else (low, middle)
        return self.x + low * self.direction

    def _slope(self, step: float) -> float:
        G = self._gradients(self.x + step * self.direction)
        return float(self.partition.sum(dots(G, np.broadcast_to(self.direction, G.shape))))

    def _gradients(self, x: Array) -> Array:
        return self.gradients(np.tile(x, (len(self.partition.agents), 1)))
