"""The paper's random quantizer, equations (2)-(5).

Frame: d codewords of b bits. Codeword m stands for ℓ + mΔ, where Δ = (u − ℓ)/(2ᵇ − 1).
"""

from collections.abc import Sequence

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array, Codec, Field, Format, Piece
from mpiqdcsg.jit import kernel
from mpiqdcsg.options import Option, interval


class RandomQuantizer(Codec):
    name = "random"
    traits = frozenset({"grid"})
    bits = range(1, 33)
    default_bits = 16
    constants = {
        "range": Option(
            "the quantizer's interval (default: wide enough for the start and the optimum)",
            interval,
            ("LO", "HI"),
        )
    }

    def __init__(self, format: Format) -> None:
        super().__init__(format)
        if format.constants["range"] is None:
            raise InputError("the random codec needs a range that holds the values: give --range")
        self.low, self.high = map(float, format.constants["range"])
        self.key = format.key
        self.clipping: Array = np.zeros((format.slots, 3))
        self.state["clipping"] = self.clipping

    def fields(self, width: int, bits: int) -> Sequence[Field]:
        return [Field(width, bits)]

    def encode(self, values: Array, piece: Piece, k: int) -> None:
        _quantize(
            values, self.low, self.high, piece.bits, self.key, piece.streams, k, piece.first,
            piece.codes[0], piece.slots, self.clipping,
        )  # fmt: skip

    def decode(self, piece: Piece, k: int) -> None:
        _restore(piece.codes[0], *self.grid(piece.bits), piece.values)

    def grid(self, bits: int) -> tuple[float, float]:
        return self.low, (self.high - self.low) / (2**bits - 1)


@kernel
def _quantize(
    X: Array, low: float, high: float, bits: int, key: int, streams: Array, k: int, first: int,
    codes: Array, slots: Array, clipping: Array,
) -> None:  # fmt: skip
    bins = float((1 << bits) - 1)
    per_unit = bins / (high - low)
    for i in range(len(X)):
        stream, x, out = rng.skip(rng.stream(key, streams[i], k), first), X[i], codes[i]
        clipped = 0
        for j in range(len(x)):
            clipped += (x[j] < low) | (x[j] > high)
            # Adding a uniform number and rounding down goes up with probability p: equation (2).
            position = (x[j] - low) * per_unit + rng.uniform(stream, 0)
            stream = rng.skip(stream, 1)
            position = position if position > 0.0 else 0.0  # and so for a NaN
            out[j] = np.uint32(position if position < bins else bins)
        if clipped:
            _count(clipping[slots[i]], clipped, k)


@kernel
def _count(tally: Array, clipped: int, k: int) -> None:
    """See `Codec.clipping`. The third number keeps a frame of many pieces from counting twice."""
    tally[0] += clipped
    if tally[2] != k + 1:
        tally[1] += (k + 1.0) ** 4
        tally[2] = k + 1


@kernel
def _restore(codes: Array, low: float, delta: float, out: Array) -> None:
    flat, values = codes.flat, out.flat
    for j in range(codes.size):
        values[j] = low + flat[j] * delta
