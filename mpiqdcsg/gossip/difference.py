"""Codes the difference from a shared estimate, so that a relative error shrinks to nothing."""

from collections.abc import Sequence

import numpy as np

from mpiqdcsg.interfaces import Array, Codec, Field, Neighbours, Piece
from mpiqdcsg.jit import kernel


class Differential(Codec):
    """Sends the frames of an `inner` codec C, scaled by `gain`, against `rows` estimates H."""

    def __init__(self, inner: Codec, gain: float, rows: int) -> None:
        super().__init__(inner.format)
        self.inner, self.gain, self.width, self.clipping = inner, gain, inner.width, inner.clipping
        self.H = np.zeros((rows, self.format.dim), self.format.dtype)
        self.state = {**inner.state, "H": self.H}

    def fields(self, width: int, bits: int) -> Sequence[Field]:
        return self.inner.fields(width, bits)

    def error(self, bits: int) -> float:
        return self.inner.error(bits) * self.gain

    def start_from(self, first: int, values: Array) -> None:
        self.H[:, first : first + len(values)] = values


class Difference(Differential):
    """Q = H + gain·C(X − H), then H += memory·(Q − H)."""

    def __init__(self, inner: Codec, gain: float, memory: float) -> None:
        super().__init__(inner, gain, inner.format.slots)
        self.memory = memory
        self.estimate: Array = self.H if memory == 1 else np.zeros_like(self.H)

    def encode(self, values: Array, piece: Piece, k: int) -> None:
        _subtract(values, self.H, piece.slots, piece.first, piece.values)
        self.inner.encode(piece.values, piece, k)

    def decode(self, piece: Piece, k: int) -> None:
        self.inner.decode(piece, k)
        if self.estimate is not self.H:
            _preview(self.H, self.gain, piece.values, piece.slots, piece.first, self.estimate)
        _advance(self.H, self.memory * self.gain, piece.values, piece.slots, piece.first)


class Midpoints(Differential):
    """One H for both ends of a link, on a rank with one agent and a stream for each link.

    The ends send cᵢ = gain·C(xᵢ − H) and cⱼ likewise. Then H += (cᵢ + cⱼ)/2. A frame decodes to c
    alone, which serves for the disagreement: H cancels in qᵢ − qⱼ.
    """

    def __init__(self, inner: Codec, gain: float, neighbours: Neighbours) -> None:
        super().__init__(inner, gain, len(neighbours.links))
        self.rows = np.empty(self.format.slots, np.int64)
        """For each slot, its row of H."""
        self.rows[neighbours.mine] = self.rows[neighbours.theirs] = range(len(self.H))

    def encode(self, values: Array, piece: Piece, k: int) -> None:
        _subtract(values, self.H, self.rows[piece.slots], piece.first, piece.values)
        self.inner.encode(piece.values, piece, k)

    def decode(self, piece: Piece, k: int) -> None:
        self.inner.decode(piece, k)
        piece.values *= self.gain
        _meet(piece.values, self.rows[piece.slots], piece.first, self.H)


@kernel
def _subtract(values: Array, H: Array, slots: Array, first: int, out: Array) -> None:
    for i in range(len(slots)):
        h = H[slots[i], first:]
        for j in range(out.shape[1]):
            out[i, j] = values[i, j] - h[j]


@kernel
def _preview(H: Array, scale: float, change: Array, slots: Array, first: int, out: Array) -> None:
    for i in range(len(slots)):
        h, target = H[slots[i], first:], out[slots[i], first:]
        for j in range(change.shape[1]):
            target[j] = h[j] + scale * change[i, j]


@kernel
def _advance(H: Array, scale: float, change: Array, slots: Array, first: int) -> None:
    """`_preview` in place. One array under two names would stop the loop being vectorised."""
    for i in range(len(slots)):
        h = H[slots[i], first:]
        for j in range(change.shape[1]):
            h[j] += scale * change[i, j]


@kernel
def _meet(changes: Array, rows: Array, first: int, H: Array) -> None:
    for a in range(len(rows)):
        for b in range(a):
            if rows[a] == rows[b]:
                middle, one, other = H[rows[a], first:], changes[a], changes[b]
                for j in range(len(one)):
                    # Both ends must get the same number, whichever frame comes first.
                    middle[j] += (one[j] + other[j]) * np.float32(0.5)
