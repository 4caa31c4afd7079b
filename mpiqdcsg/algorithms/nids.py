"""NIDS (Li, Shi and Yan, IEEE Transactions on Signal Processing, 2019).

    X⁺ = ½(I + A)(2X − X⁻ − η(G − G⁻)),   after a first step X − ηG that sends nothing

The product is taken as Y − ½(I − A)Y, so that rounding Y to float32 cannot move the agents' mean.
"""

import numpy as np

from mpiqdcsg.algorithms import steps
from mpiqdcsg.interfaces import Algorithm, Array, Setup
from mpiqdcsg.jit import kernel
from mpiqdcsg.vectors import axpy


class Nids(Algorithm):
    name = "nids"
    exact = True
    constants = steps.STEP

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.channel = setup.open("y")
        self.eta = self.constant("step", lambda: 1 / setup.smoothness)
        self.previous = self.state["previous"] = np.array(self.X)

    def step(self, k: int) -> None:
        _extrapolate(self.X, self.problem.gradient(self.X, k), self.previous, self.eta)
        if k > 0:
            self.channel.send(self.X, k)
            axpy(self.X, -0.5, self.channel.disagreement())


@kernel
def _extrapolate(X: Array, G: Array, previous: Array, eta: float) -> None:
    """X ← X + (X − ηG) − previous, where `previous` is X⁻ − ηG⁻, and X₀ at first."""
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            descended = X[i, j] - eta * G[i, j]
            X[i, j] += descended - previous[i, j]
            previous[i, j] = descended
