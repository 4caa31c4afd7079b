"""Weighted sums over neighbours. Terms are added by ascending agent, whichever rank they are on."""

from mpiqdcsg.interfaces import Array
from mpiqdcsg.jit import kernel


@kernel
def average(Q: Array, starts: Array, theirs: Array, weights: Array, own: Array, out: Array) -> None:
    for i in range(len(out)):
        row, mine, weight = out[i], Q[i], own[i]
        first, end = starts[i], starts[i + 1]
        while first < end and weights[first] == 0:
            first += 1
        if first == end:
            for j in range(len(row)):
                row[j] = weight * mine[j]
            continue
        other, share = Q[theirs[first]], weights[first]
        for j in range(len(row)):
            row[j] = weight * mine[j] + share * other[j]
        for link in range(first + 1, end):
            other, share = Q[theirs[link]], weights[link]
            if share != 0:
                for j in range(len(row)):
                    row[j] += share * other[j]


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
