"""The agents' places on the ranks, with sums that no layout can change."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import CHUNK, Array, MatrixSum, Merge, Prior
from mpiqdcsg.transport.comm import Comm
from mpiqdcsg.transport.mpi import MPI

NOT_FINITE = 2047


def place(order: Array, size: int) -> Array:
    """Each agent's rank, where `size` ranks take equal runs of `order`."""
    ranks = np.empty(len(order), np.int64)
    for rank, agents in enumerate(np.array_split(order, size)):
        ranks[agents] = rank
    return ranks


class Partition:
    """Implements `interfaces.Partition`, straight between the ranks and to full precision."""

    def __init__(self, comm: Comm, order: Array) -> None:
        if len(order) < comm.size:
            comm.raise_on_all(
                InputError(
                    f"there are {comm.size} ranks but only {len(order)} agents. "
                    "Start fewer ranks, or use more agents."
                )
            )
        self.comm, self.total, self.ranks = comm, len(order), place(order, comm.size)
        self.agents = self.agents_of(comm.rank)
        self.known: dict[str, Any] = {}

    def agents_of(self, rank: int) -> Array:
        return np.flatnonzero(self.ranks == rank)

    def sum(self, rows: Array, bits: int | None = None) -> Array:
        """Each column is added as 64-bit integers, in units set by its largest term.

        Integer addition is associative, so MPI may add in any order. A term is rounded by at most
        N·2⁻⁶¹ of the largest: up to 256 agents, no more than one float64 addition rounds.
        """
        terms = np.ascontiguousarray(rows, np.float64).reshape(len(self.agents), -1)
        exponents = self._largest_exponents(terms).astype(np.int64)
        # Powers of two that bring each column's largest term just under 2⁶²/N.
        biased = 2 * 1023 + 61 - self.total.bit_length() - exponents
        scales = (np.minimum(biased, 2046) << 52).view(np.float64)
        scales[exponents == NOT_FINITE] = math.nan
        return (self._integer_sum(terms, scales) / scales).reshape(np.shape(rows)[1:])

    def max(self, rows: Array, bits: int | None = None) -> Array:
        # MPI leaves the maximum with a NaN undefined.
        largest = np.array(np.max(rows, axis=0), np.float64)
        largest[np.isnan(largest)] = np.inf
        self._reduce(largest, MPI.MAX)
        return largest

    def merged(self, rows: Array, merge: Merge, runs: Sequence[tuple[int, int]]) -> Array:
        rows = np.array(self.allgather(list(rows)))
        merge(rows[:1], np.zeros(self.total - 1, int), rows[1:])
        return rows[0]

    def reduce(self, rows: Array, bits: int) -> Array | None:
        return self.sum(rows)

    def reduce_matrices(
        self, H: Array, slack: float, prior: Prior | None = None
    ) -> MatrixSum | None:
        upper, total = np.triu_indices(H.shape[1]), np.empty(H.shape[1:])
        total[upper] = total.T[upper] = self.sum(H[:, *upper])
        return MatrixSum(total, 1.0, 0.0)

    def broadcast(self, work: Callable[[], Any], size: int, bits: int) -> Array:
        return self.comm.run_on_root(lambda: np.array(work(), float))

    def allgather[T](self, items: Sequence[T]) -> list[T]:
        return self.in_agent_order(self.comm.allgather(list(items)))

    def to_root[T](self, items: Sequence[T]) -> list[T]:
        held = self.comm.to_root(list(items))
        return self.in_agent_order(held) if held else []

    def scatter(self, portion: Callable[[Array], Any]) -> Any:
        if self.comm.rank > 0:
            return self.comm.run_or_raise_all(lambda: self.comm.objects.recv(source=0, tag=0))
        return self.comm.run_or_raise_all(lambda: self._send_portions(portion))

    def gather[T, U](self, items: Iterable[T], take: Callable[[Iterator[T]], U]) -> U:
        """Rank 0 calls `take` on every rank's items, which arrive one at a time, in rank order.

        Every rank gets what `take` returns, or raises its error.
        """

        def arrivals() -> Iterator[T]:
            yield from items
            for rank in range(1, self.comm.size):
                while (item := self.comm.objects.recv(source=rank, tag=0)) is not None:
                    yield item

        def take_all() -> U:
            arriving = arrivals()
            try:
                # A chain has no `close`, so `take` cannot cut the arrivals short.
                return take(chain(arriving))
            finally:
                deque(arriving, maxlen=0)

        if self.comm.rank > 0:
            for item in chain(items, [None]):
                self.comm.sent += self.comm.size_of(item)
                self.comm.objects.ssend(item, 0, tag=0)
        return self.comm.run_on_root(take_all)

    def in_agent_order[T](self, by_rank: list[list[T]]) -> list[T]:
        flat = [item for held in by_rank for item in held]
        return [flat[position] for position in np.argsort(np.argsort(self.ranks, kind="stable"))]

    def _send_portions(self, portion: Callable[[Array], Any]) -> Any:
        waiting = list(range(self.comm.size - 1, 0, -1))
        try:
            while waiting:
                item = portion(self.agents_of(waiting[-1]))
                self.comm.sent += self.comm.size_of(item)
                self.comm.objects.send(item, waiting.pop(), tag=0)
        finally:
            for rank in waiting:
                self.comm.objects.send(None, rank, tag=0)
        return portion(self.agents)

    def _largest_exponents(self, terms: Array) -> Array:
        largest = np.maximum(terms.max(axis=0), -terms.min(axis=0))
        self._reduce(exponents := (largest.view(np.int64) >> 52 & 2047).astype(np.int16), MPI.MAX)
        return exponents

    def _integer_sum(self, terms: Array, scales: Array) -> Array:
        units = np.empty(terms.shape[1], np.int64)
        for first in range(0, len(units), CHUNK):  # temporaries this small stay in the cache
            part = np.s_[first : first + CHUNK]
            as_integers(terms[:, part], scales[part]).sum(axis=0, out=units[part])
        self._reduce(units, MPI.SUM)
        return units

    def _reduce(self, values: Array, operation: MPI.Op) -> None:
        if self.comm.size > 1:
            self.comm.sent += values.nbytes
            self.comm.mpi.Allreduce(MPI.IN_PLACE, values, operation)


def as_integers(terms: Array, scales: Array) -> Array:
    """0 in a column whose scale is NaN."""
    scaled = terms * scales
    scaled[:, np.isnan(scales)] = 0
    return np.rint(scaled, out=scaled).astype(np.int64)
