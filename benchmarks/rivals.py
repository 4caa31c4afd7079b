"""LEAD and NIDS at their best, for `bits.py`: LEAD's own compressor, and a search for constants."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.interfaces import Array, Codec, Field, Piece
from mpiqdcsg.jit import kernel

Constants = dict[str, float]
Trial = Callable[[Constants, float], float]
"""The rounds that these constants need, or infinity if that is more than the second argument."""


class TwoBit(Codec):
    """LEAD's "2-bit" compressor: it rounds at random to a multiple of ‖r‖∞/2.

    Five values need 3 bits. The comparison charges 2, as its authors do: see `charged`.
    """

    name = "two-bit"
    traits = frozenset({"unbiased"})

    @staticmethod
    def charged(dim: int) -> int:
        """Bits a round."""
        return 8 * (4 + Field(dim, 2).length)

    def fields(self, width: int, bits: int) -> Sequence[Field]:
        return [Field(1, 32), Field(width, 3)]

    def encode(self, values: Array, piece: Piece, k: int) -> None:
        _round(values, self.format.key, piece.streams, k, *piece.codes)

    def decode(self, piece: Piece, k: int) -> None:
        steps, codes = piece.codes
        np.multiply(codes - 2.0, steps.view(np.float32), out=piece.values)


@kernel
def _round(R: Array, key: int, streams: Array, k: int, steps: Array, codes: Array) -> None:
    for i in range(len(R)):
        largest = 1e-30
        for j in range(R.shape[1]):
            largest = max(largest, abs(R[i, j]))
        step, stream = np.float32(largest / 2), rng.stream(key, streams[i], k)
        steps[i, 0] = np.float32(step).view(np.uint32)
        for j in range(R.shape[1]):
            codes[i, j] = min(max(R[i, j] / step + 2 + rng.uniform(stream, j), 0.0), 4.0)


def lead_grids(smoothness: float) -> list[list[Constants]]:
    """One for each α, since the best constants may lie in separate basins."""
    pairs = list(itertools.product(2.0 ** np.arange(5, -2, -1) / smoothness, (1.8, 1.4, 1.0)))
    return [
        [{"step": step, "gamma": gamma, "memory": memory} for step, gamma in pairs]
        for memory in (0.1, 0.3, 0.65)
    ]


def nids_grids(smoothness: float) -> list[list[Constants]]:
    return [[{"step": step / smoothness} for step in 2.0 ** np.arange(5, -3, -0.5)]]


def search(trial: Trial, grid: list[Constants], dim: int) -> Constants:
    """The best of the grid, improved by random steps that shrink from 30% to 2%.

    It takes 500 of them for three constants, or fewer where a trial is long.
    """
    best, fewest = grid[0], math.inf
    for patience in 2**11, 2**14, 2**17:
        for constants in grid:
            if (rounds := trial(constants, min(patience, fewest))) < fewest:
                best, fewest = constants, rounds
        if fewest < math.inf:
            break
    else:
        return best
    random = np.random.default_rng(0)
    steps = int(np.clip(1.5e7 / (fewest * dim), 60, 500)) * len(best) // 3
    for size in np.geomspace(0.3, 0.02, steps):
        near = {name: value * math.exp(size * random.normal()) for name, value in best.items()}
        if near.get("memory", 0) <= 1 and (rounds := trial(near, fewest)) <= fewest:
            best, fewest = near, rounds
    return best
