"""Keeps frames moving while the model computes, and notices ranks that fall out of step.

Users' loops are their own: one rank may have fewer batches, or call a collective method alone. So a
rank that stops sending frames first tells its neighbours why, and after how many rounds.
"""

import atexit
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from mpiqdcsg.errors import RunError
from mpiqdcsg.transport import Team
from mpiqdcsg.transport.mpi import MPI

NOTICE_TAG = 7
LONGEST_NAP = 1e-3

_courier = ThreadPoolExecutor(1, "mpiqdcsg")
_paces: list["Pace"] = []


class Pace:
    def __init__(self, team: Team, neighbours: Iterable[int]) -> None:
        self.team, self.neighbours = team, list(neighbours)
        self.rounds = 0
        self._awaited: list[Callable[[], bool]] = []
        self._notices: dict[int, tuple[str, int]] = {}
        self._lock = threading.Lock()
        _paces.append(self)

    def begin(self, arrivals: Iterable[Callable[[], bool]], background: bool) -> None:
        """A round has started. MPI moves long frames only while someone asks after them."""
        with self._lock:
            self.rounds += 1
            self._awaited = awaited = list(arrivals)
        if background and MPI.Query_thread() == MPI.THREAD_MULTIPLE:
            _courier.submit(self._until, lambda: self._arrived(awaited))

    def wait(self) -> None:
        """Until the last round's frames have arrived."""
        self._until(lambda: self._arrived(self._awaited))

    def meet(self, deed: str) -> None:
        """Before anything collective: make sure that the neighbours are about to do it too."""
        self.announce(deed)
        self.expect(deed)

    def announce(self, deed: str) -> None:
        for rank in self.neighbours:
            self.team.comm.send((deed, self.rounds), rank, NOTICE_TAG)

    def expect(self, deed: str) -> None:
        self.wait()
        self._until(lambda: self._heard_all(deed))
        with self._lock:
            self._notices.clear()

    def _until(self, ready: Callable[[], bool]) -> None:
        """Poll with growing naps. MPI's own wait would take a core from the computation."""
        began = time.monotonic()
        while True:
            with self._lock:
                if ready():
                    return
            time.sleep(min((time.monotonic() - began) / 10, LONGEST_NAP))

    def _arrived(self, awaited: list[Callable[[], bool]]) -> bool:
        awaited[:] = [arrived for arrived in awaited if not arrived()]
        for rank, (_, rounds) in self._listen().items() if awaited else ():
            if rounds < self.rounds:
                raise self._out_of_step(rank, "went on training")
        return not awaited

    def _heard_all(self, deed: str) -> bool:
        for rank, notice in self._listen().items():
            if notice != (deed, self.rounds):
                raise self._out_of_step(rank, f"{deed} after round {self.rounds}")
        return len(self._notices) == len(self.neighbours)

    def _listen(self) -> dict[int, tuple[str, int]]:
        for rank in self.neighbours:
            if rank not in self._notices and self.team.comm.Iprobe(rank, NOTICE_TAG):
                self._notices[rank] = self.team.comm.recv(source=rank, tag=NOTICE_TAG)
        return self._notices

    def _out_of_step(self, rank: int, instead: str) -> RunError:
        deed, rounds = self._notices[rank]
        return RunError(
            f"rank {rank} {deed} after round {rounds}, but rank {self.team.rank} {instead}. "
            "All ranks must take the same number of steps, and call the optimizer's methods "
            "together (`state_dict` excepted)."
        )


def _leave(*_: object) -> None:
    """A neighbour may be waiting on any of the optimizers, so all speak before any listens."""
    for pace in _paces:
        pace.announce("ended")
    for pace in _paces:
        try:
            pace.expect("ended")
        except RunError as error:
            pace.team.abort(error)


# MPI_Finalize begins by deleting such attributes, so this serves a script that calls it, too.
_key = MPI.Comm.Create_keyval(delete_fn=_leave)
MPI.COMM_SELF.Set_attr(_key, True)
atexit.register(lambda: None if MPI.Is_finalized() else MPI.COMM_SELF.Delete_attr(_key))
