"""Measures the agents' answers, apart from the frames. Nothing here feeds an update."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpiqdcsg.interfaces import CHUNK, Array, Partition, Problem


@dataclass(frozen=True)
class Measurement:
    mean: Array
    """x̄."""
    error: float
    """What a tolerance is tested against. With μ > 0, a proven bound on max‖xᵢ − x*‖/‖x̄‖."""
    scale: float
    """What `error` is relative to: ‖x̄‖, unless the optimum is the origin."""
    size: float
    """The root mean square of the ‖xᵢ‖."""
    metrics: dict[str, float | None]


def squares(X: Array) -> Array:
    """Each row's squared norm. BLAS would add in an order that depends on the number of rows."""
    return np.square(X).sum(axis=-1)


def norm(x: Array) -> float:
    return math.sqrt(squares(x))


class Evaluator:
    """Every method and property is collective, and gives the same value on all ranks."""

    def __init__(self, partition: Partition, problem: Problem, start: Array) -> None:
        self.partition, self.problem, self.start = partition, problem, start
        optimum = problem.optimum()
        self.optimum = None if optimum is None else problem.to_user(optimum[None])[0]

    def measure(self, X: Array) -> Measurement:
        partition, problem = self.partition, self.problem
        mean = partition.sum(X) / partition.total
        at_mean = self._everywhere(mean)
        values = problem.value(at_mean)
        apart = squares(X - mean)
        answers, answer = problem.to_user(X), problem.to_user(mean[None])[0]
        consensus = apart if answers is X else squares(answers - answer)
        scalars = [consensus, apart, 0 * apart if values is None else values]
        totals = partition.sum(np.column_stack([*scalars, problem.exact_gradient(at_mean)]))
        farthest = math.sqrt(partition.max(apart))

        objective = None if values is None else totals[2] / partition.total
        if objective is not None and problem.l1 is not None:
            objective += (problem.l1 * np.abs(mean)).sum()
        slope = self._least_subgradient(mean, totals[3:] / partition.total)
        optimality = None if self.optimum is None else float(squares(answer - self.optimum))
        metrics = {
            "consensus_error": float(totals[0]),
            "optimality_error": optimality,
            "lyapunov": None if optimality is None else optimality + float(totals[0]),
            "objective": None if objective is None else float(objective),
            "gradient_norm": slope,
        }
        length = norm(mean)
        size = math.hypot(length, math.sqrt(totals[1] / partition.total))
        return Measurement(mean, *self._error(length, farthest, slope), size, metrics)

    def rms(self, rows: Array, less: Array | None = None) -> float:
        """The root mean square of the norms of rows − less, for one number an agent."""
        totals = np.zeros(len(rows))
        for first in range(0, rows.shape[1], CHUNK):  # temporaries this small stay in the cache
            part = np.s_[:, first : first + CHUNK]
            totals += squares(rows[part] if less is None else rows[part] - less[part])
        return math.sqrt(self.partition.sum(totals) / self.partition.total)

    def steeper(self, X: Array, times: float) -> bool:
        """Whether the agents' objectives are that many times steeper at X than they were at first.

        A start may be nearly flat by chance, so the origin must agree. Where both are flat, there
        is nothing to compare with.
        """
        now, first = self.rms(self.problem.exact_gradient(X)), 0.0
        for x in (self.start, np.zeros_like(self.start)):
            first = max(first, self.rms(self.problem.gradient(self._everywhere(x), 0)))
            if now <= times * first:
                return False
        return first > 0

    def worse(self, objective: float | None, times: float) -> bool:
        """Whether a positive objective has grown that many times since the start."""
        values = self.problem.value(self._everywhere(self.start))
        if objective is None or values is None:
            return False
        return objective > times * float(self.partition.sum(values)) / self.partition.total > 0

    def _error(self, length: float, farthest: float, slope: float) -> tuple[float, float]:
        """The error, and the length that it is relative to."""
        mu = self.problem.mu
        bound = farthest + slope / mu if mu > 0 else math.inf
        # An objective need not be defined at the origin, so it is asked only if x̄ is heading there.
        near_zero = length <= 2 * bound and (
            length <= norm(self.start) / 100 or not self.start.any()
        )
        scale = max(length, self._scale_at_zero) if near_zero else length
        if mu > 0:
            return ratio(bound, scale), scale
        first_slope, first_steepness = self._slopes_at_start
        # From a start that is already the optimum, the gradient has nowhere to fall.
        fall = ratio(slope, max(first_slope, 1e-6 * first_steepness))
        return max(ratio(farthest, scale), fall), scale

    def _least_subgradient(self, x: Array, gradient: Array) -> float:
        if (l1 := self.problem.l1) is None:
            return norm(gradient)
        return norm(gradient + np.where(x == 0, np.clip(-gradient, -l1, l1), l1 * np.sign(x)))

    def _everywhere(self, x: Array) -> Array:
        return np.tile(x, (len(self.partition.agents), 1))

    def _slopes(self, x: Array) -> tuple[float, float]:
        """‖∇f(x)‖, and the root mean square of the ‖∇fᵢ(x)‖ that cancel in it."""
        G = self.problem.exact_gradient(self._everywhere(x))
        return self._least_subgradient(x, self.partition.sum(G) / self.partition.total), self.rms(G)

    @cached_property
    def _slopes_at_start(self) -> tuple[float, float]:
        return self._slopes(self.start)

    @cached_property
    def _scale_at_zero(self) -> float:
        """0, unless the optimum is the origin to within rounding. No relative error can be small
        then, so errors are taken against x₀, or the reach of one agent's own gradient step."""
        slope, steepness = self._slopes(np.zeros_like(self.start))
        if slope > 1e-14 * steepness:
            return 0.0
        smoothness = float(self.partition.max(self.problem.smoothness(self.start))) or 1.0
        return max(norm(self.start), steepness / smoothness)


def ratio(part: float, whole: float) -> float:
    return 0.0 if part == 0 else part / whole if whole > 0 else math.inf
