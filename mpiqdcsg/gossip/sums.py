"""The sums that set-up and the stop test need, over the spanning tree in counted frames."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

import numpy as np

from mpiqdcsg.gossip.numbers import Coder, Factors, Floats, Integers
from mpiqdcsg.gossip.refinement import ERROR_BITS, MOST_ERROR, Refinement
from mpiqdcsg.gossip.spanning import SpanningTree
from mpiqdcsg.gossip.sweeps import Sweeps
from mpiqdcsg.interfaces import Array, Codes, MatrixSum, Merge, Network, Prior
from mpiqdcsg.transport import Partition
from mpiqdcsg.transport.partition import as_integers


class TreeSums(Partition):
    """Children are taken in ascending order, so no layout changes a result.

    On a network that changes, its frames wait for their links, and are counted once.
    """

    def __init__(self, partition: Partition, network: Network, keep: bool = False) -> None:
        super().__init__(partition.comm, network.order)
        self.tree = SpanningTree(partition, network)
        self.observers: list[Callable[[Any], None]] = []
        self.sweeps = Sweeps(self.tree, self.observers)
        self.k = 0
        """The rounds done, for whoever observes the frames."""
        self._kept: list[Sweeps] = []
        self.observers.extend([lambda sweeps: self._kept.append(copy(sweeps))] * keep)

    def observe(self, observer: Callable[[Any], None], from_the_start: bool) -> None:
        """Have it called for each sweep from now on, and perhaps for those that were kept."""
        for sweeps in self._kept if from_the_start else ():
            observer(sweeps)
        self.observers[:], self._kept = [observer], []

    def sum(self, rows: Array, bits: int | None = None) -> Array:
        if bits is None:
            return super().sum(rows)
        return self._everywhere(rows, _add, Floats([(np.size(rows[0]), self._deep(bits))]))

    def max(self, rows: Array, bits: int | None = None) -> Array:
        rows = np.where(np.isnan(rows), np.inf, rows)
        return self._everywhere(rows, _larger, Floats([(np.size(rows[0]), bits or 64)], True))

    def merged(self, rows: Array, merge: Merge, runs: Sequence[tuple[int, int]]) -> Array:
        return self._everywhere(rows, merge, Floats(runs))

    def reduce(self, rows: Array, bits: int) -> Array | None:
        return self._up(rows.astype(float), _add, Floats([(rows.shape[1], self._deep(bits))]))

    def reduce_integers(self, rows: Array, bits: int) -> Array | None:
        """At the root, the sum of int64 rows, which must fit in this many bits."""
        return self._up(rows.copy(), _add, Integers(rows.shape[1], bits))

    def reduce_matrices(
        self, H: Array, slack: float, prior: Prior | None = None
    ) -> MatrixSum | None:
        coder = Factors(H.shape[1], self.tree.height, slack)
        if prior and (refinement := Refinement(self.sweeps, prior, slack, H.shape[1])).pays(coder):
            total, error = refinement.up(self.k, H)
            if self.broadcast(lambda: [error], 1, ERROR_BITS)[0] <= MOST_ERROR:
                return None if total is None else MatrixSum(total, 1 - MOST_ERROR, 0.0)
        total = self._up(H.copy(), _add, coder)
        return None if total is None else MatrixSum(total, coder.SHRINK, coder.slack)

    def broadcast(self, work: Callable[[], Any], size: int, bits: int) -> Array:
        return self._down(lambda: np.array(work(), float), Floats([(size, bits)], upward=True))

    def broadcast_integers(self, work: Callable[[], Array], size: int, bits: int) -> Array:
        return self._down(work, Integers(size, bits))

    def _largest_exponents(self, terms: Array) -> Array:
        exponents = terms.view(np.int64) >> 52 & 2047
        return self._everywhere(exponents - 1024, _larger, Integers(terms.shape[1], 11)) + 1024

    def _integer_sum(self, terms: Array, scales: Array) -> Array:
        return self._everywhere(as_integers(terms, scales), _add, Integers(terms.shape[1], 64))

    def _deep(self, bits: int) -> int:
        """The roundings of many hops add up."""
        return min(bits + max(0, self.tree.height.bit_length() - 4), 64)

    def _everywhere(self, rows: Array, merge: Merge, coder: Coder) -> Array:
        kind = np.int64 if isinstance(coder, Integers) else np.float64
        total = self._up(np.array(rows, kind).reshape(len(self.agents), -1), merge, coder)
        return self._down(lambda: total, coder).reshape(np.shape(rows)[1:])

    def _up(self, rows: Array, merge: Merge, coder: Coder) -> Array | None:
        """It takes over the memory of `rows`. Returns the root's result, on the root's rank."""
        parents, heard, children = self.tree.parents, rows[:0], self.agents[:0]

        def subtrees(agents: Array) -> Array:
            own = rows[self.agents.searchsorted(agents)]
            merge(own, agents.searchsorted(parents[children]), heard)
            return own

        def decode(agents: Array, codes: Codes) -> None:
            nonlocal heard, children
            ours = np.flatnonzero(self.ranks[parents[agents]] == self.comm.rank)
            ours = ours[agents[ours].argsort()]
            heard, children = coder.decode([field[ours] for field in codes]), agents[ours]

        self.sweeps.up(
            self.k,
            coder.fields,
            lambda agents, codes: coder.encode(subtrees(agents), codes),
            decode,
        )
        return subtrees(np.array([self.tree.root]))[0] if self.tree.holds_root else None

    def _down(self, work: Callable[[], Any], coder: Coder) -> Array:
        def encode(codes: Codes) -> None:
            coder.encode(work().reshape(1, -1), codes)

        return coder.decode(self.sweeps.down(self.k, coder.fields, encode))[0]


def _add(own: Array, parents: Array, children: Array) -> None:
    np.add.at(own, parents, children)


def _larger(own: Array, parents: Array, children: Array) -> None:
    np.maximum.at(own, parents, children)
