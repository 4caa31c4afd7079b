"""The only iteration loop."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from mpiqdcsg.interfaces import Algorithm
from mpiqdcsg.jit import compile_seconds
from mpiqdcsg.stopping import StopReason


class Hook(Protocol):
    """Something done between rounds. It may end the run, and never changes the iterates."""

    @property
    def due(self) -> float:
        """The number of rounds after which it next wants to run."""

    def run(self, k: int) -> StopReason | None:
        """Do it, and move `due` on; or give a reason to stop."""


@dataclass
class Clock:
    """The rounds done, and their seconds. It stands still for hooks, and while kernels load."""

    k: int = 0
    seconds: float = 0.0


def iterate(
    algorithm: Algorithm, clock: Clock, last: int, hooks: Sequence[Hook] = ()
) -> StopReason:
    """Run until `last` rounds are done, or a hook or the algorithm stops it."""
    step, should_stop = algorithm.step, algorithm.should_stop
    while True:
        if should_stop and should_stop():
            return StopReason.ALGORITHM
        for hook in hooks:
            if hook.due <= clock.k and (reason := hook.run(clock.k)):
                return reason
        if clock.k >= last:
            return StopReason.ITERATIONS
        began = _now()
        for k in range(clock.k, int(min([last, *(hook.due for hook in hooks)]))):
            step(k)
            if should_stop and should_stop():
                break
        clock.k, clock.seconds = k + 1, clock.seconds + _now() - began


def _now() -> float:
    return time.perf_counter() - compile_seconds()
