"""QSGD (Alistarh et al., NeurIPS 2017), in buckets of 512 and without entropy coding.

Frame, for each piece of 16,384 coordinates: a float32 norm for each bucket, rounded up; then a
codeword of b bits for each coordinate. That is a sign bit (1 for negative) and a level t from 0 to
s = 2ᵇ⁻¹ − 1, and stands for ±t·norm/s.
"""

import math
from collections.abc import Sequence

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.interfaces import Array, Codec, Field, Piece
from mpiqdcsg.jit import kernel
from mpiqdcsg.options import Option, one_of

BUCKET = 512


class Qsgd(Codec):
    name = "qsgd"
    traits = frozenset({"unbiased"})
    bits = range(2, 33)
    default_bits = 4
    constants = {
        "norm": Option(
            "the norm by which each 512 numbers are scaled", one_of("max", "2"), "max|2", "max"
        )
    }

    def fields(self, width: int, bits: int) -> Sequence[Field]:
        return [Field(-(-width // BUCKET), 32), Field(width, bits)]

    def error(self, bits: int) -> float:
        size, levels = min(self.format.dim, BUCKET), 2 ** (bits - 1) - 1
        bound = min(size / (4 * levels**2), math.sqrt(size) / levels)
        if self.format.constants["norm"] == "max":  # the largest of n normals is about √(2 ln n)
            return min(bound, (1 + math.log(size)) / (2 * levels**2))
        return bound

    def encode(self, values: Array, piece: Piece, k: int) -> None:
        norms, codes = piece.codes
        _measure(values, self.format.constants["norm"] == "max", norms)
        _quantize(values, norms, piece.bits, self.format.key, piece.streams, k, piece.first, codes)

    def decode(self, piece: Piece, k: int) -> None:
        _restore(piece.codes[0], piece.codes[1], piece.bits, piece.values)


@kernel
def _measure(X: Array, largest: bool, norms: Array) -> None:
    for i in range(len(X)):
        for bucket in range(norms.shape[1]):
            x = X[i, bucket * BUCKET : (bucket + 1) * BUCKET]
            if largest:
                # Magnitudes order as their bits do, and a maximum of integers can be vectorised.
                top = np.int64(0)
                for j in range(len(x)):
                    top = max(top, np.float64(abs(x[j])).view(np.int64))
                norm = np.int64(top).view(np.float64)
            else:
                norm = np.float64(0)
                for j in range(len(x)):
                    norm += np.float64(x[j]) ** 2
                norm = np.sqrt(norm)
            short = np.float32(norm)
            norms[i, bucket] = np.float32(short).view(np.uint32) + (short < norm)


@kernel
def _quantize(
    X: Array, norms: Array, bits: int, key: int, streams: Array, k: int, first: int, codes: Array
) -> None:
    sign = 1 << (bits - 1)
    levels = sign - 1.0
    for i in range(len(X)):
        stream = rng.skip(rng.stream(key, streams[i], k), first)
        for bucket in range(norms.shape[1]):
            at = bucket * BUCKET
            x, out = X[i, at : at + BUCKET], codes[i, at:]
            norm = np.uint32(norms[i, bucket]).view(np.float32)
            per_unit = levels / norm if norm > 0 else 0.0
            for j in range(len(x)):
                level = abs(x[j]) * per_unit + rng.uniform(stream, 0)
                stream = rng.skip(stream, 1)
                out[j] = np.uint32(level if level < levels else levels) | (sign if x[j] < 0 else 0)


@kernel
def _restore(norms: Array, codes: Array, bits: int, out: Array) -> None:
    levels = (1 << (bits - 1)) - 1
    for i in range(len(out)):
        for bucket in range(norms.shape[1]):
            at = bucket * BUCKET
            x, code = out[i, at : at + BUCKET], codes[i, at:]
            unit = np.uint32(norms[i, bucket]).view(np.float32) / np.float64(levels)
            for j in range(len(x)):
                x[j] = np.uint32(code[j] & levels) * (-unit if code[j] > levels else unit)
