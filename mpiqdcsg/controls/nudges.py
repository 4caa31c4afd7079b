"""Controls that move X between one round and the next. Below, R is the algorithm's own round."""

from dataclasses import dataclass

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.controls.control import Build, Control, Step, around, seeing
from mpiqdcsg.interfaces import Algorithm, Array, Setup
from mpiqdcsg.jit import kernel
from mpiqdcsg.options import not_negative
from mpiqdcsg.vectors import axpy


@dataclass
class LocalSteps(Control):
    """X ← X − αₖ G(X), τ − 1 times, and then X ← R(X): τ gradients for one frame."""

    steps: int
    needs = "nudges"
    title = "--local-steps"

    def apply(self, setup: Setup, build: Build) -> Algorithm:
        # Samples are keyed by the step's number, and each round now has τ of those.
        gradient, tau = setup.problem.gradient, self.steps
        algorithm = build(seeing(setup, lambda X, k: gradient(X, k * tau)))
        X = algorithm.X

        def wrapper(step: Step, k: int) -> None:
            alpha = algorithm.alpha(k)
            for number in range(k * tau + 1, (k + 1) * tau):
                axpy(X, -alpha, gradient(X, number))
            step(k)

        return around(algorithm, wrapper)


@dataclass
class Momentum(Control):
    """Polyak's heavy ball: X⁺ = R(X) + β(X − X⁻).

    It keeps the last move and not X⁻, so that a jump between rounds is no push.
    """

    beta: float
    needs = "nudges"
    title = "--momentum"

    def apply(self, setup: Setup, build: Build) -> Algorithm:
        algorithm = build(setup)
        X, before, move = algorithm.X, np.empty_like(algorithm.X), np.zeros_like(algorithm.X)

        def wrapper(step: Step, k: int) -> None:
            before[...] = X
            step(k)
            _heavy_ball(X, before, self.beta, move)

        return around(algorithm, wrapper, {"momentum": move})


@dataclass
class ConsensusNoise(Control):
    """X ← R(X) + σξ, with ξ standard normal and new for each agent, coordinate and round."""

    sigma: float
    needs = "nudges"

    def __post_init__(self) -> None:
        self.require("sigma", not_negative)

    def apply(self, setup: Setup, build: Build) -> Algorithm:
        algorithm = build(setup)
        key, scratch = rng.key(setup.seed, "consensus noise"), np.empty(setup.problem.dim)

        def wrapper(step: Step, k: int) -> None:
            step(k)
            _add_noise(algorithm.X, self.sigma, key, setup.partition.agents, k, scratch)

        return around(algorithm, wrapper)


@kernel
def _heavy_ball(X: Array, before: Array, beta: float, move: Array) -> None:
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            X[i, j] += beta * move[i, j]
            move[i, j] = X[i, j] - before[i, j]


@kernel
def _add_noise(X: Array, sigma: float, key: int, agents: Array, k: int, noise: Array) -> None:
    for i in range(X.shape[0]):
        rng.fill_normal(rng.stream(key, agents[i], k), 0, noise)
        for j in range(X.shape[1]):
            X[i, j] += sigma * noise[j]
