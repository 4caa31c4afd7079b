"""Why a run stops. Each reason is defined here once, with its message and exit status."""

from enum import StrEnum


class StopReason(StrEnum):
    message: str
    status: int

    ITERATIONS = "iterations", "finished", 0
    TOLERANCE = "tolerance", "converged", 0
    PRECISION = "precision", "as exact as its arithmetic allows", 0
    ALGORITHM = "algorithm", "stopped by the algorithm", 0
    CALLBACK = "callback", "stopped by the callback", 0
    TIME_LIMIT = "time_limit", "paused by the time limit", 0
    SIGNAL = "signal", "paused by a signal", 0
    NOT_CONVERGED = "not_converged", "not converged", 1
    INFEASIBLE = "infeasible", "infeasible", 1
    DIVERGED = "diverged", "diverged", 1
    SATURATED = "saturated", "saturated", 1

    def __new__(cls, value: str, message: str = "", status: int = 0) -> StopReason:
        reason = str.__new__(cls, value)
        reason._value_, reason.message, reason.status = value, message, status
        return reason

    @property
    def paused(self) -> bool:
        """Whether the run has saved a checkpoint, and waits to be resumed."""
        return self in (StopReason.TIME_LIMIT, StopReason.SIGNAL)

    @property
    def cut_short(self) -> bool:
        """Whether the run ended with no last word from its stop test."""
        return self.paused or self in (StopReason.CALLBACK, StopReason.DIVERGED)
