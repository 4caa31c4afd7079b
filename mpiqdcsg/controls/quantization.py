"""Gradients rounded at random, as if each had passed through a frame."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.controls.control import Build, Control, with_problem
from mpiqdcsg.interfaces import (
    Algorithm,
    Array,
    Codec,
    Format,
    Piece,
    Problem,
    Setup,
    WrappedProblem,
)


@dataclass
class QuantizedGradients(Control):
    """The algorithm sees Q(G), where E Q(g) = g and E‖Q(g) − g‖² ≤ ω‖g‖².

    `codec` is QSGD, which is handed in because controls do not import codecs. The scale is the
    2-norm, for which its ω is a proven bound.
    """

    codec: type[Codec]
    bits: int

    def apply(self, setup: Setup, build: Build) -> Algorithm:
        dim, agents = setup.problem.dim, setup.partition.agents
        key, rows = rng.key(setup.seed, "gradient quantizer"), len(agents)
        codec = self.codec(Format(dim, np.dtype(np.float64), rows, key, {"norm": "2"}))
        codes = [np.zeros((rows, count), np.uint32) for count, _ in codec.fields(dim, self.bits)]
        piece = Piece(np.arange(rows), agents, 0, self.bits, codes, np.empty((rows, dim)))
        return build(with_problem(setup, Quantized(setup.problem, codec, piece)))


class Quantized(WrappedProblem):
    sampled = True

    def __init__(self, inner: Problem, codec: Codec, piece: Piece) -> None:
        super().__init__(inner, self.quantized)
        self.codec, self.piece, self.omega = codec, piece, codec.error(piece.bits)

    def quantized(self, X: Array, k: int) -> Array:
        self.codec.encode(self.inner.gradient(X, k), self.piece, k)
        self.codec.decode(self.piece, k)
        return self.piece.values

    def smoothness(self, x: Array) -> Array:
        """Q(g) is up to 1 + ω times as large in mean square, so derived steps must shrink."""
        return self.inner.smoothness(x) * (1 + self.omega)

    def describe(self) -> dict[str, Any]:
        return self.inner.describe() | {"gradient_omega": self.omega}
