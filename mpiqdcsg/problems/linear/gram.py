"""Least squares on tall data: each agent condenses its rows into a matrix that it never shares."""

import numpy as np

from mpiqdcsg.interfaces import Array, as_points
from mpiqdcsg.jit import kernel
from mpiqdcsg.problems.linear import products
from mpiqdcsg.problems.linear.risk import Risk
from mpiqdcsg.problems.linear.rows import CHUNK_ROWS, Rows, chunks

WIDEST = 256
"""Condensing costs about as much as `width` gradients, which a run must earn back."""


def pays(width: int, stored: float, agents: int) -> bool:
    """Whether the agents' matrices would be smaller than their rows."""
    return width <= WIDEST and agents * (width + 1) ** 2 <= stored


class Gram:
    """∇fᵢ(x) = Hᵢx − bᵢ, with Hᵢ = weight·AᵀA + the ridge, and bᵢ = weight·Aᵀy."""

    def __init__(self, rows: Rows, risk: Risk) -> None:
        weight, ridge = risk.weight, np.diag(risk.ridge(rows.width))
        agents, dim = len(rows.counts), rows.width + 1
        self.H, self.b = np.empty((agents, dim, dim)), np.empty((agents, dim))
        self.out, self.picks = np.empty((agents, dim)), np.arange(max(dim, 32))
        targets = rows.targets - rows.shifts if rows.shifts.size else rows.targets
        for i in range(agents):
            sums = np.zeros((dim, dim + 1))
            for chosen in chunks(rows.starts[i], rows.starts[i + 1]):
                chunk = np.column_stack([rows.written_out(chosen), targets[chosen]])
                if rows.weights.size:
                    chunk *= np.sqrt(rows.weights[chosen, None])
                part = np.zeros_like(sums)
                _add_products(chunk, self.picks[:32], np.empty(32), part)
                sums += part
            self.H[i], self.b[i] = weight * sums[:, :-1] + ridge, weight * sums[:, -1]
        self.rounding = np.finfo(float).eps * (dim + CHUNK_ROWS + rows.counts / CHUNK_ROWS)

    def __call__(self, X: Array, k: int = 0) -> Array:
        _gradient(as_points(X, self.out.shape), self.H, self.b, self.picks, self.out)
        return self.out

    def least_eigenvalues(self) -> Array:
        """A lower bound on each agent's strong convexity, with room for all rounding."""
        return (
            np.linalg.eigvalsh(self.H)[:, 0]
            - self.rounding * np.einsum("ijj->ij", self.H).max(axis=1) * self.b.shape[1]
        )


@kernel
def _add_products(chunk: Array, picks: Array, column: Array, sums: Array) -> None:
    for first in range(0, chunk.shape[0], picks.size):
        tile = chunk[first:]
        count = min(picks.size, tile.shape[0])
        for j in range(sums.shape[0]):
            for r in range(count):
                column[r] = tile[r, j]
            products.dense_sums(tile, tile.shape[1], picks, count, column, sums[j], 0)


@kernel
def _gradient(X: Array, H: Array, b: Array, picks: Array, G: Array) -> None:
    dim = X.shape[1]
    for i in range(X.shape[0]):
        for j in range(dim):
            G[i, j] = -b[i, j]
        products.dense_sums(H[i], dim, picks, dim, X[i], G[i], 0)
