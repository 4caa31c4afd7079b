"""The rows of one rank's agents, and the kernels that turn them into scores and gradients."""

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.interfaces import Array
from mpiqdcsg.jit import kernel
from mpiqdcsg.problems import losses
from mpiqdcsg.problems.data.dealing import Portion
from mpiqdcsg.problems.data.matrix import Sparse, entries
from mpiqdcsg.problems.linear import products

TILE_BYTES = 16384
"""Rows are read once for their scores and again for their sums, this much at a time."""

NOTHING = np.zeros(0)


class Rows:
    """A row, as the model sees it, is its stored features less `offsets`, and then a 1.

    Offsets centre sparse rows without filling them in. There are none if the array is empty.
    """

    def __init__(self, portion: Portion, offsets: Array = NOTHING) -> None:
        self.features, self.targets, self.counts = portion.features, portion.targets, portion.counts
        self.starts, self.offsets, self.width = portion.starts, offsets, portion.features.shape[1]
        values = entries(self.features)
        if isinstance(self.features, Sparse):
            self.matrix = (values, self.features.indices, self.features.pointers, offsets)
            self.tile = 64
        else:
            self.matrix = (values, np.zeros(0, np.uint32), np.zeros(0, np.int64), offsets)
            self.tile = int(np.clip(TILE_BYTES // (8 * self.width) // 8 * 8, 8, 128))

    def scores(self, X: Array) -> Array:
        """Each row's scores under its own agent's model: outputs × rows."""
        out = np.empty((X.shape[1] // (self.width + 1), len(self.targets)))
        picks = np.empty(self.tile, np.int64)
        _all_scores(*self.matrix, self.starts, picks, np.ascontiguousarray(X, np.float64), out)
        return out

    def per_agent(self, values: Array) -> Array:
        """The sum over each agent's rows."""
        owners = np.repeat(np.arange(len(self.counts)), self.counts)
        return np.bincount(owners, values, len(self.counts))

    def squared_norms(self) -> Array:
        out = np.empty(len(self.targets))
        _squared_norms(*self.matrix, self.width, out)
        return out


class Gradient:
    """`weight`·Σ ∇loss over each agent's rows, plus l2·x, from one call of one kernel.

    With a `batch`, the sum is estimated from that many rows, drawn with replacement: evenly, or
    in proportion to `odds`. An agent that has no more rows than that uses them all.
    """

    def __init__(
        self,
        rows: Rows,
        loss: str,
        outputs: int,
        weight: float,
        l2: float,
        batch: int = 0,
        streams: Array = NOTHING,
        odds: Array = NOTHING,
    ) -> None:
        running = [np.cumsum(part) for part in np.split(odds, rows.starts[1:-1])]
        self.out = np.empty((len(rows.counts), outputs * (rows.width + 1)))
        self.arguments = (
            *(*rows.matrix, rows.starts, rows.targets, losses.number_of(loss), weight, l2),
            *(batch, streams.astype(np.int64), np.concatenate(running)),
            *(
                np.empty(rows.tile, np.int64),
                np.empty((outputs + 3, rows.tile + outputs)),
                self.out,
            ),
        )

    def __call__(self, X: Array, k: int = 0) -> Array:
        _gradient(X, k, *self.arguments)
        return self.out


@kernel
def _gradient(
    X: Array, k: int, values: Array, indices: Array, pointers: Array, offsets: Array, starts: Array,
    targets: Array, loss: int, weight: float, l2: float, batch: int, streams: Array,
    running: Array, picks: Array, scratch: Array, G: Array,
) -> None:  # fmt: skip
    outputs = scratch.shape[0] - 3
    slopes, wanted, shares, bases = scratch[:outputs], scratch[-3], scratch[-2], scratch[-1]
    run = X.shape[1] // outputs
    width = run - 1
    for i in range(X.shape[0]):
        x, g, first, held = X[i], G[i], starts[i], starts[i + 1] - starts[i]
        sampled = 0 < batch < held
        used = batch if sampled else held
        for j in range(x.size):
            g[j] = l2 * x[j]
        for o in range(outputs):
            bases[o] = _base(offsets, x, o * run, width)
        for done in range(0, used, picks.size):
            count = min(picks.size, used - done)
            if sampled:
                _draw(rng.word(streams[i], k), done, count, first, held, running, picks, shares)
            for r in range(count):
                picks[r] = picks[r] if sampled else first + done + r
                shares[r] = shares[r] * (weight / batch) if sampled else weight
                wanted[r] = targets[picks[r]]
            for o in range(outputs):
                _scores(
                    values, indices, pointers, width, picks, count, x, o * run, bases[o], slopes[o]
                )
            losses.slopes(loss, slopes, wanted, count)
            for o in range(outputs):
                line = slopes[o]
                g[o * run + width] += products.dot(line, 0, shares, 0, count)
                for r in range(count):
                    line[r] *= shares[r]
                if pointers.size:
                    products.sparse_sums(
                        values, indices, pointers, picks, count, line, g[o * run :]
                    )
                else:
                    products.dense_sums(values, width, picks, count, line, g, o * run)
        for o in range(outputs if offsets.size else 0):
            total, sums = g[o * run + width] - l2 * x[o * run + width], g[o * run :]
            for j in range(width):
                sums[j] -= total * offsets[j]


@kernel
def _draw(
    stream: int,
    done: int,
    count: int,
    first: int,
    held: int,
    running: Array,
    picks: Array,
    shares: Array,
) -> None:
    """Draw rows, each with the inverse of its probability."""
    if running.size == 0:
        for r in range(count):
            picks[r], shares[r] = first + rng.below(stream, done + r, held), held
        return
    total = running[first + held - 1]
    for r in range(count):
        point, row, left = rng.uniform(stream, done + r) * total, first, held
        while left > 1:
            half = left >> 1
            row += half if running[row + half - 1] <= point else 0
            left -= half
        picks[r], shares[r] = (
            row,
            total / (running[row] - (running[row - 1] if row > first else 0.0)),
        )


@kernel
def _base(offsets: Array, x: Array, at: int, width: int) -> float:
    """The score of a row in which nothing is stored."""
    return x[at + width] - products.dot(offsets, 0, x, at, offsets.size)


@kernel
def _scores(
    values: Array, indices: Array, pointers: Array, width: int, picks: Array, count: int,
    x: Array, at: int, base: float, out: Array,
) -> None:  # fmt: skip
    if pointers.size:
        products.sparse_scores(values, indices, pointers, picks, count, x[at:], base, out)
    else:
        products.dense_scores(values, width, picks, count, x, at, base, out)


@kernel
def _all_scores(
    values: Array, indices: Array, pointers: Array, offsets: Array, starts: Array, picks: Array,
    X: Array, out: Array,
) -> None:  # fmt: skip
    run = X.shape[1] // out.shape[0]
    for i in range(X.shape[0]):
        for o in range(out.shape[0]):
            base, line = _base(offsets, X[i], o * run, run - 1), out[o]
            for first in range(starts[i], starts[i + 1], picks.size):
                count = min(picks.size, starts[i + 1] - first)
                for r in range(count):
                    picks[r] = first + r
                _scores(
                    values,
                    indices,
                    pointers,
                    run - 1,
                    picks,
                    count,
                    X[i],
                    o * run,
                    base,
                    line[first:],
                )


@kernel
def _squared_norms(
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
        out[r] = max(total, 1.0)
