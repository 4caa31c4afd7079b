"""Frames between ranks: neighbour collectives on a distributed graph communicator."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array
from mpiqdcsg.transport.comm import Comm
from mpiqdcsg.transport.mpi import MPI

type Buffers = tuple[Array, Array, Array]
"""One side of an exchange: the bytes, and the length and start of each neighbouring rank's."""


def end_to_end(buffer: Array, lengths: Array) -> Buffers:
    if buffer.size >= 2**31:
        raise InputError("a rank would exchange over 2 GiB in a round; use more ranks")
    return buffer, lengths, lengths.cumsum() - lengths


class Nonblocking:
    """A collective that is started afresh each time, with the methods of a persistent request."""

    def __init__(self, start: Callable[[], MPI.Request]) -> None:
        self._start = start

    def Start(self) -> None:
        self._request = self._start()

    def Wait(self) -> None:
        self._request.Wait()

    def Test(self) -> bool:
        return self._request.Test()


class NeighborComm:
    """This rank's neighbouring ranks, over the links of some exchanges. Collective to make."""

    def __init__(self, comm: Comm, sources: Array, destinations: Array) -> None:
        self.mpi = comm.mpi.Create_dist_graph_adjacent(
            sources.tolist(), destinations.tolist(), reorder=False
        )
        self.sources, self.destinations = sources, destinations
        self.persistent: list[MPI.Prequest] = []

    def alltoallv(self, out: Buffers, into: Buffers, repeated: bool) -> MPI.Prequest | Nonblocking:
        """Collective. A request that is not yet started."""
        send, receive = (
            [buffer, (lengths.tolist(), starts.tolist()), MPI.BYTE]
            for buffer, lengths, starts in (out, into)
        )
        if repeated:
            with suppress(NotImplementedError):  # the fastest way, but it came with MPI 4
                self.persistent.append(self.mpi.Neighbor_alltoallv_init(send, receive))
                return self.persistent[-1]
        return Nonblocking(partial(self.mpi.Ineighbor_alltoallv, send, receive))

    def close(self) -> None:
        """Collective. A second call does nothing."""
        while self.persistent:
            self.persistent.pop().Free()
        if self.mpi:
            self.mpi.Free()
