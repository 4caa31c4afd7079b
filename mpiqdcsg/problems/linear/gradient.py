"""The gradients of all of a rank's agents, exact or sampled."""

import functools
from collections.abc import Callable

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.interfaces import Array, as_points
from mpiqdcsg.jit import kernel
from mpiqdcsg.problems.linear import products
from mpiqdcsg.problems.linear.risk import Risk
from mpiqdcsg.problems.linear.rows import NOTHING, Rows, base_score, scorer


class Gradient:
    """Each agent's ∇fᵢ, from one call of one kernel.

    With a `batch`, the sum is estimated from that many rows, drawn with replacement: evenly, or
    in proportion to `odds`. An agent that has no more rows than that uses them all.
    """

    def __init__(
        self,
        rows: Rows,
        risk: Risk,
        batch: int = 0,
        key: int = 0,
        agents: Array = NOTHING,
        odds: Array = NOTHING,
    ) -> None:
        running = [np.cumsum(part) for part in np.split(odds, rows.starts[1:-1])]
        outputs, loss = risk.outputs, risk.loss
        self.out = np.empty((len(rows.counts), outputs * (rows.width + 1)))
        picks, scratch = np.empty(rows.tile, np.int64), np.empty((outputs + 3, rows.tile + outputs))
        self.kernel = _kernel(loss.slopes, rows.sparse, batch > 0)
        self.arguments = (
            *(*rows.matrix, rows.one, rows.starts, rows.targets, rows.weights, rows.shifts),
            *(loss.unit, risk.weight, risk.l2, risk.intercept_l2),
            *(batch, key, agents.astype(np.int64), np.concatenate(running)),
            *(picks, scratch, self.out),
        )

    def __call__(self, X: Array, k: int = 0) -> Array:
        self.kernel(as_points(X, self.out.shape), k, *self.arguments)
        return self.out


@functools.cache
def _kernel(loss_slopes: Callable[..., None], sparse: bool, batched: bool) -> Callable[..., None]:
    """Only what this loss and these rows need is compiled."""
    tile_scores = scorer(sparse)

    @kernel
    def gradient(
        X: Array, k: int, values: Array, indices: Array, pointers: Array, offsets: Array,
        one: float, starts: Array, targets: Array, weights: Array, shifts: Array, unit: float,
        weight: float, l2: float, intercept_l2: float, batch: int, key: int, agents: Array,
        running: Array, picks: Array, scratch: Array, G: Array,
    ) -> None:  # fmt: skip
        outputs = scratch.shape[0] - 3
        slopes, wanted, shares, bases = scratch[:outputs], scratch[-3], scratch[-2], scratch[-1]
        run = X.shape[1] // outputs
        width = run - 1
        matrix = values, indices, pointers, width
        for i in range(X.shape[0]):
            x, g, first, held = X[i], G[i], starts[i], starts[i + 1] - starts[i]
            sampled = 0 < batch < held
            used = batch if sampled else held
            for j in range(x.size):
                g[j] = l2 * x[j]
            for o in range(outputs):
                g[o * run + width] = intercept_l2 * x[o * run + width]
                bases[o] = base_score(offsets, one, x, o * run, width)
            for done in range(0, used, picks.size):
                count = min(picks.size, used - done)
                if batched and sampled:
                    stream = rng.stream(key, agents[i], k)
                    _draw(stream, done, count, first, held, running, picks, shares)
                for r in range(count):
                    picks[r] = picks[r] if sampled else first + done + r
                    shares[r] = shares[r] * (weight / batch) if sampled else weight
                    wanted[r] = targets[picks[r]]
                for o in range(outputs):
                    tile_scores(*matrix, picks, count, x, o * run, bases[o], slopes[o])
                for r in range(count if weights.size else 0):
                    shares[r] *= weights[picks[r]]
                for r in range(count if shifts.size else 0):
                    slopes[0, r] += shifts[picks[r]]
                loss_slopes(slopes, wanted, count, unit)
                for o in range(outputs):
                    line = slopes[o]
                    g[o * run + width] += one * products.dot(line, 0, shares, 0, count)
                    for r in range(count):
                        line[r] *= shares[r]
                    if sparse:
                        products.sparse_sums(
                            values, indices, pointers, picks, count, line, g[o * run :]
                        )
                    else:
                        products.dense_sums(values, width, picks, count, line, g, o * run)
            for o in range(outputs if offsets.size else 0):
                total, sums = g[o * run + width] - intercept_l2 * x[o * run + width], g[o * run :]
                for j in range(width):
                    sums[j] -= total * offsets[j]

    return gradient


@kernel
def _draw(
    stream: int, done: int, count: int, first: int, held: int, running: Array, picks: Array,
    shares: Array,
) -> None:  # fmt: skip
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
        chance = running[row] - (running[row - 1] if row > first else 0.0)
        picks[r], shares[r] = row, total / chance
