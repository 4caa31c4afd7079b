"""Adaptive delta modulation: frames correct a shared estimate, on a scale that follows the error.

Each coordinate has an estimate ŷ, at first 0, and a scale s. Both ends work them out from the
codewords alone, so no real number is sent and no range is needed.

Frame: a codeword of b bits for each coordinate. With r = y − ŷ and n = 2ᵇ⁻¹, that is a sign bit (1
for negative) and the level t = min(⌊n|r|/s⌋, n − 1). It moves ŷ by ±(t + ½)s/n.

ŷ is behind if t = n − 1 and the sign has not changed. Then s grows, and otherwise it shrinks,
unless t is high. It does either faster if the sign before was steady: that is, a repeat.
"""

import math
from collections.abc import Sequence

import numpy as np

from mpiqdcsg.interfaces import Array, Codec, Field, Format, Piece
from mpiqdcsg.jit import kernel

FIRST_SCALE = 2.0**-20
"""Unless the channel is opened with a `scale`."""
LEAST_SCALE = 1e-150
SEARCHING = 2.0
"""The factor on s until ŷ first catches up with y."""


class Zoom(Codec):
    name = "zoom"
    traits = frozenset({"tracking"})
    bits = range(1, 33)
    default_bits = 1

    def __init__(self, format: Format) -> None:
        super().__init__(format)
        shape = (format.slots, format.dim)
        self.least = max(LEAST_SCALE, float(np.finfo(format.dtype).smallest_normal) ** 0.75)
        self.estimate: Array = np.zeros(shape, format.dtype)
        first = max(format.constants.get("scale", FIRST_SCALE), self.least)
        self.scale = np.full(shape, first, format.dtype)
        self.run = np.zeros(shape, np.int8)
        """The last sign, times 2 if it was a repeat, or times 3 while searching."""
        self.state = {"estimate": self.estimate, "scale": self.scale, "run": self.run}

    def fields(self, width: int, bits: int) -> Sequence[Field]:
        return [Field(width, bits)]

    def error(self, bits: int) -> float:
        """A cautious figure, since ŷ lags whenever y speeds up, whatever b is."""
        return 0.5

    def encode(self, values: Array, piece: Piece, k: int) -> None:
        where = piece.slots, piece.first
        _quantize(values, self.estimate, self.scale, *where, piece.bits, piece.codes[0])

    def decode(self, piece: Piece, k: int) -> None:
        state, where = (self.estimate, self.scale, self.run), (piece.slots, piece.first)
        _follow(piece.codes[0], piece.bits, *state, *where, self.least)


@kernel
def _quantize(
    Y: Array, estimate: Array, scale: Array, slots: Array, first: int, bits: int, codes: Array
) -> None:
    n = 1 << (bits - 1)
    for i in range(len(slots)):
        y, known, s, out = Y[i], estimate[slots[i], first:], scale[slots[i], first:], codes[i]
        for j in range(len(out) if n == 1 else 0):
            out[j] = y[j] - known[j] < 0
        for j in range(len(out) if n > 1 else 0):
            r = y[j] - known[j]
            level = n * abs(r) / s[j]
            out[j] = np.uint32(level if level < n - 1 else n - 1) | (n if r < 0 else 0)


@kernel
def _follow(
    codes: Array, bits: int, estimate: Array, scale: Array, run: Array, slots: Array, first: int,
    least: float,
) -> None:  # fmt: skip
    n = 1 << (bits - 1)
    unit = 1.0 / n
    for i in range(len(slots)):
        code, slot = codes[i], slots[i]
        known, s, last = estimate[slot, first:], scale[slot, first:], run[slot, first:]
        for j in range(len(code)):
            negative, t = np.uint32(code[j] & n) != 0, np.int32(code[j] & (n - 1))
            step = (t + 0.5) * unit * s[j]
            known[j] += -step if negative else step
            agreed = np.int32(-last[j] if negative else last[j])
            behind, steady = (t == np.int32(n - 1)) & (agreed >= 0), abs(last[j]) > 1
            searching = behind & ((agreed == 0) | (agreed == 3))
            grow = SEARCHING if searching else 1.42 if steady else 1.14
            shrink = max(0.68 if steady else 0.86, math.sqrt(2.0 * t * unit) if n > 1 else 0.0)
            s[j] *= grow if behind else shrink
            length = np.int32(3 if searching else 2 if agreed > 0 else 1)
            last[j] = -length if negative else length
    # A quiet coordinate must be ready to move, because the others will soon push it.
    width = codes.shape[1]
    for i in range(0, len(slots), 2):  # two sums at once, since each addition waits for the last
        one, other = scale[slots[i], first:], scale[slots[min(i + 1, len(slots) - 1)], first:]
        total = other_total = 0.0
        for j in range(width):
            total += one[j]
            other_total += other[j]
        _raise(one[:width], max(total / (2 * width), least))
        _raise(other[:width], max(other_total / (2 * width), least))


@kernel
def _raise(scale: Array, floor: float) -> None:
    for j in range(len(scale)):
        scale[j] = np.maximum(scale[j], floor)  # `max` compiles to masked stores, which are slow
