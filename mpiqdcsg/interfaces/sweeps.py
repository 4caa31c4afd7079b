"""Frames that cross only the links of a spanning tree, and whose layout may change each round."""

from collections.abc import Callable, Sequence
from typing import Protocol

from mpiqdcsg.interfaces.arrays import Array
from mpiqdcsg.interfaces.codec import Field

type Codes = Sequence[Array]
"""For each field, uint32 codewords with a row for each frame."""


class Sweeps(Protocol):
    """Every rank makes the same calls, with the same fields."""

    root: int
    parents: Array
    """Each of the N agents' next hop towards the root; −1 at the root."""

    @property
    def height(self) -> int:
        """The most hops to the root."""

    def up(
        self,
        k: int,
        fields: Sequence[Field],
        encode: Callable[[Array, Codes], None],
        decode: Callable[[Array, Codes], None],
    ) -> None:
        """Each agent but the root sends its parent a frame, once it has heard all its children.

        A depth at a time, `encode(agents, codes)` fills them. `decode(agents, codes)` reads each,
        once on each rank that holds an end of its link.
        """

    def down(self, k: int, fields: Sequence[Field], encode: Callable[[Codes], None]) -> Codes:
        """The root fills a frame, which every agent passes on. Returns it on all ranks."""
