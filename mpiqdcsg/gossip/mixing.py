"""Weighted sums over neighbours. Terms are added by ascending agent, whichever rank they are on."""

from mpiqdcsg.interfaces import Array
from mpiqdcsg.jit import kernel


@kernel
def _value(q: float, low: float | None, delta: float) -> float:
    return q if low is None else low + q * delta


@kernel
def average(
    Q: Array, low: float | None, delta: float,
    starts: Array, theirs: Array, weights: Array, own: Array, out: Array, first: int,
) -> None:  # fmt: skip
    """A·Q, into `out` from column `first`. With `low`, Q holds codewords of a grid, not values."""
    for i in range(len(out)):
        row, mine, weight = out[i, first:], Q[i], own[i]
        begun = False
        for link in range(starts[i], starts[i + 1]):
            other, share = Q[theirs[link]], weights[link]
            if share != 0 and begun:
                for j in range(Q.shape[1]):
                    row[j] += share * _value(other[j], low, delta)
            elif share != 0:  # the first neighbour shares a pass with the agent's own term
                begun = True
                for j in range(Q.shape[1]):
                    row[j] = weight * _value(mine[j], low, delta) + share * _value(
                        other[j], low, delta
                    )
        if not begun:
            for j in range(Q.shape[1]):
                row[j] = weight * _value(mine[j], low, delta)


@kernel
def disagreement(
    Q: Array, starts: Array, theirs: Array, mine: Array, weights: Array, out: Array
) -> None:
    for i in range(len(out)):
        row = out[i]
        for j in range(len(row)):
            row[j] = 0
        for link in range(starts[i], starts[i + 1]):
            own, other, share = Q[mine[link]], Q[theirs[link]], weights[link]
            if share != 0:
                for j in range(len(row)):
                    row[j] += share * (own[j] - other[j])


@kernel
def take(X: Array, rows: Array, first: int, out: Array) -> None:
    """out = X[rows, first : first + width]."""
    for i in range(len(rows)):
        source = X[rows[i], first:]
        for j in range(out.shape[1]):
            out[i, j] = source[j]


@kernel
def put(values: Array, rows: Array, first: int, out: Array) -> None:
    """out[rows, first : first + width] = values."""
    for i in range(len(rows)):
        target = out[rows[i], first:]
        for j in range(values.shape[1]):
            target[j] = values[i, j]
