"""The variables of a sweep: preconditioned, and rotated if curvature may be sent.

Without the rotation, one-hot columns give a Cholesky factor heavy tails, which few bits code badly.
"""

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.algorithms.preconditioning import variables_for
from mpiqdcsg.interfaces import Array, Setup
from mpiqdcsg.rotation import rotate
from mpiqdcsg.vectors import norm

DIFFERENCE = 1e-5
"""The step over which a Hessian is measured, relative to u."""


class Space:
    """All agents are at the same u. Points are not rotated; moves, gradients and Hessians are."""

    def __init__(self, setup: Setup, rotated: bool) -> None:
        problem, self.agents = setup.problem, len(setup.partition.agents)
        self.problem, self.rotated, self.stream = problem, rotated, rng.key(setup.seed, "rotation")
        self.variables, self.total = variables_for(setup), setup.partition.total
        self.penalty = self.variables.penalty

    def of(self, x: Array) -> Array:
        u = self.variables.from_problem(x[None])[0]
        return self.penalty.prox(u, 0.0) if self.penalty else u

    def points(self, u: Array) -> Array:
        """x for each of this rank's agents, in an array that the next call may overwrite."""
        return self.variables.to_problem(self._spread(u))

    def gradients(self, u: Array, k: int, trial: bool) -> Array:
        """At a `trial` point, a gradient that is not finite is no fault."""
        U = self._spread(u)
        X = self.variables.to_problem(U)
        G = self.problem.trial_gradient(X, k) if trial else self.problem.gradient(X, k)
        return self.turned(self.variables.pull_back(G) + self.variables.shift(U))

    def hessians(self, u: Array, k: int, reach: float) -> Array:
        """For each agent. `reach` is a length over which the objective may have changed."""
        if (H := self.problem.hessians(self.points(u))) is None:
            moves = DIFFERENCE * (norm(u) + reach) * np.eye(len(u))
            step, moves = moves[0, 0], self.turned(moves, back=True)
            sides = [self.gradients(u + s, k, True) - self.gradients(u - s, k, True) for s in moves]
            H = np.stack(sides, axis=1) / (2 * step)
            return (H + H.transpose(0, 2, 1)) / 2
        for extra in (0.0, self.variables.shift(np.eye(len(u)))):
            H = np.ascontiguousarray(H.transpose(0, 2, 1))
            H = self.variables.pull_back(H.reshape(-1, len(u))).reshape(H.shape) + extra
        for _ in range(2):
            H = self.turned(H.transpose(0, 2, 1))
        return H

    def in_problem(self, gradients: Array) -> Array:
        """One gradient, or a row of them, in the problem's own variables."""
        return self.variables.push_forward(self.turned(gradients, back=True))

    def length(self, gradient: Array, u: Array | None = None) -> float:
        """The norm that a gradient has in the problem's own variables.

        Given the point u, it is that of the least subgradient with the penalty.
        """
        gradient = self.in_problem(gradient)
        if u is not None and self.penalty:
            below, above = self.penalty.subgradients(u)
            units = self.total / self.variables.units
            gradient = gradient + np.clip(-gradient, below * units, above * units)
        return norm(gradient)

    def turned(self, vectors: Array, back: bool = False) -> Array:
        """A rotated copy."""
        vectors = np.array(vectors, order="C")
        if self.rotated:
            rotate(vectors.reshape(-1, vectors.shape[-1]), self.stream, back)
        return vectors

    def _spread(self, u: Array) -> Array:
        return u[None].repeat(self.agents, axis=0)
