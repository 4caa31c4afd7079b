"""Frames that cross only the links of a spanning tree, and whose layout may change each round."""

from collections.abc import Callable, Sequence
from typing import Protocol

from mpiqdcsg.interfaces.arrays import Array
from mpiqdcsg.interfaces.codec import Codec, Field

Codes = Sequence[Array]
"""One frame: for each field, an array with one row of uint32 codewords."""


class Sweeps(Protocol):
    """Every rank makes the same calls, with the same fields."""

    root: int
    parents: Array
    """Each of the N agents' next hop towards the root; −1 at the root."""
    height: int
    """The most hops to the root."""
    codec: Codec
    """The user's, for the problem's vectors."""

    def bits(self, k: int) -> int:
        """The user's b in round k."""

    def up(
        self,
        k: int,
        fields: Sequence[Field],
        encode: Callable[[int, Codes], None],
        decode: Callable[[int, Codes], None],
    ) -> None:
        """Each agent but the root sends its parent a frame, once it has heard all its children.

        `encode(agent, codes)` fills it. `decode(agent, codes)` reads it, once on each rank that
        holds an end of the link.
        """

    def down(self, k: int, fields: Sequence[Field], encode: Callable[[Codes], None]) -> Codes:
        """The root fills a frame, which every agent passes on. Returns it on all ranks."""
