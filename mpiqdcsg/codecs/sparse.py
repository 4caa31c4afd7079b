"""Sparsifiers, which send K = ⌈keep·d⌉ of the d coordinates.

top-k frame: K big-endian float32 values, then their K positions, ascending, of ⌈log₂ d⌉ bits each
(at least 1). Of equal magnitudes, the earlier positions are kept.

random-k frame: K float32 values, which stand for d/K times themselves. Both ends draw the positions
from the seed, so those cost no bits.
"""

import math
from collections.abc import Sequence

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.interfaces import Array, Codec, Field, Format, Piece
from mpiqdcsg.jit import kernel
from mpiqdcsg.options import Option, share


class Sparsifier(Codec):
    constants = {"keep": Option("the share of the coordinates that is sent", share, "SHARE", 0.25)}
    width = None

    def __init__(self, format: Format) -> None:
        super().__init__(format)
        self.kept = max(1, math.ceil(round(format.constants["keep"] * format.dim, 6)))


class TopK(Sparsifier):
    name = "top-k"
    traits = frozenset({"contractive"})

    def fields(self, width: int, bits: int) -> Sequence[Field]:
        return [Field(self.kept, 32), Field(self.kept, max(1, (width - 1).bit_length()))]

    def error(self, bits: int) -> float:
        return 1 - self.kept / self.format.dim

    def encode(self, values: Array, piece: Piece, k: int) -> None:
        magnitudes = np.abs(values)
        magnitudes.partition(-self.kept)
        numbers, positions = piece.codes
        _take_largest(values, magnitudes, numbers.view(np.float32), positions)

    def decode(self, piece: Piece, k: int) -> None:
        _scatter(piece.codes[0].view(np.float32), piece.codes[1], 1.0, piece.values)


class RandomK(Sparsifier):
    name = "random-k"
    traits = frozenset({"unbiased"})

    def __init__(self, format: Format) -> None:
        super().__init__(format)
        self.positions = np.zeros((format.slots, self.kept), np.uint32)

    def fields(self, width: int, bits: int) -> Sequence[Field]:
        return [Field(self.kept, 32)]

    def error(self, bits: int) -> float:
        return self.format.dim / self.kept - 1

    def encode(self, values: Array, piece: Piece, k: int) -> None:
        _draw(self.format.key, piece.streams, k, self.format.dim, self.positions)
        _take(values, self.positions, piece.codes[0].view(np.float32))

    def decode(self, piece: Piece, k: int) -> None:
        _draw(self.format.key, piece.streams, k, self.format.dim, self.positions)
        scale = self.format.dim / self.kept
        _scatter(piece.codes[0].view(np.float32), self.positions, scale, piece.values)


@kernel
def _take_largest(X: Array, partitioned: Array, numbers: Array, positions: Array) -> None:
    kept = numbers.shape[1]
    for i in range(len(X)):
        top = partitioned[i, X.shape[1] - kept :]
        ties = 0
        for n in range(kept):
            ties += top[n] == top[0]
        n = 0
        for j in range(X.shape[1]):
            tied = abs(X[i, j]) == top[0]
            # Writing first and counting afterwards spares a branch that cannot be predicted.
            numbers[i, n], positions[i, n] = X[i, j], j
            n += (not abs(X[i, j]) <= top[0]) | (tied & (ties > 0))
            ties -= tied
            if n == kept:
                break


@kernel
def _draw(key: int, streams: Array, k: int, dim: int, positions: Array) -> None:
    """One position from each of K equal runs of a randomly rotated vector: each has chance K/d."""
    kept = positions.shape[1]
    for i in range(len(streams)):
        stream = rng.stream(key, streams[i], k)
        turn = rng.below(stream, kept, dim)
        low, spare = 0, 0
        for n in range(kept):
            spare += dim % kept
            run = dim // kept + (spare >= kept)
            spare -= kept if spare >= kept else 0
            position = turn + low + rng.below(stream, n, run)
            positions[i, n] = position - dim if position >= dim else position
            low += run


@kernel
def _take(X: Array, positions: Array, numbers: Array) -> None:
    for i in range(len(X)):
        for n in range(numbers.shape[1]):
            numbers[i, n] = X[i, positions[i, n]]


@kernel
def _scatter(numbers: Array, positions: Array, scale: float, out: Array) -> None:
    for i in range(len(out)):
        for j in range(out.shape[1]):
            out[i, j] = 0
        for n in range(numbers.shape[1]):
            if positions[i, n] < out.shape[1]:
                out[i, positions[i, n]] = scale * numbers[i, n]
