"""Notices ranks that fall out of step, and keeps frames moving while a model computes.

Users' loops are their own: one rank may have fewer batches, or call a collective method alone. So a
rank that stops sending frames first tells its neighbours why, and after how many rounds.
"""

import atexit
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from mpiqdcsg.errors import RunError, describe
from mpiqdcsg.transport.comm import Comm, Tag
from mpiqdcsg.transport.mpi import MPI

LONGEST_SLEEP = 1e-3

Notice = tuple[str, int, str]
"""What a rank does instead of sending, after how many rounds, and the error that it is handling."""

_background = ThreadPoolExecutor(1, "mpiqdcsg")
_open: list["Lockstep"] = []


class Lockstep:
    def __init__(self, comm: Comm, neighbours: Iterable[int], rule: str) -> None:
        """`rule` tells the user what all ranks must do alike."""
        self.comm, self.neighbours, self.rule = comm, list(neighbours), rule
        self.rounds = 0
        self._awaited: list[Callable[[], bool]] = []
        self._notices: dict[int, Notice] = {}
        self._lock = threading.Lock()
        _open.append(self)

    def begin(self, arrivals: Iterable[Callable[[], bool]], background: bool) -> None:
        """A round has started. MPI moves long frames only while someone asks after them."""
        with self._lock:
            self.rounds += 1
            self._awaited = awaited = list(arrivals)
        if background and MPI.Query_thread() == MPI.THREAD_MULTIPLE:
            _background.submit(self._until, lambda: self._arrived(awaited))

    def wait(self, spin: float = 0.0) -> None:
        """Until the last round's frames have arrived. For `spin` seconds it does not sleep."""
        deadline = time.monotonic() + spin
        while time.monotonic() < deadline:
            if all(arrived() for arrived in self._awaited):
                return
            os.sched_yield()
        self._until(lambda: self._arrived(self._awaited))

    def meet(self, action: str) -> None:
        """Before anything collective: make sure that the neighbours are about to do it too."""
        self.announce(action)
        self.expect(action)

    def close(self) -> None:
        _open.remove(self)
        self.meet("ended")

    def announce(self, action: str) -> None:
        error = sys.exception()
        why = str(error) if isinstance(error, SystemExit) else describe(error) if error else ""
        for rank in self.neighbours:
            # A longer message could wait for a receiver that is sending too.
            self.comm.mpi.send((action, self.rounds, why[-2000:]), rank, Tag.NOTICE)

    def expect(self, action: str) -> None:
        self.wait()
        self._until(lambda: self._heard_all(action))
        with self._lock:
            self._notices.clear()

    def _until(self, ready: Callable[[], bool]) -> None:
        """Poll with growing sleeps. MPI's own wait would take a core from the computation."""
        began = time.monotonic()
        while True:
            with self._lock:
                if ready():
                    return
            time.sleep(min((time.monotonic() - began) / 10, LONGEST_SLEEP))

    def _arrived(self, awaited: list[Callable[[], bool]]) -> bool:
        awaited[:] = [arrived for arrived in awaited if not arrived()]
        for rank, (_, rounds, _) in self._listen().items() if awaited else ():
            if rounds < self.rounds:
                raise self._out_of_step(rank, "went on")
        return not awaited

    def _heard_all(self, action: str) -> bool:
        for rank, notice in self._listen().items():
            if notice[:2] != (action, self.rounds):
                raise self._out_of_step(rank, f"{action} after round {self.rounds}")
        return len(self._notices) == len(self.neighbours)

    def _listen(self) -> dict[int, Notice]:
        for rank in self.neighbours:
            if rank not in self._notices and self.comm.mpi.Iprobe(rank, Tag.NOTICE):
                self._notices[rank] = self.comm.mpi.recv(source=rank, tag=Tag.NOTICE)
        return self._notices

    def _out_of_step(self, rank: int, instead: str) -> RunError:
        action, rounds, why = self._notices[rank]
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
        lockstep.announce("ended")
    for lockstep in _open:
        try:
            lockstep.expect("ended")
        except RunError as error:
            lockstep.comm.abort(error)


# MPI_Finalize begins by deleting such attributes, so this serves a script that calls it, too.
_key = MPI.Comm.Create_keyval(delete_fn=_leave)
MPI.COMM_SELF.Set_attr(_key, True)
atexit.register(lambda: None if MPI.Is_finalized() else MPI.COMM_SELF.Delete_attr(_key))
