"""Set-up and measurement between ranks, on a communicator that carries no frames."""

import os
import pickle
import sys
import time
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import Any, NoReturn, TypeVar

from mpiqdcsg.errors import Error, InputError, RunError, describe
from mpiqdcsg.transport.mpi import MPI, check_launcher, pkl5

T = TypeVar("T")

GRACE_SECONDS = 1.0


class Tag(IntEnum):
    """What a message means. Objects travel under tag 0."""

    FAILURE = 1
    REFUSAL = 2
    ASKING = 3
    MOVING = 4
    NOTICE = 5


class Comm:
    """Implements `interfaces.Comm`. `sent` counts the bytes that this rank has contributed."""

    def __init__(self, comm: Any = None) -> None:
        if comm is None:
            check_launcher()
        self.mpi = (MPI.COMM_WORLD if comm is None else comm).Dup()
        self.objects = pkl5.Intracomm(self.mpi)  # unlike plain pickling, it passes 2 GiB
        self.rank, self.size = self.mpi.rank, self.mpi.size
        self.sent = 0
        self.shared_error: BaseException | None = None

    @classmethod
    def alone(cls) -> "Comm":
        """Of this rank only."""
        return cls(MPI.COMM_SELF)

    def __enter__(self) -> "Comm":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        """An error that the other ranks do not share would leave them waiting for ever."""
        if error is not None and error is not self.shared_error and self.size > 1:
            self.abort(error)
        self.close()

    def close(self) -> None:
        """Collective. Free the communicator; a second call does nothing."""
        if self.mpi:
            self.mpi.Free()

    def run_or_raise_all(self, work: Callable[[], T]) -> T:
        result: Any = None
        failure = None
        try:
            result = work()
        except Exception as error:
            failure = error
        if not self._any(failure is not None):
            return result
        first = next(error for error in self.allgather(_portable(failure)) if error is not None)
        return self.raise_on_all(failure if failure and str(failure) == str(first) else first)

    def run_on_root(self, work: Callable[[], T]) -> T:
        result = self.run_or_raise_all(work if self.rank == 0 else lambda: None)
        if self.size == 1:
            return result  # type: ignore[return-value]
        self.sent += self.size_of(result) if self.rank == 0 else 0
        return self.objects.bcast(result)

    def run_collective(self, work: Callable[[], T]) -> T:
        """Run collective `work` that refuses bad settings on every rank, or on none."""
        try:
            return work()
        except InputError as error:
            if self._all_arrive():
                self.raise_on_all(error)
            raise

    def allgather(self, item: T) -> list[T]:
        self.sent += self.size_of(item)
        return self.mpi.allgather(item)

    def size_of(self, item: object) -> int:
        """The bytes that sending `item` takes."""
        if self.size == 1:
            return 0
        buffers: list[pickle.PickleBuffer] = []
        head = pickle.dumps(item, protocol=5, buffer_callback=buffers.append)
        return len(head) + sum(buffer.raw().nbytes for buffer in buffers)

    def raise_on_all(self, error: BaseException) -> NoReturn:
        """Raise an error that every rank is raising now, so that nobody is left waiting."""
        self.shared_error = error
        raise error

    def notify(self, ranks: Iterable[int], tag: Tag) -> None:
        """Send each of these ranks an empty message, and do not wait."""
        for rank in ranks:
            self.mpi.Isend(b"", rank, tag).Free()

    def notifications(self, tag: Tag) -> set[int]:
        """The ranks whose empty messages have come since the last call."""
        ranks, status = set(), MPI.Status()
        # A probe that finds nothing may be the very call that takes a message off the network.
        for _ in range(8):
            while message := self.mpi.Improbe(MPI.ANY_SOURCE, tag, status):
                message.Recv(bytearray())
                ranks.add(status.source)
        return ranks

    def abort(self, error: BaseException) -> NoReturn:
        """End the whole job for an error that other ranks may not know of.

        Often many ranks fail in the same round. Each tells those above it, and the lowest speaks.
        """
        if isinstance(error, KeyboardInterrupt):
            _abort(130)
        if self.mpi:  # once it is closed, each rank that fails speaks for itself
            self.notify(range(self.rank + 1, self.size), Tag.FAILURE)
        deadline = time.monotonic() + GRACE_SECONDS
        while time.monotonic() < deadline:
            if self.mpi and self.notifications(Tag.FAILURE):
                time.sleep(4 * GRACE_SECONDS)
                break
            time.sleep(0.01)
        else:
            print(describe(error), file=sys.stderr, flush=True)
            time.sleep(0.1)  # a launcher drops output that it has not yet forwarded
        _abort(error.status if isinstance(error, Error) else 1)

    def _all_arrive(self) -> bool:
        """Whether every rank calls this soon. A barrier could pair with another collective."""
        others = [rank for rank in range(self.size) if rank != self.rank]
        requests = [self.mpi.Isend(b"", rank, Tag.REFUSAL) for rank in others]
        requests += [self.mpi.Irecv(bytearray(), rank, Tag.REFUSAL) for rank in others]
        deadline = time.monotonic() + 3 * GRACE_SECONDS
        while not (arrived := MPI.Request.Testall(requests)) and time.monotonic() < deadline:
            time.sleep(0.01)
        return arrived

    def _any(self, mine: bool) -> bool:
        """Waits asleep, leaving the cores to whoever is still working; MPI's own wait spins."""
        flag = bytearray([mine])
        request = self.mpi.Iallreduce(MPI.IN_PLACE, [flag, MPI.BYTE], MPI.BOR)
        began = time.monotonic()
        while not request.Test():
            if (waited := time.monotonic() - began) > 0.005:
                time.sleep(min(waited / 20, 0.02))
            else:
                os.sched_yield()
        return bool(flag[0])


def _abort(status: int) -> NoReturn:
    MPI.COMM_WORLD.Abort(status)
    # MPICH's returns once it has asked the launcher to end the job.
    time.sleep(4 * GRACE_SECONDS)
    os._exit(status)


def _portable(error: Exception | None) -> Error | None:
    """An error that can be sent to other ranks, whatever the user's code raised."""
    if error is None or isinstance(error, Error):
        return error
    if isinstance(error, MemoryError):
        return RunError("out of memory. Use more hosts, or a smaller job.")
    portable = RunError(f"{type(error).__name__}: {error}")
    portable.add_note(describe(error))
    return portable


def end_job_on_uncaught_errors(comm: Comm) -> None:
    """Where users drive the rounds, a rank that raises must not leave its neighbours waiting."""
    if comm.size == 1:
        return

    def hook(kind: object, error: BaseException, trace: object) -> None:
        comm.abort(error)

    sys.excepthook = hook
