"""One vector at a time, through a codec that keeps no state."""

from collections.abc import Sequence

import numpy as np

from mpiqdcsg.interfaces import Array, Codec, Codes, Field, Piece


class VectorCoder:
    def __init__(self, codec: Codec) -> None:
        self.codec, self.dim = codec, codec.format.dim
        slot, stream = np.zeros((2, 1), np.int64)
        self.piece = Piece(slot, stream, 0, 0, (), np.empty((1, self.dim)))

    def fields(self, bits: int) -> Sequence[Field]:
        return self.codec.fields(self.dim, bits)

    def encode(self, vector: Array, stream: int, k: int, bits: int, codes: Codes) -> None:
        self.codec.encode(vector[None], self._piece(stream, bits, codes), k)

    def decode(self, stream: int, k: int, bits: int, codes: Codes) -> Array:
        """The next call overwrites it."""
        self.codec.decode(self._piece(stream, bits, codes), k)
        return self.piece.values[0]

    def _piece(self, stream: int, bits: int, codes: Codes) -> Piece:
        self.piece.streams[0], self.piece.bits, self.piece.codes = stream, bits, codes
        return self.piece
