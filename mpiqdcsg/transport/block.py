"""A team whose agents are placed on its ranks, with sums that no layout can change."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array
from mpiqdcsg.jit import kernel
from mpiqdcsg.transport.mpi import MPI
from mpiqdcsg.transport.team import Team

T = TypeVar("T")
U = TypeVar("U")

NOT_FINITE = 2047


class Block(Team):
    """Implements `interfaces.Block`: ranks take equal runs of `order`."""

    def __init__(self, team: Team, order: Array) -> None:
        if len(order) < team.size:
            team.raise_together(
                InputError(
                    f"there are {team.size} ranks but only {len(order)} agents. "
                    "Start fewer ranks, or use more agents."
                )
            )
        self.__dict__ = team.__dict__  # the same team: one byte count, one shared error
        self.total = len(order)
        self.placement = [np.sort(run) for run in np.array_split(np.asarray(order), self.size)]
        self.agents = self.placement[self.rank]
        self.ranks = np.empty(self.total, np.int64)
        for rank, agents in enumerate(self.placement):
            self.ranks[agents] = rank

    def sum(self, rows: Array) -> Array:
        """Each column is added as 64-bit integers, in units set by its largest term.

        Integer addition is associative, so MPI may add in any order. A term is rounded by at most
        N·2⁻⁶¹ of the largest: up to 256 agents, no more than one float64 addition rounds.
        """
        terms = np.ascontiguousarray(rows, np.float64).reshape(len(self.agents), -1)
        exponents = np.zeros(terms.shape[1], np.int16)
        _largest_exponents(terms.view(np.int64), exponents)
        self._reduce(exponents, MPI.MAX)
        room = 62 - self.total.bit_length()
        units, sums = np.zeros(terms.shape[1], np.int64), np.empty(terms.shape[1])
        _add_as_integers(terms, exponents, room, sums, units)
        self._reduce(units, MPI.SUM)
        _back_to_floats(units, exponents, room, sums)
        return sums.reshape(np.shape(rows)[1:])

    def max(self, rows: Array) -> Array:
        # MPI leaves the maximum with a NaN undefined.
        largest = np.array(np.max(rows, axis=0), np.float64)
        largest[np.isnan(largest)] = np.inf
        self._reduce(largest, MPI.MAX)
        return largest

    def collect(self, items: Sequence[T]) -> list[T]:
        flat = [item for held in self.everyone(list(items)) for item in held]
        return [flat[position] for position in np.argsort(np.concatenate(self.placement))]

    def deal(self, portion: Callable[[Array], Any]) -> Any:
        if self.rank > 0:
            return self.attempt(lambda: self.objects.recv(source=0, tag=0))
        return self.attempt(lambda: self._send_portions(portion))

    def gather(self, items: Iterable[T], take: Callable[[Iterator[T]], U]) -> U:
        """Rank 0 calls `take` on every rank's items, which arrive one at a time, in rank order.

        Every rank gets what `take` returns, or raises its error.
        """

        def arrivals() -> Iterator[T]:
            yield from items
            for rank in range(1, self.size):
                while (item := self.objects.recv(source=rank, tag=0)) is not None:
                    yield item

        def take_all() -> U:
            arriving = arrivals()
            try:
                # A chain has no `close`, so `take` cannot cut the arrivals short.
                return take(chain(arriving))
            finally:
                deque(arriving, maxlen=0)

        if self.rank > 0:
            for item in chain(items, [None]):
                self.objects.ssend(item, 0, tag=0)
        return self.share(take_all)

    def _send_portions(self, portion: Callable[[Array], Any]) -> Any:
        waiting = list(range(self.size - 1, 0, -1))
        try:
            while waiting:
                item = portion(self.placement[waiting[-1]])
                self.sent += self.weigh(item)
                self.objects.send(item, waiting.pop(), tag=0)
        finally:
            for rank in waiting:
                self.objects.send(None, rank, tag=0)
        return portion(self.agents)

    def _reduce(self, values: Array, operation: MPI.Op) -> None:
        if self.size > 1:
            self.sent += values.nbytes
            self.comm.Allreduce(MPI.IN_PLACE, values, operation)


@kernel
def _largest_exponents(bits: Array, exponents: Array) -> None:
    for i in range(bits.shape[0]):
        for j in range(bits.shape[1]):
            exponents[j] = max(exponents[j], bits[i, j] >> 52 & 2047)


@kernel
def _scale(exponent: int, room: int) -> float:
    """The power of two that brings a term with this biased exponent just under 2^room."""
    biased = min(2 * 1023 - 1 + room - exponent, 2046)
    return np.int64(biased << 52).view(np.float64)


@kernel
def _add_as_integers(terms: Array, exponents: Array, room: int, scales: Array, out: Array) -> None:
    for j in range(terms.shape[1]):
        scales[j] = _scale(exponents[j], room)
    for i in range(terms.shape[0]):
        for j in range(terms.shape[1]):
            out[j] += np.int64(np.rint(terms[i, j] * scales[j])) if exponents[j] < NOT_FINITE else 0


@kernel
def _back_to_floats(units: Array, exponents: Array, room: int, out: Array) -> None:
    for j in range(units.size):
        out[j] = units[j] / _scale(exponents[j], room) if exponents[j] < NOT_FINITE else math.nan
