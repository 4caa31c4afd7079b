"""The paper's problem: fᵢ(x) = ½ E‖x − Xⁱ‖² with Xⁱ ~ N(1, I), so μ = Lᵢ = 1 and x* = 1."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.interfaces import Array, Partition, Problem, aligned_zeros, as_points
from mpiqdcsg.jit import kernel


class Paper(Problem):
    """A fresh observation in each step. `batch` 0 is the exact gradient."""

    mu = 1.0
    shared_minimiser = True

    def __init__(self, partition: Partition, dim: int, batch: int, seed: int) -> None:
        self.agents, self.dim, self.batch = partition.agents, dim, batch
        self.sampled = batch > 0
        self.key = rng.key(seed, "observations")
        self.G = aligned_zeros((len(self.agents), dim))
        # The mean of B observations is distributed as one with 1/B of the variance.
        self.noise = 1 / math.sqrt(batch) if batch else 0.0

    def exact_gradient(self, X: Array) -> Array:
        return np.subtract(X, 1.0, out=self.G)

    def gradient(self, X: Array, k: int) -> Array:
        _observe(as_points(X, self.G.shape), self.noise, self.key, self.agents, k, 0, self.G)
        return self.G

    def gradient_chunks(self, X: Array, k: int, width: int) -> Iterable[Array]:
        if width >= self.dim:
            _observe(X, self.noise, self.key, self.agents, k, 0, self.G)
            return (self.G,)
        if width % 2:  # normal numbers are drawn in pairs
            return super().gradient_chunks(X, k, width)
        return self._chunks(X, k, width)

    def _chunks(self, X: Array, k: int, width: int) -> Iterator[Array]:
        """Every chunk is written to the start of G, which so stays in the cache."""
        G = self.G[:0]
        for first in range(0, self.dim, width):
            if G.shape[1] != (count := min(width, self.dim - first)):
                G = self.G.reshape(-1)[: len(X) * count].reshape(-1, count)
            _observe(X, self.noise, self.key, self.agents, k, first, G)
            yield G

    def value(self, X: Array) -> Array:
        return (np.square(X - 1).sum(axis=1) + self.dim) / 2

    def smoothness(self, x: Array) -> Array:
        return np.ones(len(self.agents))

    def optimum(self) -> Array:
        return np.ones(self.dim)

    def describe(self) -> dict[str, Any]:
        return {"dim": self.dim, "batch": self.batch or "full"}


class StoredPaper(Paper):
    """Each agent has `samples` observations of its own, so x* is the mean of them all.

    They are drawn again from the seed when needed, and take no memory.
    """

    shared_minimiser = False

    def __init__(self, partition: Partition, dim: int, batch: int, seed: int, samples: int) -> None:
        super().__init__(partition, dim, batch, seed)
        self.samples = samples
        self.picks = rng.key(seed, "picks")
        self.scratch = np.empty(dim)
        self.means, squares = np.zeros_like(self.G), np.zeros(len(self.agents))
        _moments(self.key, self.agents, samples, self.scratch, self.means, squares)
        self.spread = squares - np.square(self.means).sum(axis=1)
        self.means += 1
        self.centre = partition.sum(self.means) / partition.total

    def exact_gradient(self, X: Array) -> Array:
        return np.subtract(X, self.means, out=self.G)

    def gradient(self, X: Array, k: int) -> Array:
        if not self.sampled:
            return self.exact_gradient(X)
        np.subtract(X, 1.0, out=self.G)
        _pick(self.key, self.picks, self.agents, k, self.samples, self.batch, self.scratch, self.G)
        return self.G

    gradient_chunks = Problem.gradient_chunks

    def value(self, X: Array) -> Array:
        return (np.square(X - self.means).sum(axis=1) + self.spread) / 2

    def optimum(self) -> Array:
        return self.centre


@kernel
def _observe(X: Array, noise: float, key: int, agents: Array, k: int, first: int, G: Array) -> None:
    for i in range(len(X)):
        x, g = X[i, first:], G[i]
        if noise:
            rng.fill_normal(rng.stream(key, agents[i], k), first, g)
            for j in range(len(g)):
                g[j] = x[j] - (1 + noise * g[j])
        else:
            for j in range(len(g)):
                g[j] = x[j] - 1


@kernel
def _moments(key: int, agents: Array, samples: int, z: Array, means: Array, squares: Array) -> None:
    for i in range(len(agents)):
        for sample in range(samples):
            rng.fill_normal(rng.stream(key, agents[i], sample), 0, z)
            for j in range(len(z)):
                means[i, j] += z[j] / samples
                squares[i] += z[j] ** 2 / samples


@kernel
def _pick(
    key: int, picks: int, agents: Array, k: int, samples: int, batch: int, z: Array, G: Array
) -> None:
    for i in range(len(agents)):
        for n in range(batch):
            sample = rng.below(rng.stream(picks, agents[i], k), n, samples)
            rng.fill_normal(rng.stream(key, agents[i], sample), 0, z)
            for j in range(len(z)):
                G[i, j] -= z[j] / batch
