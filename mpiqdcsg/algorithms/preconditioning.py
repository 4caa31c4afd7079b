"""A change of variables x = Pu that centres and scales the columns, and keeps the objective.

With column means aⱼ and variances σⱼ², the loss's curvature κ, the penalties λ on a weight and λ₀
on the intercept, and g = κ/(κ + λ₀):

    weightⱼ   = pⱼuⱼ,   pⱼ = (κσⱼ² + λ + gλ₀aⱼ²)^−½
    intercept = u₀/√(κ + λ₀) − g Σⱼ aⱼ·weightⱼ

In u, the Hessian's bound has a unit diagonal, and the intercept is free of the weights.

Softmax ignores a shift common to all classes, and an L2 penalty makes that shift 0. P leaves it
out, because on a wide column it would be the slowest direction by far. With an L1 penalty or
bounds, only the intercepts may be shifted.
"""

import math
from functools import cached_property

import numpy as np

from mpiqdcsg.interfaces import Array, Columns, Penalty, Problem, Setup
from mpiqdcsg.jit import kernel
from mpiqdcsg.options import Option, flag

PRECONDITION = {
    "precondition": Option("on data, iterate on centred and scaled columns", flag, None, True)
}


class Variables:
    """The variables that the method iterates on: here, the problem's own."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.units: Array | float = 1.0
        """How far each penalised coordinate of x moves for a unit of u."""

    def gradient(self, U: Array, k: int) -> Array:
        return self.pull_back(self.problem.gradient(self.to_problem(U), k))

    def trial_gradient(self, U: Array, k: int) -> Array:
        return self.pull_back(self.problem.trial_gradient(self.to_problem(U), k))

    @cached_property
    def penalty(self) -> Penalty | None:
        """The problem's, in u."""
        return self.problem.penalty and self.problem.penalty.in_units(self.units)

    def prox(self, U: Array, steps: Array) -> Array:
        return self.penalty.prox(U, steps[:, None]) if self.penalty else self.problem.prox(U, steps)

    def pull_back(self, G: Array) -> Array:
        """Gradients in x as gradients in u, in an array that the next call may overwrite."""
        return G

    def push_forward(self, gradient: Array) -> Array:
        """The inverse of `pull_back`."""
        return gradient

    def shift(self, U: Array) -> Array | float:
        """The part of U that x leaves out."""
        return 0.0

    def to_problem(self, U: Array) -> Array:
        """x, in an array that the next call may overwrite."""
        return U

    def from_problem(self, X: Array) -> Array:
        return X.copy()


class Preconditioned(Variables):
    def __init__(self, problem: Problem, columns: Columns, like: Array) -> None:
        super().__init__(problem)
        kappa, l2, means = columns.curvature, columns.l2, columns.means
        g = kappa / (kappa + columns.intercept_l2)
        diagonal = kappa * columns.variances + l2 + g * columns.intercept_l2 * means**2
        # With no penalty, a constant column only repeats the intercept.
        p = 1 / np.sqrt(np.where(diagonal > 0, diagonal, kappa * (1 + means**2)))
        self.p, self.centres = np.append(p, 1 / math.sqrt(kappa + columns.intercept_l2)), g * means
        self.units = np.tile(self.p, columns.outputs)
        self.shiftless = columns.outputs > 1
        self.first_shifted = len(means) if problem.penalty else 0
        self.X, self.G = np.empty_like(like), np.empty_like(like)

    def pull_back(self, G: Array) -> Array:
        out = self.G if G.shape == self.G.shape else np.empty_like(G)
        _transposed(G, self.p, self.centres, out)
        return out

    def push_forward(self, gradient: Array) -> Array:
        runs = gradient.reshape(-1, len(self.p)) / self.p
        runs[:, :-1] += self.centres * runs[:, -1:]
        return runs.reshape(gradient.shape)

    def shift(self, U: Array) -> Array | float:
        if not self.shiftless:
            return 0.0
        _remove_shift(rest := U.copy(), len(self.p), self.first_shifted)
        return U - rest

    def to_problem(self, U: Array) -> Array:
        _forward(U, self.p, self.centres, self.X)
        if self.shiftless:
            _remove_shift(self.X, len(self.p), self.first_shifted)
        return self.X

    def from_problem(self, X: Array) -> Array:
        runs = X.reshape(-1, len(self.p)).copy()
        runs[:, -1] += (runs[:, :-1] * self.centres).sum(axis=1)
        return (runs / self.p).reshape(X.shape)


def variables_for(setup: Setup) -> Variables:
    if setup.problem.columns is not None and setup.constants["precondition"]:
        return Preconditioned(setup.problem, setup.problem.columns, setup.start)
    return Variables(setup.problem)


@kernel
def _forward(U: Array, p: Array, centres: Array, X: Array) -> None:
    """X = P·U, for each output's weights and intercept."""
    last = len(centres)
    for i in range(len(U)):
        for first in range(0, U.shape[1], len(p)):
            u, x = U[i, first:], X[i, first:]
            intercept = p[last] * u[last]
            for j in range(last):
                x[j] = weight = p[j] * u[j]
                intercept -= centres[j] * weight
            x[last] = intercept


@kernel
def _remove_shift(X: Array, run: int, first: int) -> None:
    outputs = X.shape[1] // run
    for i in range(len(X)):
        for j in range(first, run):
            total = 0.0
            for output in range(outputs):
                total += X[i, output * run + j]
            for output in range(outputs):
                X[i, output * run + j] -= total / outputs


@kernel
def _transposed(G: Array, p: Array, centres: Array, out: Array) -> None:
    """out = Pᵀ·G: the chain rule."""
    last = len(centres)
    for i in range(len(G)):
        for first in range(0, G.shape[1], len(p)):
            g, h = G[i, first:], out[i, first:]
            along_intercept = g[last]
            for j in range(last):
                h[j] = p[j] * (g[j] - centres[j] * along_intercept)
            h[last] = p[last] * along_intercept
