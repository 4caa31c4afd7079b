"""What an agent learns about its own curvature, from gradients alone. None of it is sent."""

import math

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.algorithms.primal_dual.preconditioning import Variables
from mpiqdcsg.interfaces import Array, State
from mpiqdcsg.jit import kernel

SAMPLES = 16
WALL = 2.0


def norms(rows: Array) -> Array:
    return np.sqrt(np.square(rows).sum(axis=1))


def largest_curvature(variables: Variables, U: Array, agents: Array, seed: int) -> Array:
    """Lᵢ around U. For sampled gradients, the mean of several samples' Lᵢ."""
    key = rng.key(seed, "curvature")
    random = np.array([rng.generator(key, agent).normal(size=U.shape[1]) for agent in agents])
    samples, turns = (SAMPLES, 4) if variables.problem.sampled else (1, 10)
    total = np.zeros(len(U))
    for k in range(samples):
        probe = _Probe(variables, U, k)
        total += probe.downhill(probe.steepest(random / norms(random)[:, None], turns))
    return total / samples


class _Probe:
    """Differences of round k's gradient, from U."""

    def __init__(self, variables: Variables, U: Array, k: int) -> None:
        self.variables, self.U, self.k = variables, U, k
        self.G = variables.gradient(U, k).copy()
        self.slope = norms(self.G)

    def steepest(self, direction: Array, turns: int) -> Array:
        """The Hessian's largest eigenvalue, by power iteration."""
        guess = np.maximum(self.slope, 1.0)
        for _ in range(turns):
            distance = 1e-6 * (norms(self.U) + self.slope / guess)
            distance[distance == 0] = 1e-6
            change = self._change(distance[:, None] * direction)
            size = norms(change)
            felt = size > 0
            direction[felt] = change[felt] / size[felt, None]
            # Where rounding or a flat stretch hid the change, look further next time.
            guess = np.where(felt, size / distance, guess / 1e3)
        return size / distance

    def downhill(self, L: Array) -> Array:
        """L, raised to hold over a whole gradient step. It feels its way, lest it hit a wall."""
        moving = (L > 0) & (self.slope > 1e-6 * L * norms(self.U))
        steps = np.where(moving, 4.0**-11 / np.where(moving, L, 1), 0)
        for _ in range(12):
            steps[moving] = step = np.minimum(4 * steps[moving], 2 / L[moving])
            size = norms(self._change(-steps[:, None] * self.G))[moving]
            # Beyond a wall, the secant only says that the step was too long.
            L[moving] = np.maximum(L[moving], np.minimum(size / self.slope[moving], 3) / step)
        return L

    def _change(self, moves: Array) -> Array:
        return self.variables.gradient(self.U + moves, self.k) - self.G


class Secants:
    """Curvatures along the path that the iterates take, which cost no further gradients.

    An Lᵢ that is too low corrects itself: the steepest direction then grows until it is the path.
    """

    def __init__(self, L: Array, shape: tuple[int, ...]) -> None:
        self.L, self.recent = L, np.zeros_like(L)
        self.last_V, self.last_G, self.marked_V, self.marked_G = np.zeros((4, *shape))
        names = "L", "recent", "last_V", "last_G", "marked_V", "marked_G"
        self.state: State = {name: getattr(self, name) for name in names}

    def observe(self, V: Array, G: Array, k: int) -> None:
        """Raise Lᵢ to ‖Δ∇fᵢ‖/‖Δv‖ over the last step, if that is larger.

        If it is far larger, the step ran into a wall. V and G are then put back as they were.
        """
        _observe(V, G, self.last_V, self.last_G, k > 0, self.recent, self.L)

    def mark(self) -> None:
        self.marked_V[:], self.marked_G[:] = self.last_V, self.last_G

    def check(self) -> Array:
        """Let Lᵢ fall towards what was seen lately. Returns √(ρᵢLᵢ), or NaN for an agent at rest.

        ρᵢ is the curvature along the move since the mark, which the slowest direction dominates.
        """
        np.copyto(self.L, np.maximum(self.recent, self.L / 2), where=self.recent > 0)
        self.recent[:] = 0
        move = self.last_V - self.marked_V
        bend, squared = ((self.last_G - self.marked_G) * move).sum(axis=1), norms(move) ** 2
        return np.sqrt(np.maximum(bend, 0) / np.where(squared > 0, squared, np.nan) * self.L)


@kernel
def _observe(
    V: Array, G: Array, last_V: Array, last_G: Array, valid: bool, recent: Array, L: Array
) -> None:
    for i in range(len(V)):
        move = change = size = slope = 0.0
        for j in range(V.shape[1]):
            v, g = V[i, j], G[i, j]
            move += (v - last_V[i, j]) ** 2
            change += (g - last_G[i, j]) ** 2
            size += v * v
            slope += g * g
        if valid and move > 1e-24 * size and change > 1e-22 * slope:  # else it is only rounding
            secant, limit = math.sqrt(change / move), WALL * L[i]
            if secant > limit > 0:
                recent[i] = L[i] = limit
                for j in range(V.shape[1]):
                    V[i, j], G[i, j] = last_V[i, j], last_G[i, j]
                continue
            recent[i], L[i] = max(recent[i], secant), max(L[i], secant)
        for j in range(V.shape[1]):
            last_V[i, j], last_G[i, j] = V[i, j], G[i, j]
