"""A uniform quantizer that uses all 2ᵇ levels, with a scale fitted to each bucket of 256.

Frame, for each piece of 16,384 coordinates: a bfloat16 scale s for each bucket; then a codeword of
b bits for each coordinate. That is a sign bit (1 for negative) and a level t from 0 to 2ᵇ⁻¹ − 1,
and stands for ±(2t + 1)s.

Once the codewords are chosen, s is fitted to them by least squares, and then raised until the
bucket's largest value is at least half sent (a third, at 1 bit). Least squares alone would hardly
move the estimate of a lone large value, and mixing then rings for hundreds of rounds. So it is the
largest error that contracts: on a sparse bucket, the sum of squares may grow.

A channel may be opened with `edges`: coordinates that start a new bucket, such as each layer's
first. Pieces of one width then all have as many scales as the most divided needs; spares are 0.
"""

from collections.abc import Sequence

import numpy as np

from mpiqdcsg.interfaces import CHUNK, Array, Codec, Field, Format, Piece
from mpiqdcsg.jit import kernel

BUCKET = 256
FINE = 2048
"""Magnitudes are measured as integers below this, whose sums can be vectorised in any order."""
REACH = 0.8
"""The levels reach to at most this times b·Σx²/Σ|x|, a typical size that ignores zeros."""


class Bucket(Codec):
    name = "bucket"
    traits = frozenset({"contractive"})
    bits = range(1, 9)
    default_bits = 2

    def __init__(self, format: Format) -> None:
        super().__init__(format)
        starts = np.union1d(np.arange(0, format.dim, BUCKET), format.constants.get("edges", [0]))
        self.cuts: dict[int, Array] = {}
        """For the piece at each coordinate, where its buckets start, and its width."""
        self.most: dict[int, int] = {}
        for first in range(0, format.dim, CHUNK):
            width = min(CHUNK, format.dim - first)
            low, high = starts.searchsorted([first, first + width])
            self.cuts[first] = np.append(starts[low:high] - first, width)
            self.most[width] = max(self.most.get(width, 0), int(high - low))

    def fields(self, width: int, bits: int) -> Sequence[Field]:
        return [Field(self.most[width], 16), Field(width, bits)]

    def error(self, bits: int) -> float:
        return 0.5**bits

    def encode(self, values: Array, piece: Piece, k: int) -> None:
        _quantize(values, self.cuts[piece.first], piece.bits, *piece.codes)

    def decode(self, piece: Piece, k: int) -> None:
        _restore(piece.codes[0], piece.codes[1], self.cuts[piece.first], piece.bits, piece.values)


@kernel
def _quantize(X: Array, cuts: Array, bits: int, scales: Array, codes: Array) -> None:
    for i in range(len(X)):
        for bucket in range(len(cuts) - 1):
            x, out = X[i, cuts[bucket] : cuts[bucket + 1]], codes[i, cuts[bucket] :]
            word = np.float32(_fit(x, bits, out)).view(np.uint32)
            scales[i, bucket] = (word + 0x8000) >> 16
        for spare in range(len(cuts) - 1, scales.shape[1]):
            scales[i, spare] = 0


@kernel
def _fit(x: Array, bits: int, codes: Array) -> float:
    """Write one bucket's codewords, and return their scale."""
    # Magnitudes order as their bits do, and a maximum of integers can be vectorised.
    word = np.int32(0)
    for j in range(len(x)):
        word = max(word, np.float32(abs(x[j])).view(np.int32))
    top = np.int32(word).view(np.float32)
    if not np.isfinite(top):
        return np.inf
    fine = np.float32((FINE - 1) / max(float(top), 1e-34))
    total, squares = np.int32(1), np.int32(1)
    for j in range(len(x)):
        whole = np.int32(np.float32(abs(x[j])) * fine)
        total, squares = np.int32(total + whole), np.int32(squares + whole * whole)

    levels = 1 << (bits - 1)
    reach = min(FINE, REACH * bits * int(squares) / int(total))
    coarse = np.float32(levels / reach)
    last, sign = np.float32(levels - 1), np.int32(levels)
    along, length = np.int32(0), np.int32(0)
    for j in range(len(x)):
        size = np.float32(abs(x[j])) * fine
        level = np.int32(min(size * coarse, last))
        codes[j] = level | (sign if x[j] < 0 else np.int32(0))
        odd = np.int32(2 * level + 1)
        along = np.int32(along + odd * np.int32(size + np.float32(0.5)))
        length = np.int32(length + odd * odd)
    least = min(1 / 2, bits / 3) * float(top) / (2 * levels - 1)
    return max(float(along / length / fine), least)


@kernel
def _restore(scales: Array, codes: Array, cuts: Array, bits: int, out: Array) -> None:
    last = np.int32((1 << (bits - 1)) - 1)
    for i in range(len(out)):
        for bucket in range(len(cuts) - 1):
            x, code = out[i, cuts[bucket] : cuts[bucket + 1]], codes[i, cuts[bucket] :]
            scale = np.uint32(scales[i, bucket] << 16).view(np.float32)
            for j in range(len(x)):
                odd = np.float32(np.int32(2 * (code[j] & last) + 1))
                x[j] = odd * (-scale if np.int32(code[j]) > last else scale)
