"""Plain references, which share no code with the package, and a way to drive it with no folder."""

import numpy as np

import mpiqdcsg
from mpiqdcsg.engine.assembly import assemble
from mpiqdcsg.settings import checked, validate
from mpiqdcsg.transport import Comm


def pack(codes, bits):
    digits = "".join(format(int(code), f"0{bits}b") for code in codes)
    digits += "0" * (-len(digits) % 8)
    return int(digits, 2).to_bytes(len(digits) // 8, "big")


def unpack(frame, count, bits):
    digits = "".join(format(byte, "08b") for byte in frame)
    return np.array([int(digits[j * bits : (j + 1) * bits], 2) for j in range(count)])


def metropolis(graph):
    A = np.zeros((len(graph), len(graph)))
    for i, j in graph.edges:
        A[i, j] = A[j, i] = 1 / (1 + max(graph.degree[i], graph.degree[j]))
    return A + np.diag(1 - A.sum(axis=1))


class Quadratics:
    """fᵢ = ½ Σⱼ hᵢⱼ(xⱼ − cᵢⱼ)², with curvatures in [1, 2] and different centres."""

    def __init__(self, agents, dim, seed=0):
        rng = np.random.default_rng(seed)
        self.h, self.c = rng.uniform(1, 2, (agents, dim)), rng.normal(1, 1, (agents, dim))
        self.optimum = (self.h * self.c).sum(axis=0) / self.h.sum(axis=0)

    def gradients(self, X):
        return self.h * (X - self.c)

    def __call__(self, agent, agents):
        h, c = self.h[agent], self.c[agent]
        return mpiqdcsg.Objective(len(h), lambda x: h * (x - c), mu=1.0, smoothness=2.0)

    def error(self, X):
        return np.linalg.norm(X - self.optimum, axis=1).max() / np.linalg.norm(self.optimum)


def job(**settings):
    return assemble(Comm.alone(), validate(checked(settings)))


def after(rounds, **settings):
    """The agents' answers after some rounds."""
    algorithm = job(**settings).algorithm
    for k in range(rounds):
        algorithm.step(k)
    return algorithm.answer()
