"""A random rotation, and then 2ᵇ even levels. Any vector then has the error of a normal one.

Frame: the levels' spacing Δ, as a 16-bit magnitude; then d codewords m of b bits, each of which
stands for (m + ½ − 2ᵇ⁻¹)Δ in the rotated vector. The rotation is new in each stream and round.
"""

import math
from collections.abc import Sequence

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.interfaces import Array, Codec, Field, Piece
from mpiqdcsg.jit import kernel
from mpiqdcsg.magnitudes import from_code, to_code
from mpiqdcsg.rotation import rotate

SPACINGS = (0.586, 0.335, 0.188, 0.104, 0.057, 0.031)
"""Of the best even levels for a standard normal, from 3 bits to 8 (Max, 1960)."""


class Rotated(Codec):
    name = "rotated"
    traits = frozenset({"rotated"})
    bits, default_bits = range(3, 25), 5
    width = None

    def fields(self, width: int, bits: int) -> Sequence[Field]:
        return [Field(1, 16), Field(width, bits)]

    def error(self, bits: int) -> float:
        return 4.0 ** (1.5 - bits)

    def encode(self, values: Array, piece: Piece, k: int) -> None:
        usual = SPACINGS[piece.bits - 3] if piece.bits <= 8 else math.inf
        (spacings, codes), key = piece.codes, self.format.key
        _encode(values, key, piece.streams, k, piece.bits, usual, spacings, codes, piece.values)

    def decode(self, piece: Piece, k: int) -> None:
        spacings, codes = piece.codes
        _decode(self.format.key, piece.streams, k, piece.bits, spacings, codes, piece.values)


@kernel
def _encode(
    values: Array, key: int, streams: Array, k: int, bits: int, usual: float, spacings: Array,
    codes: Array, scratch: Array,
) -> None:  # fmt: skip
    top = (1 << bits) - 1
    for i in range(len(values)):
        row, largest, total = scratch[i], 0.0, 0.0
        for j in range(row.size):
            row[j] = values[i, j]
        rotate(scratch[i : i + 1], rng.stream(key, streams[i], k), False)
        for j in range(row.size):
            largest = max(largest, abs(row[j]))
        for j in range(row.size if largest > 0 else 0):
            total += (row[j] / largest) ** 2
        # A short vector may well fit between the end levels with room to spare.
        wanted = largest * min(2 / top, usual * math.sqrt(total / row.size)) if total else 0.0
        spacings[i, 0] = to_code(wanted, 16)
        spacing = from_code(spacings[i, 0], 16) or 1.0
        for j in range(row.size):
            codes[i, j] = np.uint32(min(max(row[j] / spacing + (top + 1) / 2, 0.0), top))


@kernel
def _decode(
    key: int, streams: Array, k: int, bits: int, spacings: Array, codes: Array, out: Array
) -> None:
    middle = ((1 << bits) - 1) / 2
    for i in range(len(out)):
        spacing = from_code(spacings[i, 0], 16)
        for j in range(out.shape[1]):
            out[i, j] = (codes[i, j] - middle) * spacing
        rotate(out[i : i + 1], rng.stream(key, streams[i], k), True)
