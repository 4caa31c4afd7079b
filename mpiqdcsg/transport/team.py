"""Set-up and measurement between ranks, on a communicator that carries no frames."""

import pickle
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from mpi4py.util import pkl5

from mpiqdcsg.errors import Error, InputError, RunError, describe
from mpiqdcsg.transport.mpi import MPI, check_launcher

T = TypeVar("T")

FAILURE_TAG, REFUSAL_TAG = 1, 2
GRACE_SECONDS = 1.0


class Team:
    """Implements `interfaces.Team`. `sent` counts the bytes that this rank has contributed."""

    def __init__(self, comm: Any = None) -> None:
        check_launcher()
        self.comm = (MPI.COMM_WORLD if comm is None else comm).Dup()
        self.objects = pkl5.Intracomm(self.comm)  # unlike plain pickling, it passes 2 GiB
        self.rank, self.size = self.comm.rank, self.comm.size
        self.sent = 0
        self.shared_error: BaseException | None = None

    @classmethod
    def alone(cls) -> "Team":
        """A team of this rank only."""
        return cls(MPI.COMM_SELF)

    def __enter__(self) -> "Team":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        """An error that the other ranks do not share would leave them waiting for ever."""
        if error is not None and error is not self.shared_error and self.size > 1:
            self.abort(error)
        self.comm.Free()

    def attempt(self, work: Callable[[], T]) -> T:
        result: Any = None
        failure = None
        try:
            result = work()
        except Exception as error:
            failure = error
        self._rest()
        if not self.comm.allreduce(failure is not None, MPI.LOR):
            return result
        first = next(error for error in self.everyone(_portable(failure)) if error is not None)
        return self.raise_together(failure if failure and str(failure) == str(first) else first)

    def share(self, work: Callable[[], T]) -> T:
        result = self.attempt(work if self.rank == 0 else lambda: None)
        if self.size == 1:
            return result  # type: ignore[return-value]
        self.sent += self.weigh(result) if self.rank == 0 else 0
        return self.objects.bcast(result)

    def alike(self, work: Callable[[], T]) -> T:
        """Run collective `work` that refuses bad settings on every rank, or on none."""
        try:
            return work()
        except InputError as error:
            if self._all_arrive():
                self.raise_together(error)
            raise

    def everyone(self, item: T) -> list[T]:
        self.sent += self.weigh(item)
        return self.comm.allgather(item)

    def weigh(self, item: object) -> int:
        """The bytes that sending `item` takes."""
        if self.size == 1:
            return 0
        buffers: list[pickle.PickleBuffer] = []
        head = pickle.dumps(item, protocol=5, buffer_callback=buffers.append)
        return len(head) + sum(buffer.raw().nbytes for buffer in buffers)

    def raise_together(self, error: BaseException) -> NoReturn:
        """Raise an error that every rank is raising now, so that nobody is left waiting."""
        self.shared_error = error
        raise error

    def abort(self, error: BaseException) -> NoReturn:
        """End the whole job for an error that other ranks may not know of.

        Often many ranks fail in the same round. Each tells those above it, and the lowest speaks.
        """
        for above in range(self.rank + 1, self.size):
            self.comm.Isend(b"", above, FAILURE_TAG).Free()
        deadline = time.monotonic() + GRACE_SECONDS
        while time.monotonic() < deadline:
            if self.comm.Iprobe(MPI.ANY_SOURCE, FAILURE_TAG):
                time.sleep(4 * GRACE_SECONDS)
                break
            time.sleep(0.01)
        else:
            print(describe(error), file=sys.stderr, flush=True)
            time.sleep(0.1)  # a launcher drops output that it has not yet forwarded
        MPI.COMM_WORLD.Abort(error.status if isinstance(error, Error) else 1)

    def _all_arrive(self) -> bool:
        """Whether every rank calls this soon. A barrier could pair with another collective."""
        others = [rank for rank in range(self.size) if rank != self.rank]
        requests = [self.comm.Isend(b"", rank, REFUSAL_TAG) for rank in others]
        requests += [self.comm.Irecv(bytearray(), rank, REFUSAL_TAG) for rank in others]
        deadline = time.monotonic() + 3 * GRACE_SECONDS
        while not (arrived := MPI.Request.Testall(requests)) and time.monotonic() < deadline:
            time.sleep(0.01)
        return arrived

    def _rest(self) -> None:
        """A barrier that leaves the cores to whoever is still working; MPI's own would spin."""
        request = self.comm.Ibarrier()
        began = time.monotonic()
        while not request.Test():
            if (waited := time.monotonic() - began) > 0.005:
                time.sleep(min(waited / 20, 0.02))


def _portable(error: Exception | None) -> Error | None:
    """An error that can be sent to other ranks, whatever the user's code raised."""
    if error is None or isinstance(error, Error):
        return error
    portable = RunError(f"{type(error).__name__}: {error}")
    portable.add_note(describe(error))
    return portable


def end_job_on_uncaught_errors(team: Team) -> None:
    """Where users drive the rounds, a rank that raises must not leave its neighbours waiting."""
    if team.size == 1:
        return

    def hook(kind: object, error: BaseException, trace: object) -> None:
        team.abort(error)

    sys.excepthook = hook
