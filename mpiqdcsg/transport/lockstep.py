"""Notices ranks that fall out of step, and keeps frames moving while a model computes.

Users' loops are their own: one rank may have fewer batches, or call a collective method alone. So a
rank that stops sending frames first tells its neighbours why, and after how many rounds.
"""

import atexit
import math
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from mpiqdcsg.errors import RunError, describe
from mpiqdcsg.transport.comm import Comm, Tag
from mpiqdcsg.transport.mpi import MPI

LONGEST_SLEEP = 1e-3
ENDED = "ended"

_background = ThreadPoolExecutor(1, "mpiqdcsg")
_open: list[Lockstep] = []


class Notice(NamedTuple):
    action: str
    """What a rank does instead of sending."""
    after: tuple[int, int]
    """Its rounds and its votes so far."""
    why: str
    """The error that it is handling."""


class Lockstep:
    """It frees `comm`, and calls `free`, when it is closed or no rank has its `owner` any more.

    `rule` tells the user what all ranks must do alike. A wait may last `timeout` seconds.
    """

    def __init__(
        self,
        owner: object,
        comm: Comm,
        neighbours: Iterable[int],
        free: Callable[[], None],
        rule: str,
        timeout: float = math.inf,
    ) -> None:
        for lockstep in [*_open]:
            lockstep._free_if_unused()
        self.comm, self.rule, self.timeout = comm, rule, timeout
        self.rounds = self._votes = 0
        self._owner, self._neighbours, self._free = weakref.ref(owner), [*neighbours], free
        self._awaited: list[Callable[[], bool]] = []
        self._notices: dict[int, Notice] = {}
        self._ended, self._lock = False, threading.Lock()
        _open.append(self)

    def begin(self, arrivals: Iterable[Callable[[], bool]], background: bool) -> None:
        """A round has started. MPI moves long frames only while someone asks after them."""
        with self._lock:
            self.rounds += 1
            self._awaited += arrivals
        if background and MPI.Query_thread() == MPI.THREAD_MULTIPLE:
            _background.submit(self.wait)

    def wait(self, spin: float = 0.0) -> None:
        """Until all frames have arrived. For `spin` seconds it does not sleep."""
        self._until(self._arrived, spin)

    def vote(self, mine: bool) -> bool:
        """Collective. Whether any rank says yes."""
        flag = bytearray([mine])
        with self._lock:
            self._votes += 1
            request = self.comm.mpi.Iallreduce(MPI.IN_PLACE, [flag, MPI.BYTE], MPI.BOR)
            self._awaited.append(request.Test)
        self.wait()
        return bool(flag[0])

    def meet(self, action: str) -> None:
        """Before anything collective: make sure that the neighbours are about to do it too."""
        self.announce(action)
        self.expect(action)

    def close(self) -> None:
        _open.remove(self)
        self.meet(ENDED)
        self._free()
        self.comm.close()

    def announce(self, action: str) -> None:
        if self._ended:
            return
        self._ended, error = action == ENDED, sys.exception()
        why = str(error) if isinstance(error, SystemExit) else describe(error) if error else ""
        for rank in self._neighbours:
            # A longer message could wait for a receiver that is sending too.
            self.comm.mpi.send(Notice(action, self._progress, why[-2000:]), rank, Tag.NOTICE)

    def expect(self, action: str) -> None:
        self._until(lambda: self._heard_all(action))
        with self._lock:
            self._notices.clear()

    @property
    def _progress(self) -> tuple[int, int]:
        return self.rounds, self._votes

    def _free_if_unused(self) -> None:
        """It never waits, since the garbage collector takes the owner at any time on each rank."""
        if self._owner() is None:
            self.announce(ENDED)
            with self._lock:
                unused = self._heard_all(ENDED)
            if unused:
                self.close()

    def _until(self, ready: Callable[[], bool], spin: float = 0.0) -> None:
        """Poll with growing sleeps. MPI's own wait would take a core from the computation."""
        waited, last = 0.0, time.monotonic()
        while True:
            with self._lock:
                if ready():
                    return
            now = time.monotonic()
            waited, last = waited + min(now - last, 1.0), now  # a suspended job is not waiting
            if waited > self.timeout and not self._ended:
                raise RunError(
                    f"rank {self.comm.rank} has waited {self.timeout:g} s for the others in round "
                    f"{self.rounds}. {self.rule} If a rank can be busy for that long, give a "
                    "longer stall_timeout."
                )
            if waited < spin:
                os.sched_yield()
            else:
                time.sleep(min(waited / 10, LONGEST_SLEEP))

    def _arrived(self) -> bool:
        self._awaited = [arrived for arrived in self._awaited if not arrived()]
        for rank, notice in self._listen().items() if self._awaited else ():
            if notice.after < self._progress:
                raise self._out_of_step(rank, "went on")
        return not self._awaited

    def _heard_all(self, action: str) -> bool:
        if not self._arrived():
            return False
        for rank, notice in self._listen().items():
            if (notice.action, notice.after) != (action, self._progress):
                raise self._out_of_step(rank, f"{action} after round {self.rounds}")
        return len(self._notices) == len(self._neighbours)

    def _listen(self) -> dict[int, Notice]:
        for rank in self._neighbours:
            if rank not in self._notices and self.comm.mpi.Iprobe(rank, Tag.NOTICE):
                self._notices[rank] = self.comm.mpi.recv(source=rank, tag=Tag.NOTICE)
        return self._notices

    def _out_of_step(self, rank: int, instead: str) -> RunError:
        action, (rounds, _), why = self._notices[rank]
        error = RunError(
            f"rank {rank} {action} after round {rounds}, but rank {self.comm.rank} {instead}. "
            + self.rule
        )
        if why:
            error.add_note(f"Rank {rank} was handling this:\n{why}")
        return error


def _leave(*_: object) -> None:
    """A neighbour may be waiting on any of them, so all speak before any listens."""
    for lockstep in _open:
        lockstep.announce(ENDED)
    for lockstep in _open:
        try:
            lockstep.expect(ENDED)
        except RunError as error:
            lockstep.comm.abort(error)


# MPI_Finalize begins by deleting such attributes, so this serves a script that calls it, too.
_key = MPI.Comm.Create_keyval(delete_fn=_leave)
MPI.COMM_SELF.Set_attr(_key, True)
atexit.register(lambda: None if MPI.Is_finalized() else MPI.COMM_SELF.Delete_attr(_key))
