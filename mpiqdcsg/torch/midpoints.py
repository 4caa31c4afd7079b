"""One estimate for both ends of a link, where `Difference` would keep one for each."""

from collections.abc import Sequence

import numpy as np

from mpiqdcsg.gossip.difference import Difference
from mpiqdcsg.interfaces import Array, Codec, Field, Neighbours, Piece
from mpiqdcsg.jit import kernel


class Midpoints(Codec):
    """The ends of a link send cᵢ = C(xᵢ − M) and cⱼ = C(xⱼ − M). Then M += (cᵢ + cⱼ)/2.

    A frame decodes to c alone, which serves for the disagreement: M cancels in qᵢ − qⱼ.
    It takes the place of the `Difference` on a channel with one agent and a stream for each link.
    """

    def __init__(self, replaced: Difference, neighbours: Neighbours) -> None:
        super().__init__(replaced.format)
        self.inner, self.gain = replaced.inner, replaced.gain
        self.width = replaced.width  # type: ignore[misc]
        self.links = np.empty(self.format.slots, np.int64)
        """For each slot, its row of M."""
        self.links[neighbours.mine] = self.links[neighbours.theirs] = range(len(neighbours.links))
        self.M = np.zeros((len(neighbours.links), self.format.dim), self.format.dtype)
        self.state = {**self.inner.state, "H": self.M}

    def fields(self, width: int, bits: int) -> Sequence[Field]:
        return self.inner.fields(width, bits)

    def encode(self, values: Array, piece: Piece, k: int) -> None:
        known = self.M[:, piece.first : piece.first + values.shape[1]]
        for row, link in enumerate(self.links[piece.slots]):
            np.subtract(values[row], known[link], out=piece.values[row])
        self.inner.encode(piece.values, piece, k)

    def decode(self, piece: Piece, k: int) -> None:
        self.inner.decode(piece, k)
        piece.values *= self.gain
        _meet(piece.values, self.links[piece.slots], piece.first, self.M)


@kernel
def _meet(changes: Array, links: Array, first: int, M: Array) -> None:
    for a in range(len(links)):
        for b in range(a):
            if links[a] == links[b]:
                middle, one, other = M[links[a], first:], changes[a], changes[b]
                for j in range(len(one)):
                    # Both ends must get the same bits, whichever frame comes first.
                    middle[j] += (one[j] + other[j]) * np.float32(0.5)
