"""CHOCO-SGD (Koloskova, Stich and Jaggi, ICML 2019).

Y = X − αₖ G(X)
H ← H + C(Y − H)
X ← Y − γ (I − A) H
"""

from mpiqdcsg.algorithms import steps
from mpiqdcsg.consensus import ChocoGossip
from mpiqdcsg.interfaces import Algorithm, Setup
from mpiqdcsg.vectors import axpy


class Choco(Algorithm):
    name = "choco"
    codec = "qsgd"
    accepts = frozenset({"contractive", "unbiased", "float", "tracking"})
    tolerates = frozenset({"changing", "nudges", "reshaping"})
    constants = steps.DECAYING | steps.GAMMA

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.gossip = ChocoGossip(setup.open, "x")
        self.alpha = steps.decaying(self, lambda c_alpha: c_alpha * setup.smoothness)
        self.gamma = self.constant("gamma", lambda: self.gossip.gamma)

    def step(self, k: int) -> None:
        axpy(self.X, -self.alpha(k), self.problem.gradient(self.X, k))
        self.gossip.mix(self.X, k, self.gamma)
