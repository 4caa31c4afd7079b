"""Dutta and Doan (IEEE Control Systems Letters, 2024), Algorithm 1.

    Q = random_quantize(X)                  equations (2)-(5)
    X ← (1 − βₖ) X + βₖ A Q − αₖ G(X)       equation (15)

With αₖ = Cα/(1 + h + k) and βₖ = (Cβ/(1 + h + k))^P. The paper has P = 1, and assumes that x*
minimises every fᵢ. Where it does not, the agents agree only if βₖ outlasts αₖ, so P = 2/3.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np

from mpiqdcsg import schedules
from mpiqdcsg.algorithms import steps
from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Algorithm, Array, Option, Setup, slices
from mpiqdcsg.interfaces.option import positive, share
from mpiqdcsg.jit import kernel


class Qdcsg(Algorithm):
    name = "qdcsg"
    codec = "random"
    accepts = frozenset({"grid", "unbiased", "precise"})
    tolerates = frozenset({"changing", "asymmetric", "nudges", "reshaping"})
    constants = {
        **steps.DECAYING,
        "c_beta": Option("Cβ in βₖ = (Cβ/(1 + h + k))^P (default: Cα·L/gap)", positive, "C"),
        "beta_power": Option(
            "P (default: 1 if the agents share a minimiser or Cα or Cβ is given, else 2/3)",
            share,
            "P",
        ),
    }

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.slices = slices(self.X)
        ranged = {}
        if "range" in setup.constants:
            ranged["range"] = self.constant("range", lambda: derive_range(setup))
        self.mix = setup.open("x", **ranged)  # type: ignore[arg-type]
        self.alpha, self.beta = self.schedules()

    def step(self, k: int) -> None:
        self.mix.send(self.X, k)
        self.update(self.mix.average_slices, k)

    def update(self, average: Callable[[], Iterable[Array]], k: int) -> None:
        alpha, beta = self.alpha(k), self.beta(k)
        gradient = self.problem.gradient_slices(self.X, k)  # while the frames travel
        for X, AQ, G in zip(self.slices, average(), gradient):  # noqa: B905 (strict is slow)
            equation_15(X, AQ, G, alpha, beta)

    def schedules(self) -> tuple[schedules.Schedule, schedules.Schedule]:
        """The rule Cα = 2/μ, Cβ = Cα·L/gap, h = max(Cβ, Cα·L), for whatever was not given."""
        given, L = self.setup.constants, self.setup.smoothness
        gap, calm = self.setup.network.constants["gap"], 1 / (1 + self.mix.error)

        def c_beta(c_alpha: float) -> float:
            return self.constant("c_beta", lambda: c_alpha * L / gap)

        alpha = steps.decaying(self, lambda c_alpha: max(c_beta(c_alpha) / calm, c_alpha * L))
        if given["step"] is not None and given["c_beta"] is None:
            if given["beta_power"] is not None:
                raise InputError("with --step, β is constant too: --beta-power needs --c-beta")
            return alpha, schedules.constant(min(calm, given["step"] * L / gap))
        as_in_paper = self.problem.shared_minimiser or given["c_alpha"] or given["c_beta"]
        power = self.constant("beta_power", lambda: 1.0 if as_in_paper else 2 / 3)
        c = c_beta(self.resolved.get("c_alpha", math.nan))
        h = self.resolved["h"] if "h" in self.resolved else self.constant("h", lambda: c)
        return alpha, schedules.harmonic(c, h, power)


@kernel
def equation_15(X: Array, AQ: Array, G: Array, alpha: float, beta: float) -> None:
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            X[i, j] = (1 - beta) * X[i, j] + beta * AQ[i, j] - alpha * G[i, j]


def derive_range(setup: Setup) -> list[float]:
    """An interval that holds x₀ and x*, with room for noise."""
    problem, block, L = setup.problem, setup.block, setup.smoothness
    if problem.mu <= 0:
        raise InputError(
            "the quantizer's range is derived from the strong convexity μ, and none is known. "
            "Give --range LO HI, or a positive --l2 or `mu`, or use primal-dual."
        )
    g = block.sum(problem.exact_gradient(setup.start)) / block.total
    # x* lies in the ball about x₀ − g(1/μ + 1/L)/2 of radius ‖g‖(1/μ − 1/L)/2.
    far, near = 1 / problem.mu, 1 / max(L, problem.mu)
    reach = (np.abs(g).max() * (far + near) + np.sqrt(np.square(g).sum()) * (far - near)) / 2
    # Sampling, and an agent's own pull, take it this far from the mean in the early rounds.
    pull = float(block.max(np.abs(problem.gradient(setup.start, 0) - g).max(axis=1)))
    stray = pull * math.sqrt(setup.network.constants["gap"] * far * near)
    reach += np.abs(setup.start).max()
    radius = reach + max(reach, stray) or 1.0
    return [-float(radius), float(radius)]
