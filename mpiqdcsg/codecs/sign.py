"""The scaled sign (Karimireddy et al., ICML 2019): C(x) = mean|x| · sign(x).

Frame, for each piece of 16,384 coordinates: its mean |x| as a float32, then one bit a coordinate,
1 for negative.
"""

from collections.abc import Sequence

import numpy as np

from mpiqdcsg.interfaces import Array, Codec, Field, Piece
from mpiqdcsg.jit import kernel


class ScaledSign(Codec):
    name = "sign"
    traits = frozenset({"contractive"})

    def fields(self, width: int, bits: int) -> Sequence[Field]:
        return [Field(1, 32), Field(width, 1)]

    def error(self, bits: int) -> float:
        return min(1 - 1 / self.format.dim, 0.75)  # a normal vector's is 1 − 2/π

    def encode(self, values: Array, piece: Piece, k: int) -> None:
        _signs(values, piece.codes[0], piece.codes[1])

    def decode(self, piece: Piece, k: int) -> None:
        _restore(piece.codes[0], piece.codes[1], piece.values)


@kernel
def _signs(X: Array, scales: Array, signs: Array) -> None:
    for i in range(len(X)):
        total = 0.0
        for j in range(X.shape[1]):
            total += abs(X[i, j])
            signs[i, j] = X[i, j] < 0
        scales[i, 0] = np.float32(total / X.shape[1]).view(np.uint32)


@kernel
def _restore(scales: Array, signs: Array, out: Array) -> None:
    for i in range(len(out)):
        scale = np.uint32(scales[i, 0]).view(np.float32)
        for j in range(out.shape[1]):
            out[i, j] = -scale if signs[i, j] else scale
