"""What the two stop tests share. All that they send is in counted frames."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

from mpiqdcsg.gossip import TreeSums
from mpiqdcsg.interfaces import Accuracy, Algorithm, Array, KeyedRows
from mpiqdcsg.monitor.evaluator import Evaluator, Measurement
from mpiqdcsg.stopping import StopReason
from mpiqdcsg.vectors import norm

UNKNOWN = dict.fromkeys(["consensus_error", "optimality_error", "lyapunov", "objective"])


@dataclass(frozen=True)
class Memory:
    """What one look leaves for the next. A checkpoint keeps it."""

    due: float = 0
    size: float = 0.0
    """Of the answers, at the last test for divergence."""
    best_slope: float = math.inf
    best_k: int = 0
    tested_k: int = 0
    tested_slope: float = math.inf
    error_per_slope: float = 0.0
    error_per_movement: float = 0.0
    """Both as they were at the last test."""
    marked_k: int = 0
    """When the answers were last noted, to see how far they move."""
    next_k: int = 0
    looked_k: int = 0
    estimate: float = math.inf
    """Of the error, at the last look."""

    def with_slope(self, k: int, slope: float) -> Memory:
        return replace(self, best_slope=slope, best_k=k) if slope < self.best_slope / 2 else self


@dataclass
class StopTest(ABC):
    """A look that stops the run leaves its memory as it was, so a checkpoint stops there again."""

    sums: TreeSums
    evaluator: Evaluator
    algorithm: Algorithm
    tolerance: float
    patience: float
    """The rounds to wait for progress, beyond ten times those that the best took."""
    publish: Callable[[int, Measurement], object]
    """It is handed what the run itself knows, for metrics.csv."""

    def __post_init__(self) -> None:
        self.memory = Memory()
        self.state: dict[str, Array | KeyedRows] = {}
        self.latest: tuple[int, Measurement] | None = None

    @property
    def due(self) -> float:
        return self.memory.due

    @abstractmethod
    def run(self, k: int) -> StopReason | None: ...

    @abstractmethod
    def test(self, k: int, last: bool = False) -> Measurement:
        """If it is the `last`, a miss is looked into fully."""

    def conclude(self, k: int) -> Measurement:
        """The test at the end of a run, which is made now if it ended for another reason."""
        if self.latest is None or self.latest[0] != k:
            return self.test(k, last=True)
        return self.latest[1]

    def _serves(self, bound: Accuracy, movement: float, stalled: bool) -> bool:
        """Rounding stops a run when its steps are about 1e-14. μ's bound must be met by then."""
        reachable = 0.0 if stalled else movement * min(1e13 * self.tolerance, 1e7)
        return bound.error <= max(self.tolerance, reachable)

    def _measured(self, movement: Callable[[Measurement], float]) -> Measurement:
        """With no proof, a small gradient may hide a long, shallow valley."""
        X, agreed = self.algorithm.answer(), self.algorithm.report is not None
        found = self.evaluator.measure(X, self.tolerance, agreed=agreed)
        if found.accuracy.certified:
            return found
        error = max(found.error, movement(found))
        return replace(found, accuracy=replace(found.accuracy, error=error))

    def _verdict(self, found: Measurement, stalled: bool) -> StopReason | None:
        if found.error <= self.tolerance:
            return StopReason.TOLERANCE
        if found.accuracy.hopeless or (found.rounded and stalled):
            return StopReason.NOT_CONVERGED
        return None


def from_frames(x: Array, slope: float, accuracy: Accuracy) -> Measurement:
    """Where all that is known is a bound on ‖∇f(x)‖."""
    metrics = UNKNOWN | {"gradient_norm": slope if slope < math.inf else None}
    return Measurement(x, accuracy, False, norm(x), norm(x), metrics)
