"""Dutta and Doan (IEEE Control Systems Letters, 2024), Algorithm 1.

    Q = random_quantize(X)                  equations (2)-(5)
    X ← (1 − βₖ) X + βₖ A Q − αₖ G(X)       equation (15)

With αₖ = Cα/(1 + h + k) and βₖ = (Cβ/(1 + h + k))^P. `qdcsg_defaults` derives the constants.
"""

from mpiqdcsg.algorithms.qdcsg_defaults import CONSTANTS, derive_range, derive_steps
from mpiqdcsg.interfaces import Algorithm, Array, CodecConstants, Setup
from mpiqdcsg.jit import kernel
from mpiqdcsg.schedules import Schedule


class Qdcsg(Algorithm):
    name = "qdcsg"
    codec = "random"
    accepts = frozenset({"grid", "unbiased", "precise"})
    tolerates = frozenset({"changing", "asymmetric", "nudges", "reshaping"})
    constants = CONSTANTS

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        grid: CodecConstants = {}
        if "range" in setup.constants:
            grid["range"] = self.constant("range", lambda: derive_range(setup))
        self.channel = setup.open("x", **grid)
        self.alpha, self.beta = self.schedules()

    def step(self, k: int) -> None:
        X, alpha, beta = self.X, self.alpha(k), self.beta(k)
        self.channel.send(X, k)
        gradients = self.problem.gradient_chunks(X, k, self.channel.width)  # while frames travel
        for Q, G in zip(self.channel.chunks(), gradients):  # noqa: B905 (strict is slow)
            equation_15(X, Q.first, Q.average(), G, alpha, beta)

    def schedules(self) -> tuple[Schedule, Schedule]:
        return derive_steps(self, self.channel.error)


@kernel
def equation_15(X: Array, first: int, AQ: Array, G: Array, alpha: float, beta: float) -> None:
    """In the coordinates from `first` on, which are those of AQ and G."""
    for i in range(len(X)):
        x = X[i, first:]
        for j in range(AQ.shape[1]):
            x[j] = (1 - beta) * x[j] + beta * AQ[i, j] - alpha * G[i, j]
