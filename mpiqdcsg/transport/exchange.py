"""Frames between ranks: neighbour collectives on a distributed graph communicator."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from mpiqdcsg.interfaces import Array
from mpiqdcsg.transport.mpi import MPI
from mpiqdcsg.transport.team import Team


class Parcels(NamedTuple):
    """One side of an exchange: in `buffer`, the bytes of each neighbouring rank."""

    buffer: Array
    lengths: Array
    starts: Array


class Exchange(NamedTuple):
    start: Callable[[], object]
    finish: Callable[[], object]
    arrived: Callable[[], bool]
    """Moves the exchange on without waiting. `finish` must still follow."""


class Links:
    """This rank's neighbouring ranks, over every link that is ever used."""

    def __init__(self, team: Team, sources: Array, destinations: Array) -> None:
        self.comm = team.comm.Create_dist_graph_adjacent(
            sources.tolist(), destinations.tolist(), reorder=False
        )
        self.persistent: list[MPI.Prequest] = []

    def exchange(self, out: Parcels, into: Parcels, repeated: bool) -> Exchange:
        """Collective. The n-th parcel is that of the n-th destination, or source."""
        send, receive = (
            [side.buffer, (side.lengths.tolist(), side.starts.tolist()), MPI.BYTE]
            for side in (out, into)
        )
        if repeated:
            # The fastest way, but it came with MPI 4.
            with suppress(NotImplementedError):
                self.persistent.append(request := self.comm.Neighbor_alltoallv_init(send, receive))
                return Exchange(request.Start, request.Wait, request.Test)
        pending: list[MPI.Request] = []
        return Exchange(
            lambda: pending.append(self.comm.Ineighbor_alltoallv(send, receive)),
            lambda: pending.pop().Wait(),
            lambda: pending[-1].Test(),
        )

    def close(self) -> None:
        for request in self.persistent:
            request.Free()
        self.comm.Free()
