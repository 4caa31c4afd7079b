"""Set-up and measurement between ranks, on a communicator that carries no frames."""

import os
import pickle
import struct
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from enum import IntEnum
from functools import partial
from typing import Any, NoReturn, cast

import numpy as np

from mpiqdcsg.errors import Error, InputError, RunError, describe
from mpiqdcsg.transport.mpi import MPI, check_launcher, pkl5

GRACE_SECONDS = 1.0
INLINE_BYTES, LARGE_BYTES = 76, 1 << 20
_DUPLICATING = threading.Lock()
"""MPI forbids two collectives at once on one communicator. Only a lone rank can order its threads
by a lock: several might each choose another order."""


class Tag(IntEnum):
    """What a message means. Large objects travel under tag 0."""

    FAILURE = 1
    REFUSAL = 2
    ASKING = 3
    MOVING = 4
    NOTICE = 5
    OBJECT = 6


class Comm:
    """Implements `interfaces.Comm`. `sent` counts the bytes that this rank has contributed."""

    def __init__(self, comm: Any = None) -> None:
        if comm is None:
            check_launcher()
            comm = MPI.COMM_WORLD
        with _DUPLICATING if comm.size == 1 else nullcontext():
            self.mpi = comm.Dup()
        self.objects = pkl5.Intracomm(self.mpi)  # unlike plain pickling, it passes 2 GiB
        self.rank, self.size = self.mpi.rank, self.mpi.size
        self.sent = 0
        self.shared_error: BaseException | None = None

    @classmethod
    def alone(cls) -> Comm:
        """Of this rank only."""
        return cls(MPI.COMM_SELF)

    def __enter__(self) -> Comm:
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

    def run_or_raise_all[T](self, work: Callable[[], T]) -> T:
        result, failure = _attempt(work)
        if not self.largest(failure is not None):
            return result
        errors = self.allgather(_portable(failure))
        first = next(error for error in errors if error is not None)
        return self.raise_on_all(
            failure if failure and str(errors[self.rank]) == str(first) else first
        )

    def run_on_root[T](self, work: Callable[[], T]) -> T:
        result, failure = _attempt(work) if self.rank == 0 else (None, None)
        if self.size > 1:
            told = self._broadcast(None if result is failure else (result, _portable(failure)))
            result, failure = told if self.rank and told else (result, failure)
        return self.raise_on_all(failure) if failure else cast(T, result)

    def run_and_combine[T, U](self, work: Callable[[], T], combine: Callable[[list[T]], U]) -> U:
        result, failure = _attempt(work)
        outcomes = self.to_root((result, _portable(failure) if self.rank else failure))

        def combined() -> U:
            for _, error in outcomes:
                if error:
                    raise error
            return combine([result for result, _ in outcomes])

        return self.run_on_root(combined)

    def run_collective[T](self, work: Callable[[], T]) -> T:
        try:
            return work()
        except InputError as error:
            if error is not self.shared_error and self._all_arrive():
                self.raise_on_all(error)
            raise

    def allgather[T](self, item: T) -> list[T]:
        items = self.to_root(item)
        return self._broadcast(items) if self.size > 1 else items

    def to_root[T](self, item: T) -> list[T]:
        if self.size == 1:
            return [item]
        if self.rank:
            self.sent += len(packed := _packed(item))
            self.mpi.Send(packed, 0, Tag.OBJECT)
            return []
        items, status = [item], MPI.Status()
        for rank in range(1, self.size):
            _wait(partial(self.mpi.Iprobe, rank, Tag.OBJECT, status))
            self.mpi.Recv(heard := bytearray(status.Get_count()), rank, Tag.OBJECT)
            items.append(_unpacked(heard))
        return items

    def largest(self, byte: int) -> int:
        """Of one from each rank."""
        if self.size == 1:
            return byte
        value = bytearray([byte])
        self.sent += 1
        _wait(self.mpi.Iallreduce(MPI.IN_PLACE, [value, MPI.UNSIGNED_CHAR], MPI.MAX).Test)
        return value[0]

    def total(self, counts: Sequence[int]) -> list[int]:
        sums = np.array(counts, np.int64)
        self.sent += sums.nbytes * (self.size > 1)
        self.mpi.Allreduce(MPI.IN_PLACE, sums)
        return sums.tolist()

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

    def _broadcast(self, item: Any) -> Any:
        """Rank 0's. A short one fits in the message that gives the length of any other."""
        head, packed = bytearray(4 + INLINE_BYTES), b""
        if self.rank == 0 and item is not None:
            size = self.size_of(item)
            packed = _packed(item) if size < LARGE_BYTES else b""
            self.sent += len(packed) or size
            head[: 4 + min(len(packed), INLINE_BYTES)] = (
                struct.pack("<i", len(packed) or -1) + packed[:INLINE_BYTES]
            )
        _wait(self.mpi.Ibcast(head).Test)
        (length,) = struct.unpack_from("<i", head)
        if length <= 0:
            return self.objects.bcast(item) if length else None
        rest = bytearray(packed[INLINE_BYTES:] or max(length - INLINE_BYTES, 0))
        if rest:
            self.mpi.Bcast(rest)
        return _unpacked(head[4 : 4 + length] + rest) if self.rank else item


def _attempt(work: Callable[[], Any]) -> tuple[Any, Exception | None]:
    try:
        return work(), None
    except Exception as error:
        return None, error


def _packed(item: object) -> bytes:
    return zlib.compress(pickle.dumps(item), wbits=-15)


def _unpacked(packed: bytes | bytearray) -> Any:
    return pickle.loads(zlib.decompress(packed, wbits=-15))


def _wait(done: Callable[[], object]) -> None:
    """Asleep, leaving the cores to whoever is still working; MPI's own wait spins."""
    began = time.monotonic()
    while not done():
        if (waited := time.monotonic() - began) > 0.005:
            time.sleep(min(waited / 20, 0.02))
        else:
            os.sched_yield()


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

    def hook(kind: object, error: BaseException, trace: object) -> None:
        # torch.distributed wraps this hook, and holds back what it prints until it returns.
        sys.stderr = sys.__stderr__
        comm.abort(error)

    if comm.size > 1:
        sys.excepthook = hook
