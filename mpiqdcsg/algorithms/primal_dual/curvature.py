"""What an agent learns about its own curvature, from gradients alone."""

import math

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.algorithms.primal_dual.preconditioning import Variables
from mpiqdcsg.interfaces import Array, State
from mpiqdcsg.jit import kernel

SAMPLES = 16
WALL = 2.0


def norms(rows: Array) -> Array:
    return np.sqrt(dots(rows, rows))


def dots(A: Array, B: Array) -> Array:
    _dots(A, B, out := np.empty(len(A)))
    return out


@kernel
def _dots(A: Array, B: Array, out: Array) -> None:
    for i in range(len(A)):
        total = 0.0
        for j in range(A.shape[1]):
            total += A[i, j] * B[i, j]
        out[i] = total


class Probe:
    """Measures Lᵢ at a point, with extra gradients close to it."""

    def __init__(self, variables: Variables, agents: Array, seed: int) -> None:
        self.variables, key, dim = variables, rng.key(seed, "curvature"), variables.problem.dim
        random = np.array([rng.generator(key, agent).normal(size=dim) for agent in agents])
        self.direction = random / norms(random)[:, None]
        """Each agent's steepest, so far as it is known."""

    def survey(self, U: Array) -> Array:
        """Lᵢ around U, with nothing known. For sampled gradients, the mean of several samples'."""
        samples, turns = (SAMPLES, 4) if self.variables.problem.sampled else (1, 10)
        total, random = np.zeros(len(U)), self.direction
        for k in range(samples):
            G, self.direction = self.variables.gradient(U, k).copy(), random.copy()
            guess = np.maximum(norms(G), 1.0)
            for _ in range(turns):
                L = self.turn(U, G, guess, k)
                # Where rounding or a flat stretch hid the change, look further next time.
                guess = np.where(L > 0, L, guess / 1e3)
            total += self._downhill(U, G, L, k)
        return total / samples

    def turn(self, U: Array, G: Array, guess: Array, k: int) -> Array:
        """A step of power iteration at U, where the gradients are G and Lᵢ is about `guess`."""
        distance = 1e-6 * (norms(U) + norms(G) / guess)
        distance[distance == 0] = 1e-6
        change = self.variables.gradient(U + distance[:, None] * self.direction, k) - G
        size = norms(change)[:, None]
        np.divide(change, size, out=self.direction, where=size > 0)
        return size[:, 0] / distance

    def _downhill(self, U: Array, G: Array, L: Array, k: int) -> Array:
        """L, raised to hold over a whole gradient step. It feels its way, lest it hit a wall."""
        slope = norms(G)
        moving = (L > 0) & (slope > 1e-6 * L * norms(U))
        steps = np.where(moving, 4.0**-11 / np.where(moving, L, 1), 0)
        for _ in range(12):
            steps[moving] = step = np.minimum(4 * steps[moving], 2 / L[moving])
            size = norms(self.variables.gradient(U - steps[:, None] * G, k) - G)[moving]
            # Beyond a wall, the secant only says that the step was too long.
            L[moving] = np.maximum(L[moving], np.minimum(size / slope[moving], 3) / step)
        return L


class Secants:
    """Curvatures along the path that the iterates take."""

    def __init__(self, probe: Probe, L: Array) -> None:
        self.probe, self.L, self.recent = probe, L, np.zeros_like(L)
        arrays = np.zeros((4, *probe.direction.shape))
        self.last_V, self.last_G, self.marked_V, self.marked_G = arrays
        names = "L", "recent", "last_V", "last_G", "marked_V", "marked_G"
        self.state: State = {name: getattr(self, name) for name in names}
        self.state["steepest"] = probe.direction

    def observe(self, V: Array, G: Array, k: int) -> None:
        """Raise Lᵢ to ‖Δ∇fᵢ‖/‖Δv‖ over the last step, if that is larger.

        If it is far larger, the step ran into a wall. V and G are then put back as they were.
        """
        _observe(V, G, self.last_V, self.last_G, k > 0, self.recent, self.L)

    def mark(self) -> None:
        self.marked_V[:], self.marked_G[:] = self.last_V, self.last_G

    def check(self, k: int) -> Array:
        """Let Lᵢ fall towards what was seen lately. Returns √(ρᵢLᵢ), or NaN for an agent at rest.

        ρᵢ is the curvature along the move since the mark, which the slowest direction dominates.
        """
        here = self.probe.turn(self.last_V, self.last_G, np.where(self.L > 0, self.L, np.inf), k)
        # ω is stable down to about 0.6 of the true Lᵢ.
        np.maximum(np.maximum(self.recent, 0.8 * here), self.L / 2, out=self.L)
        self.recent[:] = 0
        move = self.last_V - self.marked_V
        bend, squared = dots(self.last_G - self.marked_G, move), dots(move, move)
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
