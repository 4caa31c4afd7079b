"""Relaxed ADMM with a constraint xᵢ = zᵢⱼ = xⱼ on each link, in few-bit frames.

    xᵢ  ← argmin fᵢ(x) + rᵢ(x) + Σⱼ λᵢⱼ·x + (ρᵢⱼ/2)‖x − zᵢⱼ‖²
    send xᵢ, so that both ends of each link hold the estimates x̂ᵢ and x̂ⱼ
    λᵢⱼ ← λᵢⱼ + γρᵢⱼ (x̂ᵢ − x̂ⱼ)/2
    zᵢⱼ ← zᵢⱼ + γ ((x̂ᵢ + x̂ⱼ)/2 − zᵢⱼ)

An idle link keeps its λ and z, which is Iutzeler, Bianchi, Ciblat and Hachem's asynchronous ADMM
(CDC, 2013). `links` adapts ρ. With that, and with coded frames, it has no proof.
"""

from itertools import count

import numpy as np

from mpiqdcsg.algorithms.admm.links import Links
from mpiqdcsg.algorithms.preconditioning import PRECONDITION, variables_for
from mpiqdcsg.algorithms.primal_dual.curvature import survey
from mpiqdcsg.interfaces import Algorithm, Array, Setup
from mpiqdcsg.vectors import dots, norms

RELAXATION = 1.8
MOST_INNER_STEPS = 40
INNER_ERROR = 0.2
"""Of a local minimisation, relative to how far it has moved x."""


class Admm(Algorithm):
    name = "admm"
    codec = "rotated"
    accepts = frozenset({"rotated", "precise"})
    tolerates = frozenset({"changing", "sleep", "delay", "l1", "bounds", "prox"})
    exact = needs_exact_gradients = True
    constants = PRECONDITION
    inherited = ("now", "rho")

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        problem, partition, network = self.problem, setup.partition, setup.network
        self.variables = variables_for(setup)
        self.X = self.variables.from_problem(self.X)
        self.channel = setup.open("x", difference=True)
        self.channel.codec.start_from(0, start := self.X[0].copy())
        self.L = partition.comm.run_or_raise_all(self._enter_domain)
        own = self.L / 6 + (problem.terms.curvatures if problem.terms else 0.0)
        typical = float(partition.sum(own, 20)) or self._slope() or partition.total
        self.links = Links(setup, self.channel, start, typical / max(1, len(network.sources)))
        self.gamma = 1 / (1 / RELAXATION + network.delay)  # stable while γ·delay < 1
        self.state = {"X": self.X, "L": self.L, **self.links.state}

    def step(self, k: int) -> None:
        awake = self.setup.network.awake(k)[self.setup.partition.agents]
        self._minimise(*self.links.pulls(), awake, k)
        self.channel.send(self.X, k)
        self.links.update(self.channel.receive(), self.gamma, k)

    def answer(self) -> Array:
        return self.variables.to_problem(self.X)

    def _enter_domain(self) -> Array:
        """fᵢ need not be defined outside the agent's set. Returns Lᵢ where it is then."""
        agents, terms = self.setup.partition.agents, self.problem.terms
        known = terms.curvatures if terms else np.zeros(len(agents))
        self.X[...] = self.variables.prox(self.X, 1 / np.where(known > 0, known, 1e100))
        return survey(self.variables, self.X, agents, self.setup.seed)[0]

    def _slope(self) -> float:
        """Collective. Linear objectives have no curvature, so their slopes give ρ its unit."""
        G = self.setup.partition.comm.run_or_raise_all(lambda: self.variables.gradient(self.X, 0))
        return float(self.setup.partition.sum(norms(G) / np.maximum(norms(self.X), 1.0), 20))

    def _minimise(self, pulls: Array, weights: Array, active: Array, k: int) -> None:
        """fᵢ + rᵢ + (weight/2)‖x‖² − pull·x, by proximal gradient steps whose length follows the
        curvature that the last one met. Where fᵢ is linear, the first is exact."""
        X, L, variables = self.X, self.L, self.variables
        before, G = X.copy(), variables.gradient(X, k).copy()
        for taken in count(1):
            steps = active / (L + weights)
            V = X + steps[:, None] * (pulls - weights[:, None] * X - G)
            trial = variables.prox(V, steps)
            change, move = variables.trial_gradient(trial, k) - G, trial - X
            length, bend = norms(move), dots(change, move)
            kept = active & (bend <= (1.8 * L + weights) * length**2)
            left = norms(change - L[:, None] * move)
            X[kept], G[kept] = trial[kept], G[kept] + change[kept]
            seen = np.divide(norms(change), length, out=L.copy(), where=length > 1e-13 * norms(X))
            L[active] = np.where(kept, seen, 2 * L + weights)[active]
            enough = np.maximum(INNER_ERROR * norms(X - before), 1e-15 * norms(X)) * weights
            active = active & ~(kept & ((left <= enough) | (taken >= MOST_INNER_STEPS)))
            if not active.any() or taken > 5 * MOST_INNER_STEPS:
                return
