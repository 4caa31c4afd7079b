"""Measures the agents' answers, with the sums of whichever partition it is given."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mpiqdcsg.interfaces import CHUNK, Accuracy, Array, Partition, Penalty, Point, Problem
from mpiqdcsg.probing import remaining_step
from mpiqdcsg.vectors import norm, ratio, squares

ROUNDING = 1e-12
"""A relative size that may be nothing but the rounding of a long run."""
NEAR_KINK = 0.03
"""x̄ is put on a kink that lies within this, relative, times the share of agents on it."""
WORSE = 1.0001
RUNAWAY = 1e12
"""No method comes back from gradients this many times steeper than the first."""


@dataclass(frozen=True)
class Measurement:
    mean: Array
    """x̄."""
    accuracy: Accuracy
    rounded: bool
    """Whether rounding is all that is left of the gradient and of the agents' disagreement."""
    scale: float
    """What an error is relative to: ‖x̄‖, unless the optimum is the origin."""
    size: float
    """The root mean square of the ‖xᵢ‖."""
    metrics: dict[str, float | None]

    @property
    def error(self) -> float:
        return self.accuracy.error


class Evaluator:
    """Methods that sum are collective, and give the same value on all ranks."""

    def __init__(
        self,
        partition: Partition,
        problem: Problem,
        start: Array,
        optimum: Array | None = None,
        residual: Callable[[], Array | float] | None = None,
    ) -> None:
        """`residual` is an algorithm's own measure, which takes the place of ‖∇f‖."""
        self.partition, self.problem, self.start = partition, problem, start
        self.terms, self.residual = problem.terms, residual
        self.certifier = None if residual else problem.certifier(partition)
        self.optimum = None if optimum is None else problem.to_user(optimum[None])[0]

    def measure(
        self, X: Array, tolerance: float = 0.0, in_full: bool = True, agreed: bool = False
    ) -> Measurement:
        """Unless it is wanted `in_full`, an error that plainly misses the tolerance is rough.

        If all agents know that they have `agreed`, their answers need not be sent.
        """
        partition, problem = self.partition, self.problem
        mean = X[0].copy() if agreed else partition.sum(X, 64) / partition.total
        if problem.penalty and not agreed:
            mean = self._on_kinks(problem.penalty, X, mean)
        at_mean = self.everywhere(mean)
        values = problem.value(at_mean)
        apart = squares(X - mean)
        answers, answer = problem.to_user(X), problem.to_user(mean[None])[0]
        consensus = apart if answers is X else squares(answers - answer)
        G = problem.exact_gradient(at_mean)
        scalars = [consensus, apart, 0 * apart if values is None else values, squares(G)]
        totals = partition.sum(np.column_stack([*scalars, G]), 64)
        farthest = 0.0 if agreed else math.sqrt(partition.max(apart, 20))

        objective = None if values is None else totals[2] / partition.total
        if objective is not None and problem.penalty:
            objective += problem.penalty.value(mean)
        gradient, slack = self.least_subgradient(mean, totals[4:] / partition.total)
        slope, steepness = norm(gradient), math.sqrt(totals[3] / partition.total)
        metrics = {
            **self.errors(answer, float(totals[0])),
            "objective": None if objective is None else float(objective),
            "gradient_norm": slope,
        }
        length = norm(mean)
        size = math.hypot(length, math.sqrt(totals[1] / partition.total))
        point = Point(X, mean, gradient, slack, objective or 0.0, agreed)
        scale = self._scale(length, farthest, slope)
        if self.residual:
            own = np.broadcast_to(np.abs(self.residual(), dtype=float), len(X))
            error = max(float(partition.max(own, 20)), ratio(farthest, scale))
            return Measurement(
                mean, Accuracy(error, error), error <= ROUNDING, scale, size, metrics
            )
        if scale == length and self.certifier:
            found = self.certifier.accuracy(point, tolerance, in_full)
            return Measurement(mean, found, found.residual <= ROUNDING, scale, size, metrics)
        found = self._accuracy(point, farthest, scale, tolerance)
        cancelled = slope <= ROUNDING * steepness and farthest <= ROUNDING * scale
        return Measurement(mean, found, cancelled or found.error <= ROUNDING, scale, size, metrics)

    def errors(self, answer: Array, consensus: float) -> dict[str, float | None]:
        optimality = None if self.optimum is None else float(squares(answer - self.optimum))
        return {
            "consensus_error": consensus,
            "optimality_error": optimality,
            "lyapunov": None if optimality is None else optimality + consensus,
        }

    @property
    def has_bound(self) -> bool:
        """Whether `bound` can serve at a point on a grid, which a box's ends are not on."""
        boxed = self.problem.penalty and self.problem.penalty.boxed
        return self.problem.mu > 0 and not boxed and not self.residual

    def bound(self, x: Array, slope: float, tolerance: float) -> Accuracy | None:
        """From μ, where ‖∇f(x)‖ ≤ `slope`. None if that cannot serve."""
        length = norm(x)
        if self.problem.mu <= 0 or not slope < math.inf or self._scale(length, 0, slope) > length:
            return None
        if self.certifier:
            return self.certifier.bound(x, slope, tolerance)
        error = ratio(slope / self.problem.mu, length)
        return Accuracy(error, error, certified=True)

    def distances(self, x: Array, X: Array) -> Array:
        """What each agent's answer adds to the error at x."""
        if self.certifier:
            return self.certifier.distances(x, X)
        return np.sqrt(squares(X - x)) / max(norm(x), 1e-300)

    @property
    def smoothness(self) -> float:
        def largest() -> float:
            return float(self.partition.max(self.problem.smoothness(self.start), 16)) or 1.0

        return self._once("smoothness", largest)

    def objective(self, x: Array) -> float | None:
        if (values := self.problem.value(self.everywhere(x))) is None:
            return None
        penalty = self.problem.penalty.value(x) if self.problem.penalty else 0.0
        return float(self.partition.sum(values) / self.partition.total + penalty)

    def rms(self, rows: Array, less: Array | None = None) -> float:
        """The root mean square of the norms of rows − less, for one number an agent."""
        totals = np.zeros(len(rows))
        for first in range(0, rows.shape[1], CHUNK):  # temporaries this small stay in the cache
            part = np.s_[:, first : first + CHUNK]
            totals += squares(rows[part] if less is None else rows[part] - less[part])
        return math.sqrt(self.partition.sum(totals, 32) / self.partition.total)

    def steeper(self, X: Array, times: float) -> bool:
        """Whether the agents' objectives are that many times steeper at X than they were at first.

        A start may be nearly flat by chance, so the origin must agree. Where both are flat, there
        is nothing to compare with.
        """
        now, first = self.rms(self.problem.exact_gradient(X)), 0.0
        for x in (self.start, np.zeros_like(self.start)):
            first = max(first, self.rms(self.problem.gradient(self.everywhere(x), 0)))
            if now <= times * first:
                return False
        return first > 0

    def ran_away(self, X: Array) -> bool:
        return self.steeper(X, RUNAWAY)

    def worse(self, objective: float | None, times: float) -> bool:
        """Whether a positive objective has grown that many times since the start."""
        first = self.objective(self.start)
        return objective is not None and first is not None and objective > times * first > 0

    def slope(self, x: Array) -> float:
        return self._slopes(x)[0]

    def has_slope(self, x: Array, slope: float, or_less: bool) -> bool:
        """Whether ‖∇f(x)‖ is this, but for what rounding could do on another machine."""
        G = self.problem.exact_gradient(self.everywhere(x)).copy()
        nudged = self.problem.exact_gradient(self.everywhere(x * (1 + 10 * ROUNDING)))
        rounding = self.rms(nudged, less=G) + 10 * ROUNDING * self.rms(G)
        excess = self.slope(x) - slope
        return (excess if or_less else abs(excess)) <= 1e-4 * slope + rounding

    def useless(self, objective: float | None) -> str | None:
        """What a fit with this objective is worse than, if it is worse than no fit."""
        if (constant := self.problem.constant_value(self.partition)) is None or objective is None:
            return None
        if self.residual or (self.problem.penalty and self.problem.penalty.boxed):
            return None  # the constraints may forbid both
        if objective > WORSE * constant:
            return "a constant prediction"
        return "its start" if self.worse(objective, WORSE) else None

    def _on_kinks(self, penalty: Penalty, X: Array, mean: Array) -> Array:
        """An agent may only tend to a kink that others are on, and keep the mean off it."""
        kinks = penalty.nearest_kinks(mean)
        shares = np.abs(kinks - mean) / (NEAR_KINK * norm(mean) or 1.0)
        if (near := np.flatnonzero((shares > 0) & (shares <= 1))).size:
            reached = np.isclose(X[:, near], kinks[near], rtol=1e-14, atol=0).astype(float)
            held = near[self.partition.sum(reached, 16) >= shares[near] * self.partition.total]
            mean[held] = kinks[held]
        return mean

    def _scale(self, length: float, farthest: float, slope: float) -> float:
        """An objective need not be defined at the origin, so it is asked only if x̄ heads there."""
        bound = farthest + slope / self.problem.mu if self.problem.mu > 0 else math.inf
        small = length <= norm(self.start) / 100 or not self.start.any()
        if length <= 2 * bound and small:
            return max(length, self._once("scale at zero", self._scale_at_zero))
        return length

    def _accuracy(self, point: Point, farthest: float, scale: float, tolerance: float) -> Accuracy:
        slope = norm(point.gradient)
        if self.problem.mu > 0:
            error = ratio(farthest + slope / self.problem.mu, scale)
            return Accuracy(error, error, certified=True)
        first_slope, first_steepness = self._once("first slopes", lambda: self._slopes(self.start))
        # From a start that is already the optimum, the gradient has nowhere to fall.
        fall = ratio(slope, max(first_slope, 1e-6 * first_steepness))
        error = residual = max(ratio(farthest, scale), fall)
        if 0 < residual <= max(tolerance, ROUNDING):
            X, free = self.everywhere(point.mean), point.gradient if self.problem.penalty else None
            error = max(error, remaining_step(self.partition, self.problem, X, scale, free))
        return Accuracy(residual, error)

    def least_subgradient(self, x: Array, gradient: Array) -> tuple[Array, Array]:
        """With each coordinate's slack."""
        if self.problem.penalty:
            return self.problem.penalty.least_subgradient(x, gradient)
        return gradient, np.broadcast_to(0.0, x.shape)

    def everywhere(self, x: Array) -> Array:
        return np.tile(x, (len(self.partition.agents), 1))

    def _slopes(self, x: Array) -> tuple[float, float]:
        """‖∇f(x)‖, and the root mean square of the ‖∇fᵢ(x)‖ that cancel in it."""
        G = self.problem.trial_gradient(self.everywhere(x), 0)
        gradient, _ = self.least_subgradient(x, self.partition.sum(G, 64) / self.partition.total)
        return norm(gradient), self.rms(G)

    def _once[T](self, name: str, work: Callable[[], T]) -> T:
        if name not in self.partition.known:
            self.partition.known[name] = work()
        return self.partition.known[name]

    def _scale_at_zero(self) -> float:
        """0, unless the optimum is the origin to within rounding. No relative error can be small
        then, so errors are taken against x₀, or the reach of one agent's own gradient step."""
        origin, penalty = np.zeros_like(self.start), self.problem.penalty
        if penalty and penalty.prox(origin, 0.0).any():
            return 0.0
        slope, steepness = self._slopes(origin)
        if not slope <= 1e-14 * steepness < math.inf:
            return 0.0
        return max(norm(self.start), steepness / self.smoothness)
