"""Doan, Maguluri and Romberg (IEEE TAC, 2021): equation (15), then projection onto the range.

V = (1 − βₖ) X + βₖ A Q − αₖ G(X)
X ← clip(V, ℓ, u)
"""

import numpy as np

from mpiqdcsg.algorithms.qdcsg import Qdcsg, equation_15
from mpiqdcsg.interfaces import Array, Setup


class QdcsgProjected(Qdcsg):
    name = "qdcsg-projected"
    accepts = frozenset({"grid"})

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.low, self.high = self.resolved["range"]

    # The state is V. The quantizer clips it just as the projection does, and counts that, so an
    # optimum outside the range is noticed.
    def step(self, k: int) -> None:
        X, AQ = self.X, self.channel(self.X, k)
        np.minimum(np.maximum(X, self.low, out=X), self.high, out=X)
        equation_15(X, 0, AQ, self.problem.gradient(X, k), self.alpha(k), self.beta(k))

    def answer(self) -> Array:
        return np.clip(self.X, self.low, self.high)
