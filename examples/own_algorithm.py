"""An algorithm of your own: exact diffusion (Yuan, Ying, Zhao and Sayed, 2019), in 4-bit frames.

    mpirun -n 4 python own_algorithm.py

It gets the monitor, checkpoints, capture and any layout with no more code.
"""

import numpy as np

import mpiqdcsg


class ExactDiffusion(mpiqdcsg.Algorithm):
    name = "exact-diffusion"
    codec = "zoom"
    accepts = frozenset({"tracking", "precise"})
    exact = True

    def __init__(self, setup: mpiqdcsg.Setup) -> None:
        super().__init__(setup)
        self.channel = setup.open("x")
        self.eta = 1 / setup.smoothness
        self.adapted = self.state["adapted"] = self.X.copy()

    def step(self, k: int) -> None:
        adapted = self.X - self.eta * self.problem.gradient(self.X, k)
        self.X += adapted - self.adapted
        self.adapted[:] = adapted
        self.channel.send(self.X, k)
        self.X -= self.channel.disagreement() / 2


def local(agent: int, agents: int) -> mpiqdcsg.Objective:
    return mpiqdcsg.Objective(dim=3, gradient=lambda x: x - agent, mu=1.0)


result = mpiqdcsg.solve(algorithm=ExactDiffusion, objective=local, agents=8, graph="ring", bits=4)
assert np.allclose(result.solution, 3.5, rtol=1e-6, atol=0)
print(result)
