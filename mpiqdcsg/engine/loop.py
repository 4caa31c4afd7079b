"""The only iteration loop."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from mpiqdcsg.jit import busy_seconds


class Duty(Protocol):
    """Something done between rounds. It may end the run, and never changes the iterates."""

    @property
    def due(self) -> float:
        """The number of rounds after which it next wants a visit."""

    def visit(self, k: int) -> str | None:
        """Do it, and move `due` on; or give a reason to stop."""


@dataclass
class Clock:
    """The rounds done, and their seconds. It stands still for duties, and while kernels load."""

    k: int = 0
    seconds: float = 0.0


def iterate(step: Callable[[int], None], clock: Clock, last: int, duties: Sequence[Duty]) -> str:
    """Run until `last` rounds are done, or a duty stops it. Returns the reason."""
    while True:
        for duty in duties:
            if duty.due <= clock.k and (reason := duty.visit(clock.k)):
                return reason
        if clock.k >= last:
            return "iterations"
        until = int(min([last, *(duty.due for duty in duties)]))
        began = _now()
        for k in range(clock.k, until):
            step(k)
        clock.k, clock.seconds = until, clock.seconds + _now() - began


def _now() -> float:
    return time.perf_counter() - busy_seconds()
