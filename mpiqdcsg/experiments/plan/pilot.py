"""Short runs of the real method, and the curves that carry their errors further."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpiqdcsg.engine.assembly import Job
from mpiqdcsg.engine.loop import Clock, iterate
from mpiqdcsg.interfaces import Array

NUMBERS = 1 << 13
"""Agents × dimension, for a pilot on the paper's problem."""
ENOUGH_ROUNDS = 30
"""Fewer say nothing of how a run goes on."""


@dataclass(frozen=True)
class Curve:
    """An error after some numbers of rounds. It goes on as a power of k, or else geometrically."""

    rounds: Array
    errors: Array
    geometric: bool

    @property
    def last(self) -> int:
        return int(self.rounds[-1])

    @property
    def diverged(self) -> bool:
        return not self.errors[-1] <= 1e6 * self.errors[0] + 1e6

    @property
    def slope(self) -> float:
        """Of the error's logarithm, against k or its logarithm. It is never positive."""
        return self._line[0]

    def at(self, k: float) -> float:
        """The error after k rounds, smoothed where k is late enough for the fitted line."""
        if k < self.rounds[self._late][0]:
            return float(np.interp(k, self.rounds, self.errors))
        slope, middle, level = self._line
        return math.exp(level + slope * (self._axis(k) - middle))

    def rounds_to(self, error: float) -> float:
        if self.errors[-1] <= error:
            return float(self.rounds[(self.errors <= error).argmax()])
        slope, middle, level = self._line
        if slope == 0:
            return math.inf
        there = middle + (math.log(error) - level) / slope
        return max(self.last, there if self.geometric else math.exp(min(there, 700)))

    def until(self, k: float) -> Curve:
        count = max(1, int(self.rounds.searchsorted(k, "right")))
        return Curve(self.rounds[:count], self.errors[:count], self.geometric)

    def _axis(self, k: Array | float) -> Array | float:
        return k if self.geometric else np.log(k)

    @cached_property
    def _late(self) -> Array:
        return self.rounds >= self.last / (2 if self.geometric else 10)

    @cached_property
    def _line(self) -> tuple[float, float, float]:
        """The least-squares slope, and the centre of the late points, which the line passes."""
        x = np.asarray(self._axis(self.rounds[self._late]))
        y = np.log(self.errors[self._late].clip(1e-300, 1e300))
        slope = np.polyfit(x - x.mean(), y, 1)[0] if len(x) > 2 else 0.0
        return min(float(slope), 0.0), float(x.mean()), float(y.mean())


def measurements(
    jobs: Sequence[Job], measure: Callable[[], Array], last: float, seconds: float, goal: float = 0
) -> tuple[Array, Array]:
    """Run the jobs side by side, and measure at widening intervals: the rounds, and a row for each.

    It ends after `last` rounds or this many seconds, or when the first number meets the goal.
    """
    clocks, rounds, rows, deadline = [Clock() for _ in jobs], [0], [], math.inf
    while time.process_time() < deadline:
        rounds.append(int(min(max(last, 1), rounds[-1] * 1.05 + 1)))
        for job, clock in zip(jobs, clocks, strict=True):
            iterate(job.algorithm, clock, rounds[-1])
        rows.append(measure())
        deadline = min(deadline, time.process_time() + seconds)  # kernels are loaded by now
        if rounds[-1] + 1 > last or not goal < rows[-1][0] < 1e100:
            break
    return np.array(rounds[1:]), np.array(rows)


def run_pilot(job: Job, last: float, seconds: float, goal: float = 0) -> Curve:
    """The error that a tolerance is tested against."""
    evaluator = job.evaluator()

    def measure() -> Array:
        # An answer still at the origin has an infinite relative error, and has not diverged.
        found = evaluator.measure(job.algorithm.answer())
        return np.array([min(found.error, 1e12) if found.size < 1e100 else math.inf])

    rounds, rows = measurements([job], measure, last, seconds, goal)
    return Curve(rounds, rows[:, 0], job.exact)
