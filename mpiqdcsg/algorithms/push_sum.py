"""Subgradient-push (Nedić and Olshevsky, IEEE TAC, 2015), for links that go one way.

    y ← A y;   Z = A X / y;   X ← A X − αₖ G(Z),   y₀ = 1

Only the columns of A sum to 1. Each frame holds an agent's d numbers, and then its weight y.
"""

import numpy as np

from mpiqdcsg.algorithms import steps
from mpiqdcsg.interfaces import Algorithm, Array, Network, Setup
from mpiqdcsg.jit import kernel


class PushSum(Algorithm):
    name = "push-sum"
    tolerates = frozenset({"changing", "directed", "asymmetric", "reshaping"})
    constants = steps.DECAYING

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.channel = setup.open("x", dim=self.problem.dim + 1)
        self.Z = self.X
        self.Xy = np.hstack([self.Z, np.ones((len(self.Z), 1))])
        self.state = {"Z": self.Z, "Xy": self.Xy}
        # An agent's step in Z is α/y, so the lightest agent limits it.
        self.alpha = steps.decaying(
            self, lambda c_alpha: 2 * c_alpha * setup.smoothness / lightest(setup.network)
        )

    def step(self, k: int) -> None:
        mixed = self.channel(self.Xy, k)
        _divide(mixed, self.Z)
        _descend(mixed, self.alpha(k), self.problem.gradient(self.Z, k), self.Xy)


def lightest(network: Network, rounds: int = 200) -> float:
    """The least weight y that an agent has in the first rounds, by which time y has settled."""
    y, least = np.ones(len(network.names)), 1.0
    for k in range(rounds):
        link, own = network.weights(k)
        y = own * y + np.bincount(network.targets, link * y[network.sources], len(y))
        least = min(least, float(y.min()))
    return least


@kernel
def _divide(Xy: Array, Z: Array) -> None:
    for i in range(Z.shape[0]):
        y = Xy[i, -1]
        for j in range(Z.shape[1]):
            Z[i, j] = Xy[i, j] / y


@kernel
def _descend(mixed: Array, alpha: float, G: Array, Xy: Array) -> None:
    for i in range(G.shape[0]):
        for j in range(G.shape[1]):
            Xy[i, j] = mixed[i, j] - alpha * G[i, j]
        Xy[i, -1] = mixed[i, -1]
