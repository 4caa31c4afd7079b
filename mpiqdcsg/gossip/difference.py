"""Codes the difference from a shared estimate, so that a relative error shrinks to nothing."""

from collections.abc import Sequence

import numpy as np

from mpiqdcsg.interfaces import Array, Codec, Field, Piece
from mpiqdcsg.jit import kernel


class Difference(Codec):
    """Q = H + gain·C(X − H), then H += memory·(Q − H). The frames are those of C."""

    traits = frozenset({"tracking"})

    def __init__(self, inner: Codec, gain: float, memory: float) -> None:
        super().__init__(inner.format)
        self.inner, self.gain, self.memory = inner, gain, memory
        self.width = inner.width  # type: ignore[misc]
        self.H = np.zeros((self.format.slots, self.format.dim), self.format.dtype)
        self.estimate: Array = self.H if memory == 1 else np.zeros_like(self.H)
        self.state = {**inner.state, "H": self.H}

    def fields(self, width: int, bits: int) -> Sequence[Field]:
        return self.inner.fields(width, bits)

    def error(self, bits: int) -> float:
        omega = self.inner.error(bits)
        return omega if self.gain == 1 else omega * self.gain

    def encode(self, values: Array, piece: Piece, k: int) -> None:
        _subtract(values, self.H, piece.slots, piece.first, piece.values)
        self.inner.encode(piece.values, piece, k)

    def decode(self, piece: Piece, k: int) -> None:
        self.inner.decode(piece, k)
        if self.estimate is not self.H:
            _preview(self.H, self.gain, piece.values, piece.slots, piece.first, self.estimate)
        _advance(self.H, self.memory * self.gain, piece.values, piece.slots, piece.first)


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
