"""Ends a job in which no rank moves any more.

A thread looks at the rank's call stack now and then, which costs the rounds nothing. A rank moves
if it has left the call that it was in. One that has stood still for half the limit asks the others,
and any that moves answers, for it may be the one that is waited for. Nothing is sent otherwise.
"""

import os
import socket
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType

from mpiqdcsg.errors import RunError, describe
from mpiqdcsg.jit import compile_seconds
from mpiqdcsg.transport.comm import GRACE_SECONDS, Comm, Tag
from mpiqdcsg.transport.mpi import MPI

LOOKS = 20
"""Looks are counted, not seconds, so a job that is suspended loses one look at most."""
MOST_PREPARING_SECONDS = 1800.0
"""How long imports and the compiler count as movement. They too can hang, on a lost disk."""


@contextmanager
def watching(comm: Comm, seconds: float) -> Iterator[None]:
    watchdog = Watchdog(comm, seconds)
    thread = threading.Thread(target=watchdog.watch, name="mpiqdcsg watchdog", daemon=True)
    thread.start()
    try:
        yield
    finally:
        watchdog.done.set()
        thread.join()


class Watchdog:
    def __init__(self, comm: Comm, seconds: float) -> None:
        self.comm, self.seconds = comm, seconds
        self.interval = min(max(seconds / LOOKS, 0.05), threading.TIMEOUT_MAX)
        self.watched, self.done = threading.get_ident(), threading.Event()
        self.may_talk = comm.size > 1 and MPI.Query_thread() == MPI.THREAD_MULTIPLE
        self.askers: set[int] = set()
        self.preparing, self.compiled = 0.0, compile_seconds()
        self.code: CodeType | None = None
        self.held: FrameType | None = None

    def watch(self) -> None:
        still = 0
        while not self.done.wait(self.interval):
            moved = self._moved()
            still = 0 if self._confer(moved) or moved else still + 1
            if still == LOOKS // 2 and self.may_talk:
                self.comm.notify(set(range(self.comm.size)) - {self.comm.rank}, Tag.ASKING)
            if still >= LOOKS:
                self._give_up(still)

    def _moved(self) -> bool:
        before, self.compiled = self.compiled, compile_seconds()
        importing = any(_module(frame) == "importlib._bootstrap" for frame in self._stack())
        if (importing or self.compiled > before) and self.preparing < MOST_PREPARING_SECONDS:
            self.preparing += self.interval
            return True
        call = self._call()
        moved = call is not self.held
        # Holding a frame keeps its arrays alive, so only one that seems to last is held.
        self.held, self.code = call if call.f_code is self.code else None, call.f_code
        return moved

    def _confer(self, moved: bool) -> bool:
        """Answer those who asked. Returns whether another rank has answered this one."""
        if not self.may_talk:
            return False
        self.askers |= self.comm.notifications(Tag.ASKING)
        if moved:
            self.comm.notify(self.askers, Tag.MOVING)
            self.askers.clear()
        return bool(self.comm.notifications(Tag.MOVING))

    def _give_up(self, still: int) -> None:
        call = self._call()
        waiting = self.comm.size > 1 and _module(call).startswith(("mpiqdcsg.", "mpi4py."))
        # The rank that the others wait for speaks first, if it can. In a busy loop it is slow to.
        if waiting and (still - LOOKS - 2) * self.interval < 4 * GRACE_SECONDS:
            return
        error = RunError(
            f"rank {self.comm.rank} on {socket.gethostname()} has made no progress for "
            f"{self.seconds:g} s, in {call.f_code.co_name} ({call.f_code.co_filename}, line "
            f"{call.f_lineno}). "
            + ("It may be waiting for a rank that is stopped or cut off. " if waiting else "")
            + "If one step can take that long, give a longer --stall-timeout."
        )
        if self.may_talk:
            self.comm.abort(error)
        print(describe(error), file=sys.stderr, flush=True)
        os._exit(error.status)

    def _call(self) -> FrameType:
        """The package's innermost call, or the call that that made into other code."""
        stack = self._stack()
        ours = next(n for n, frame in enumerate(stack) if _module(frame).startswith("mpiqdcsg."))
        return stack[max(ours - 1, 0)]

    def _stack(self) -> list[FrameType]:
        return [frame for frame, _ in traceback.walk_stack(sys._current_frames()[self.watched])]


def _module(frame: FrameType) -> str:
    return frame.f_globals.get("__name__") or ""
