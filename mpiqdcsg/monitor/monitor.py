"""When to measure, and when to stop. Neither depends on the clock or the layout."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from mpiqdcsg.interfaces import Algorithm, Array
from mpiqdcsg.monitor.evaluator import Evaluator, Measurement
from mpiqdcsg.stopping import StopReason
from mpiqdcsg.vectors import ratio

LONG = 4096
"""Beyond this dimension a measurement costs many rounds' bytes, so cheap scalars call for it."""
BITS_PER_MEASUREMENT = 2 * 80
"""For each coordinate: two sums, of 8 bytes and an exponent."""
RUNAWAY = 1e12
"""No method comes back from gradients this many times steeper than the first."""


@dataclass(frozen=True)
class Memory:
    """What one look leaves for the next. A checkpoint keeps it."""

    due: float = 0
    k: int = 0
    error: float = math.inf
    """As measured or, on a long vector, as estimated from how far the agents moved."""
    error_per_movement: float = 1.0
    bits_at_reading: int = 0
    size: float = 0.0
    """At the last test for divergence."""
    best_error: float = math.inf
    best_k: int = 0
    tested_k: int = 0


class Monitor:
    """Looks at the run every `every` rounds, or by default at widening intervals.

    A look that stops the run changes nothing, so a checkpoint taken then would stop there again.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        algorithm: Algorithm,
        bits: Callable[[], int],
        publish: Callable[[int, Measurement], bool],
        every: int | str | None,
        tolerance: float | None,
        patience: float,
    ) -> None:
        self.evaluator, self.algorithm, self.bits, self.publish = (
            evaluator,
            algorithm,
            bits,
            publish,
        )
        self.every = every if isinstance(every, int) else None
        self.tolerance, self.patience = tolerance, patience
        self.memory = Memory(due=math.inf if every == "off" else 0)
        self.state: dict[str, Array] = {}
        self.estimating = every is None and evaluator.problem.dim > LONG
        self.settling = every != "off" and evaluator.problem.mu <= 0
        if self.estimating:
            self.memory = Memory(due=16)
        if self.estimating or self.settling:
            self.state["previous"] = algorithm.answer().copy()
        self.latest: tuple[int, Measurement] | None = None
        self.rough = False

    @property
    def due(self) -> float:
        return self.memory.due

    def resume(self, memory: Memory) -> None:
        self.memory = memory

    def measurement(self, k: int, in_full: bool = False) -> Measurement:
        if self.latest is None or self.latest[0] != k or (in_full and self.rough):
            X, tolerance = self.algorithm.answer(), self.tolerance or 0.0
            found = self.evaluator.measure(X, tolerance, in_full)
            accuracy = found.accuracy
            self.rough = not (in_full or accuracy.certified)
            # With no proof, a small gradient may hide a long, shallow valley.
            if self.settling and not accuracy.certified:
                error = max(accuracy.error, ratio(self._movement(X, k), found.scale))
                found = replace(found, accuracy=replace(accuracy, error=error))
            self.latest = k, found
        return self.latest[1]

    def run(self, k: int) -> StopReason | None:
        X, measurement = self.algorithm.answer(), None
        if self.estimating:
            now, size, measurement = self._estimate(X, k)
        else:
            measurement = self.measurement(k)
            now, size = replace(self.memory, error=measurement.error), measurement.size
        if not size <= 10 * now.size:
            if not math.isfinite(size) or self.evaluator.steeper(X, RUNAWAY):
                return StopReason.DIVERGED
            now = replace(now, size=size)
        progress = (
            measurement.accuracy.residual if measurement and not self.estimating else now.error
        )
        if progress < now.best_error / 2:
            now = replace(now, best_error=progress, best_k=k)
        if self.tolerance and measurement:
            if measurement.error <= self.tolerance:
                return StopReason.TOLERANCE
            if measurement.accuracy.hopeless or (measurement.rounded and k > 2 * now.best_k + 100):
                return StopReason.NOT_CONVERGED
        if self.tolerance and k > 10 * now.best_k + self.patience:
            return StopReason.NOT_CONVERGED

        self.memory = replace(now, k=k, due=k + (self.every or self._gap(k, now.error)))
        if "previous" in self.state:
            self.state["previous"][...] = X
        return StopReason.CALLBACK if measurement and self.publish(k, measurement) else None

    def _estimate(self, X: Array, k: int) -> tuple[Memory, float, Measurement | None]:
        """Estimate the error from the agents' movement. Measure it only if that says the run is
        done, or if the frames have doubled since the last time, and grown by 20 times its cost."""
        last, size, bits = self.memory, self.evaluator.rms(X), self.bits()
        movement = self._movement(X, k) / (size or 1.0)
        estimate = movement * last.error_per_movement
        wait = max(20 * BITS_PER_MEASUREMENT * X.shape[1], last.bits_at_reading)
        affordable = bits - last.bits_at_reading >= wait
        if not (affordable or (self.tolerance and estimate <= self.tolerance)):
            return replace(last, error=estimate), size, None
        measurement = self.measurement(k)
        rate = measurement.error / movement if movement and measurement.error < math.inf else 1.0
        now = replace(last, error=measurement.error, error_per_movement=rate, bits_at_reading=bits)
        return now, size, measurement

    def _movement(self, X: Array, k: int) -> float:
        """How far the agents move in a usual gap, at their pace since the last look."""
        moved = self.evaluator.rms(X, less=self.state["previous"])
        return moved * _usual_gap(k) / max(1, k - self.memory.k)

    def _gap(self, k: int, error: float) -> int:
        """The usual gap, or less if the error is on course to meet the tolerance sooner."""
        last, gap = self.memory, _usual_gap(k)
        if self.tolerance and self.tolerance < error < last.error < math.inf:
            needed = (k - last.k) * math.log(error / self.tolerance) / math.log(last.error / error)
            return min(gap, max(math.ceil(needed), gap // 4, 1))
        return gap


def _usual_gap(k: int) -> int:
    return max(1, min(k, 16), k // 8)
