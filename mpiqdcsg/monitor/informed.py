"""The stop rule for an algorithm whose own frames bound ‖∇f‖, at an answer that all agents share.

Each rank then knows the error by itself. It turns to the others only for what that bound cannot
give: a free intercept's curvature, or a whole measurement where μ is unknown or far too low.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from mpiqdcsg.interfaces import Accuracy, Algorithm, Array, Report
from mpiqdcsg.monitor.evaluator import Evaluator, Measurement
from mpiqdcsg.monitor.monitor import Memory
from mpiqdcsg.stopping import StopReason
from mpiqdcsg.vectors import norm

PATIENCE = 2000
STALLED_GAP = 25
UNKNOWN = dict.fromkeys(["optimality_error", "lyapunov", "objective"])


class InformedMonitor:
    """It looks after every round, which costs nothing, and tests when a test may well pass.

    Rows of metrics are measured only if it is `observing`, and no stop depends on them. In its
    memory, `size` is the first slope, and `error` the slope at the last test.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        algorithm: Algorithm,
        publish: Callable[[int, Measurement], bool],
        every: int | str | None,
        tolerance: float | None,
        patient: bool,
        observing: bool,
    ) -> None:
        assert algorithm.report is not None
        self.evaluator, self.algorithm, self.report = evaluator, algorithm, algorithm.report
        self.publish, self.every, self.tolerance = publish, every, tolerance
        self.patience, self.observing = math.inf if patient else PATIENCE, observing
        self.memory = Memory(error_per_movement=0.0)
        self.state: dict[str, Array] = {}
        self.latest: tuple[int, Measurement] | None = None
        self.tested = -1

    @property
    def due(self) -> float:
        return self.memory.due

    def resume(self, memory: Memory) -> None:
        self.memory = memory

    def measurement(self, k: int, in_full: bool = False) -> Measurement:
        """With a test of the error, and the objective."""
        if self.latest is None or self.tested != k:
            self._test(k)
        assert self.latest is not None
        found = self.latest[1]
        if found.metrics["objective"] is None:
            metrics = self._row().metrics
            if not self.observing:
                metrics["objective"] = self.evaluator.objective(found.mean)
            self.latest = k, replace(found, metrics=metrics)
        return self.latest[1]

    def run(self, k: int) -> StopReason | None:
        now, report = self.memory, self.report()
        now = replace(now, k=k, due=k + 1, size=now.size or (report.slope if k else 0.0))
        if report.slope < now.best_error / 2:
            now = replace(now, best_error=report.slope, best_k=k)
        if self.tolerance and k and self._test_is_due(k, now, report, self.tolerance):
            found = self._test(k)
            if found.error <= self.tolerance:
                return StopReason.TOLERANCE
            rounded = found.rounded and self._stalled(k)
            if found.accuracy.hopeless or rounded or k > 10 * now.best_k + self.patience:
                return StopReason.NOT_CONVERGED
            rate = found.error / report.slope if report.slope else math.inf
            now = replace(now, error=report.slope, error_per_movement=rate, tested_k=k)
        self.memory = now
        gap = self.every if isinstance(self.every, int) else 1 << max(0, k.bit_length() - 4)
        if self.every == "off" or k % gap:
            return None
        row = self._row()
        self.latest = self.latest if self.tested == k else (k, row)
        return StopReason.CALLBACK if self.publish(k, row) else None

    def _stalled(self, k: int) -> bool:
        return k >= 1.25 * self.memory.best_k + 2 * STALLED_GAP

    def _test_is_due(self, k: int, now: Memory, report: Report, tolerance: float) -> bool:
        if self._stalled(k) and k % (STALLED_GAP * (1 + k // 500)) == 0:
            return True
        if report.movement <= tolerance / 1e3 and k >= 1.25 * now.tested_k:
            return True
        if rate := now.error_per_movement:  # the error for each unit of slope, at the last test
            return report.slope * rate <= tolerance or report.slope < now.error / 1e3
        return report.movement <= tolerance or report.slope <= tolerance * now.size

    def _test(self, k: int) -> Measurement:
        (slope, movement), tolerance = self.report(), self.tolerance or 0.0
        known = self._known()
        bound = self.evaluator.bound(known.mean, slope, tolerance) if k else None
        # Rounding stops a run when its steps are about 1e-14, and the bound must be met by then.
        reachable = max(tolerance, movement * (1e13 * tolerance or 1e6))
        if bound and bound.error <= reachable and not (tolerance and self._stalled(k)):
            found = replace(known, accuracy=bound)
        else:
            found = self.evaluator.measure(self.algorithm.answer(), tolerance)
            if not found.accuracy.certified and found.scale <= found.size:
                error = max(found.error, movement)
                found = replace(found, accuracy=replace(found.accuracy, error=error))
        self.latest, self.tested = (k, found), k
        return found

    def _row(self) -> Measurement:
        if self.observing:
            return self.evaluator.measure(self.algorithm.answer(), in_full=False)
        return self._known()

    def _known(self) -> Measurement:
        x, (slope, movement) = self.algorithm.answer()[0].copy(), self.report()
        bound = slope if slope < math.inf else None
        metrics = {"consensus_error": 0.0, **UNKNOWN, "gradient_norm": bound}
        return Measurement(x, Accuracy(movement, movement), False, norm(x), norm(x), metrics)
