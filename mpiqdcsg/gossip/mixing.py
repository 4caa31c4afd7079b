"""Weighted sums over neighbours. Terms are added by ascending agent, whichever rank they are on."""

from collections.abc import Callable
from typing import Any

from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array, Piece
from mpiqdcsg.jit import kernel

SILENT = "with `senders`, only a channel that keeps an estimate can mix: use `receive`"
PER_LINK = (
    "where links come and go, this channel keeps an estimate for each link, so an agent has no one "
    "value of its own to average: use `disagreement`"
)


class Chunk:
    """Implements `interfaces.Chunk`, for one piece of all the frames that a rank has.

    Q is the codec's `estimate`, if it has one; or else the codewords, if they stand for a `grid`,
    which is then decoded in the pass that mixes it; or else the piece's decoded values.
    """

    def __init__(
        self,
        piece: Piece,
        unpack: Callable[[], None],
        estimate: Array | None,
        grid: tuple[float, float] | None,
        links: tuple[Array, Array, Array, Array] | None,
        diagonal: Array | None,
        out: Array,
    ) -> None:
        self.piece, self.first, self.unpack, self._out = piece, piece.first, unpack, out
        self.needs_decoding = grid is None and len(piece.slots) > 0
        self._Q: tuple[Array, int, float | None, float] = (piece.values, 0, None, 0.0)
        if estimate is not None:
            self._Q = (estimate, piece.first, None, 0.0)
        elif grid:
            self._Q = (piece.codes[0], 0, *grid)
        self._disagreement: tuple[Any, ...] | None = None
        self._average: tuple[Any, ...] | None = None
        if links:
            starts, theirs, mine, weights = links
            self._disagreement = (*self._Q, starts, theirs, mine, weights, out)
            if diagonal is not None:
                self._average = (*self._Q, starts, theirs, weights, diagonal, out)

    def values(self) -> Array:
        """Q of a codec with no estimate, with a row for each of the piece's streams."""
        Q, _, low, delta = self._Q
        return Q if low is None else low + Q * delta

    def average(self) -> Array:
        if self._average is None:
            raise InputError(PER_LINK if self._disagreement else SILENT)
        _average(*self._average)
        return self._out

    def disagreement(self) -> Array:
        if self._disagreement is None:
            raise InputError(SILENT)
        _disagreement(*self._disagreement)
        return self._out


@kernel
def _value(q: float, low: float | None, delta: float) -> float:
    return q if low is None else low + q * delta


@kernel
def _average(
    Q: Array, first: int, low: float | None, delta: float,
    starts: Array, theirs: Array, weights: Array, diagonal: Array, out: Array,
) -> None:  # fmt: skip
    for i in range(len(out)):
        row, own, weight = out[i], Q[i, first:], diagonal[i]
        begun = False
        for link in range(starts[i], starts[i + 1]):
            share = weights[link]
            if share == 0:
                continue
            other = Q[theirs[link], first:]
            if begun:
                for j in range(len(row)):
                    row[j] += share * _value(other[j], low, delta)
            else:  # the first neighbour shares a pass with the agent's own term
                begun = True
                for j in range(len(row)):
                    own_term = weight * _value(own[j], low, delta)
                    row[j] = own_term + share * _value(other[j], low, delta)
        if not begun:
            for j in range(len(row)):
                row[j] = weight * _value(own[j], low, delta)


@kernel
def _disagreement(
    Q: Array, first: int, low: float | None, delta: float,
    starts: Array, theirs: Array, mine: Array, weights: Array, out: Array,
) -> None:  # fmt: skip
    for i in range(len(out)):
        row = out[i]
        for j in range(len(row)):
            row[j] = 0
        for link in range(starts[i], starts[i + 1]):
            share = weights[link]
            if share != 0:
                own, other = Q[mine[link], first:], Q[theirs[link], first:]
                for j in range(len(row)):
                    row[j] += share * (_value(own[j], low, delta) - _value(other[j], low, delta))
