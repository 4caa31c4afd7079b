"""No quantizer: each number as an IEEE 754 float, rounded to the nearest.

Frame: d big-endian floats of 16, 32 or 64 bits.
"""

from collections.abc import Sequence

import numpy as np

from mpiqdcsg.interfaces import Array, Codec, Field, Piece
from mpiqdcsg.jit import kernel


class Float64(Codec):
    name = "float64"
    traits = frozenset({"float", "precise"})

    def fields(self, width: int, bits: int) -> Sequence[Field]:
        return [Field(2 * width, 32)]

    def encode(self, values: Array, piece: Piece, k: int) -> None:
        _split(values, piece.codes[0])

    def decode(self, piece: Piece, k: int) -> None:
        _join(piece.codes[0], piece.values)


class Float32(Codec):
    name = "float32"
    traits = frozenset({"float", "precise"})

    def fields(self, width: int, bits: int) -> Sequence[Field]:
        return [Field(width, 32)]

    def encode(self, values: Array, piece: Piece, k: int) -> None:
        piece.codes[0].view(np.float32)[...] = values

    def decode(self, piece: Piece, k: int) -> None:
        piece.values[...] = piece.codes[0].view(np.float32)


class Float16(Codec):
    name = "float16"
    traits = frozenset({"float"})

    def fields(self, width: int, bits: int) -> Sequence[Field]:
        return [Field(width, 16)]

    def encode(self, values: Array, piece: Piece, k: int) -> None:
        piece.codes[0][...] = values.astype(np.float16).view(np.uint16)

    def decode(self, piece: Piece, k: int) -> None:
        piece.values[...] = piece.codes[0].astype(np.uint16).view(np.float16)


@kernel
def _split(values: Array, codes: Array) -> None:
    for i in range(len(values)):
        for j in range(values.shape[1]):
            word = np.float64(values[i, j]).view(np.uint64)
            codes[i, 2 * j], codes[i, 2 * j + 1] = word >> np.uint64(32), word


@kernel
def _join(codes: Array, values: Array) -> None:
    for i in range(len(values)):
        for j in range(values.shape[1]):
            word = np.uint64(codes[i, 2 * j]) << np.uint64(32) | np.uint64(codes[i, 2 * j + 1])
            values[i, j] = np.uint64(word).view(np.float64)
