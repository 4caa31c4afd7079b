"""CHOCO-SGD (Koloskova, Stich and Jaggi, ICML 2019).

Y = X − αₖ G(X)
H ← H + C(Y − H)
X ← Y − γ (I − A) H
"""

from mpiqdcsg.algorithms import steps
from mpiqdcsg.algorithms.linear import add
from mpiqdcsg.interfaces import Algorithm, Setup


class Choco(Algorithm):
    name = "choco"
    codec = "qsgd"
    accepts = frozenset({"contractive", "unbiased", "float", "tracking"})
    tolerates = frozenset({"changing", "nudges", "reshaping"})
    constants = steps.DECAYING | steps.GAMMA

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.mix = setup.open("x", memory=lambda omega: 1.0, contract=True)
        self.alpha = steps.decaying(self, lambda c_alpha: c_alpha * setup.smoothness)
        # The theorem's γ is too small to use. The paper's tuned ones are near the codec's δ.
        self.gamma = self.constant("gamma", lambda: 1 - self.mix.error)

    def step(self, k: int) -> None:
        add(self.X, -self.alpha(k), self.problem.gradient(self.X, k))
        self.mix.send(self.X, k)
        add(self.X, -self.gamma, self.mix.disagreement())
