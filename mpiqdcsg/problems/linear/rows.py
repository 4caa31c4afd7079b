"""The rows of one rank's agents, and the kernels that turn them into scores."""

import copy
import functools
import hashlib
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from mpiqdcsg.data.dealing import Portion
from mpiqdcsg.data.matrix import Sparse, dense, entries
from mpiqdcsg.data.table import OFFSET, WEIGHT
from mpiqdcsg.interfaces import Array
from mpiqdcsg.jit import kernel
from mpiqdcsg.problems.linear import products

TILE_BYTES = 16384
"""Rows are read once for their scores and again for their sums, this much at a time."""

CHUNK_ROWS = 4096
"""How many are written out at a time."""

NOTHING = np.zeros(0)


def chunks(start: int, end: int) -> Iterator[Array]:
    for first in range(start, end, CHUNK_ROWS):
        yield np.arange(first, min(first + CHUNK_ROWS, end))


class Rows:
    """A row, as the model sees it, is its stored features less `offsets`, and then `one`.

    Offsets centre sparse rows without filling them in. There are none if the array is empty.
    `one` is 0 in a model with no intercept. A row's loss is multiplied by its `weights`, which are
    its `frequencies` times its class's weight, and `shifts` are added to its score. Each is empty
    if there are none.
    """

    def __init__(self, portion: Portion, offsets: Array = NOTHING, one: float = 1.0) -> None:
        self.features, self.targets, self.counts = portion.features, portion.targets, portion.counts
        self.starts, self.offsets, self.width = portion.starts, offsets, portion.features.shape[1]
        self.frequencies = self.weights = portion.extras.get(WEIGHT, NOTHING)
        self.shifts = portion.extras.get(OFFSET, NOTHING)
        self.one, values = one, entries(self.features)
        self.sparse = isinstance(self.features, Sparse)
        if isinstance(self.features, Sparse):
            self.matrix = (values, self.features.indices, self.features.pointers, offsets)
            self.tile = 64
        else:
            self.matrix = (values, np.zeros(0, np.uint32), np.zeros(0, np.int64), offsets)
            self.tile = int(np.clip(TILE_BYTES // (8 * self.width) // 8 * 8, 8, 128))

    def scores(self, X: Array) -> Array:
        """Each row's scores under its own agent's model: outputs × rows."""
        return self.products(X) + self.shifts if self.shifts.size else self.products(X)

    def products(self, X: Array) -> Array:
        """The same without the shifts."""
        out = np.empty((X.shape[1] // (self.width + 1), len(self.targets)))
        picks = np.empty(self.tile, np.int64)
        X = np.ascontiguousarray(X, np.float64)
        _all_scores(self.sparse)(*self.matrix, self.one, self.starts, picks, X, out)
        return out

    def weighted(self, values: Array) -> Array:
        return values * self.weights if self.weights.size else values

    def reweighted(self, factors: Array) -> Rows:
        """The same memory, with each row's weight multiplied."""
        rows = copy.copy(self)
        rows.weights = self.weighted(factors.astype(float))
        return rows

    def totals(self, values: Array) -> Array:
        """The weighted sum over each agent's rows."""
        return self.per_agent(self.weighted(values))

    def per_agent(self, values: Array) -> Array:
        """The sum over each agent's rows."""
        owners = np.repeat(np.arange(len(self.counts)), self.counts)
        return np.bincount(owners, values, len(self.counts))

    def largest(self, values: Array) -> Array:
        """Over each agent's rows, of which it must have some."""
        return np.maximum.reduceat(values, self.starts[:-1])

    def written_out(self, chosen: Array) -> Array:
        """Some rows as the model sees them, dense."""
        whole = np.column_stack([dense(self.features[chosen]), np.full(len(chosen), self.one)])
        whole[:, : self.offsets.size] -= self.offsets
        return whole

    def digests(self, common: Array) -> list[str]:
        """A hash of `common` and each agent's rows."""
        found, start = [], hashlib.sha256(common.data)
        for first, last in itertools.pairwise(self.starts):
            if isinstance(self.features, Sparse):
                pointers = self.features.pointers[first : last + 1]
                held = slice(pointers[0], pointers[-1])
                parts = [np.diff(pointers), self.features.indices[held], self.features.values[held]]
            else:
                parts = [self.features[first:last]]
            digest = start.copy()
            for part in (
                *parts,
                *(a[first:last] for a in (self.targets, self.weights, self.shifts)),
            ):
                digest.update(part.data)
            found.append(digest.hexdigest()[:16])
        return found

    def norms(self) -> Array:
        out = np.empty(len(self.targets))
        _norms(*self.matrix, self.width, out)
        return out


@kernel
def base_score(offsets: Array, one: float, x: Array, at: int, width: int) -> float:
    """The score of a row in which nothing is stored."""
    return one * x[at + width] - products.dot(offsets, 0, x, at, offsets.size)


@functools.cache
def scorer(sparse: bool) -> Callable[..., None]:
    @kernel
    def tile_scores(
        values: Array, indices: Array, pointers: Array, width: int, picks: Array, count: int,
        x: Array, at: int, base: float, out: Array,
    ) -> None:  # fmt: skip
        if sparse:
            products.sparse_scores(values, indices, pointers, picks, count, x[at:], base, out)
        else:
            products.dense_scores(values, width, picks, count, x, at, base, out)

    return tile_scores


@functools.cache
def _all_scores(sparse: bool) -> Callable[..., None]:
    tile_scores = scorer(sparse)

    @kernel
    def all_scores(
        values: Array, indices: Array, pointers: Array, offsets: Array, one: float, starts: Array,
        picks: Array, X: Array, out: Array,
    ) -> None:  # fmt: skip
        run = X.shape[1] // out.shape[0]
        matrix = values, indices, pointers, run - 1
        for i in range(X.shape[0]):
            for o in range(out.shape[0]):
                base, line = base_score(offsets, one, X[i], o * run, run - 1), out[o]
                for first in range(starts[i], starts[i + 1], picks.size):
                    count = min(picks.size, starts[i + 1] - first)
                    for r in range(count):
                        picks[r] = first + r
                    tile_scores(*matrix, picks, count, X[i], o * run, base, line[first:])

    return all_scores


@kernel
def _norms(
    values: Array, indices: Array, pointers: Array, offsets: Array, width: int, out: Array
) -> None:
    empty = 1.0 + products.dot(offsets, 0, offsets, 0, offsets.size)
    for r in range(out.size):
        first, last = (
            (pointers[r], pointers[r + 1]) if pointers.size else (r * width, (r + 1) * width)
        )
        total = empty + products.dot(values, first, values, first, last - first)
        for entry in range(first, last if offsets.size else first):
            total -= 2.0 * values[entry] * offsets[indices[entry]]
        out[r] = np.sqrt(max(total, 1.0))
