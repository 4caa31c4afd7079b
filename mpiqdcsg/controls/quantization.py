"""Gradients rounded at random, as if each had passed through a frame."""

from dataclasses import dataclass

import numpy as np

from mpiqdcsg import rng, wire
from mpiqdcsg.controls.control import Build, Control, seeing
from mpiqdcsg.interfaces import Algorithm, Array, Codec, Format, Piece, Setup


@dataclass
class QuantizedGradients(Control):
    """The algorithm sees Q(G), where E Q(g) = g and E‖Q(g) − g‖² ≤ ω‖g‖².

    `codec` is QSGD, which is handed in because rooms do not import one another. The scale is the
    2-norm, for which its ω is a proven bound.
    """

    codec: type[Codec]
    bits: int

    def apply(self, setup: Setup, build: Build) -> Algorithm:
        problem, agents, bits = setup.problem, setup.block.agents, self.bits
        key, rows = rng.key(setup.seed, "gradient quantizer"), len(agents)
        codec = self.codec(Format(problem.dim, np.dtype(np.float64), rows, key, {"norm": "2"}))
        codes = [wire.codewords(rows, field.codewords) for field in codec.fields(problem.dim, bits)]
        piece = Piece(np.arange(rows), agents, 0, bits, codes, np.empty((rows, problem.dim)))

        def gradient(X: Array, k: int) -> Array:
            codec.encode(problem.gradient(X, k), piece, k)
            codec.decode(piece, k)
            return piece.values

        omega = codec.error(bits)
        changes = {
            "sampled": True,
            # Q(g) is up to 1 + ω times as large in mean square, so derived steps must shrink.
            "smoothness": lambda: problem.smoothness() * (1 + omega),
            "describe": lambda: problem.describe() | {"gradient_omega": omega},
        }
        return build(seeing(setup, gradient, **changes))
