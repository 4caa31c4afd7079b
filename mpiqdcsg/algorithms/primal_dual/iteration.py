"""A primal-dual iteration of the NIDS and LEAD family, with momentum. It has no proof.

    y = x − (η/mᵢ)(∇fᵢ(v) + D)
    send y, so that both ends of each link hold the estimates ŷᵢ and ŷⱼ
    D ← D + (0.6/η) Σⱼ θᵢⱼ wᵢⱼ (ŷᵢ − ŷⱼ)      differences first, so that Σᵢ Dᵢ stays 0
    x ← y − (0.6/mᵢ) Σⱼ wᵢⱼ (y − ŷⱼ)           its own y, not ŷᵢ: that keeps one bit stable
    v ← v + ωᵢ(x − v),   ωᵢ = min(½, 2mᵢ/(ηLᵢ))

Sums are over the links that are up, and v is the answer. `springs` holds w, m and θ, `curvature`
measures Lᵢ, and `tuning` sets η. It all happens in the variables of `preconditioning` and `penalty`.
"""

import math

import numpy as np

from mpiqdcsg.algorithms.primal_dual.curvature import largest_curvature, norms
from mpiqdcsg.algorithms.primal_dual.penalty import Shrunk
from mpiqdcsg.algorithms.primal_dual.preconditioning import Preconditioned, Variables
from mpiqdcsg.algorithms.primal_dual.springs import Geometry, Springs
from mpiqdcsg.algorithms.primal_dual.tuning import Decaying, Measured
from mpiqdcsg.interfaces import Algorithm, Array, Option, Setup
from mpiqdcsg.interfaces.option import flag
from mpiqdcsg.jit import kernel

PULL = 0.6


class PrimalDual(Algorithm):
    name = "primal-dual"
    codec = "zoom"
    accepts = frozenset({"tracking", "precise"})
    tolerates = frozenset({"changing", "l1"})
    exact = True
    constants = {
        "precondition": Option("on data, iterate on centred and scaled columns", flag, None, True)
    }

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        problem, block = self.problem, setup.block
        self.variables = variables = Variables(problem)
        if problem.columns is not None and setup.constants["precondition"]:
            self.variables = variables = Preconditioned(problem, problem.columns, self.X)
        U = variables.from_problem(self.X)
        L = block.attempt(lambda: largest_curvature(variables, U, block.agents, setup.seed))
        typical = float(block.sum(L)) / block.total or 1.0
        if problem.l1 is not None:
            self.variables = Shrunk(variables, problem.l1, typical, U)
            U = self.variables.from_problem(self.X)

        self.X, self.V, self.Y, self.D = U, U.copy(), np.empty_like(U), np.zeros_like(U)
        G = block.attempt(lambda: self.variables.gradient(U, 0))
        first_step = float(block.sum(norms(U - G / typical))) / block.total
        self.mix = setup.open("y", memory=lambda _: 1.0, scale=0.3 * first_step / problem.dim**0.5)
        self.springs = Springs(Geometry.of(setup.network), block.agents, self.mix)
        kind = Decaying if problem.sampled else Measured
        self.tuning = kind(setup, self.springs, L, typical)
        self.state = {"X": self.X, "V": self.V, "D": self.D, **self.tuning.state}

    def step(self, k: int) -> None:
        X, V, Y, D, springs, tuning = self.X, self.V, self.Y, self.D, self.springs, self.tuning
        G = self.variables.gradient(V, k)
        eta = tuning.step(k, V, G)
        _descend(X, G, D, springs.m, eta, Y)
        self.mix.send(Y, k)
        links = self.mix.neighbours
        starts, theirs, mine = links.starts, links.theirs, links.mine
        up, w, theta = self.mix.weights, springs.w, springs.theta
        _pull(Y, self.mix.receive(), starts, theirs, mine, up, w, theta, springs.m, eta, X, D)
        _follow(X, springs.m, tuning.L, eta, V)

    def answer(self) -> Array:
        return self.variables.to_problem(self.tuning.answer(self.V))

    def expected_rounds(self, tolerance: float) -> float:
        if self.problem.sampled:
            return super().expected_rounds(tolerance)
        chi = self.springs.geometry.chi
        return (10 + math.sqrt(chi * self.condition)) * -math.log(tolerance)


@kernel
def _descend(X: Array, G: Array, D: Array, m: Array, eta: float, Y: Array) -> None:
    for i in range(X.shape[0]):
        step = eta / m[i]
        for j in range(X.shape[1]):
            Y[i, j] = X[i, j] - step * (G[i, j] + D[i, j])


@kernel
def _pull(
    Y: Array,
    estimates: Array,
    starts: Array,
    theirs: Array,
    mine: Array,
    up: Array,
    w: Array,
    theta: float,
    m: Array,
    eta: float,
    X: Array,
    D: Array,
) -> None:
    for i in range(len(Y)):
        y, x, dual = Y[i], X[i], D[i]
        for j in range(len(y)):
            x[j] = y[j]
        for link in range(starts[i], starts[i + 1]):
            if up[link] == 0:
                continue
            own, other = estimates[mine[link]], estimates[theirs[link]]
            stiffness, damping = PULL * theta * w[link] / eta, PULL * w[link] / m[i]
            for j in range(len(y)):
                dual[j] += stiffness * (own[j] - other[j])
                x[j] -= damping * (y[j] - other[j])


@kernel
def _follow(X: Array, m: Array, L: Array, eta: float, V: Array) -> None:
    for i in range(X.shape[0]):
        omega = min(0.5, 2 * m[i] / (eta * L[i]))
        for j in range(X.shape[1]):
            V[i, j] += omega * (X[i, j] - V[i, j])
