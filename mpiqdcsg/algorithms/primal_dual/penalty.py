"""An L1 penalty as a change of variables (Robinson's normal map), so the iteration needs no prox.

Let x be u soft-thresholded at τ = λ₁/c. Then c(u − x) is a subgradient of the penalty at x, and
x is optimal exactly where the agents' mean of ∇fᵢ(x) + c(u − x) is 0. The method is given that in
place of the gradient. A weight is exactly 0 while |u| ≤ τ, and there the curvature is c.
"""

import numpy as np

from mpiqdcsg.algorithms.preconditioning import Variables
from mpiqdcsg.interfaces import Array
from mpiqdcsg.jit import kernel


class Shrunk(Variables):
    def __init__(self, smooth: Variables, l1: Array, largest: float, like: Array) -> None:
        super().__init__(smooth.problem)
        self.smooth = smooth
        self.c = largest / 8  # among the loss's own curvatures, so the condition is no worse
        self.tau = l1 * smooth.units / self.c
        self.X, self.G = np.empty_like(like), np.empty_like(like)

    def gradient(self, U: Array, k: int) -> Array:
        _shrink(U, self.tau, self.X)
        _add_subgradient(self.smooth.gradient(self.X, k), U, self.tau, self.c, self.G)
        return self.G

    def to_problem(self, U: Array) -> Array:
        _shrink(U, self.tau, self.X)
        return self.smooth.to_problem(self.X)

    def from_problem(self, X: Array) -> Array:
        U = self.smooth.from_problem(X)
        return U + self.tau * np.sign(U)


@kernel
def _shrink(U: Array, tau: Array, X: Array) -> None:
    for i in range(U.shape[0]):
        for j in range(U.shape[1]):
            X[i, j] = U[i, j] - min(max(U[i, j], -tau[j]), tau[j])


@kernel
def _add_subgradient(G: Array, U: Array, tau: Array, c: float, out: Array) -> None:
    for i in range(U.shape[0]):
        for j in range(U.shape[1]):
            out[i, j] = G[i, j] + c * min(max(U[i, j], -tau[j]), tau[j])
