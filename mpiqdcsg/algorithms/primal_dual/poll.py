"""The agents' mean of one positive number, for two bytes an agent, over the network's own links.

Means of subtrees go up a breadth-first tree, and the root's decision comes back down. Each depth
has its turn to speak. Where links come and go a turn lasts several rounds, and a byte that is
still lost leaves the last one standing.
"""

import math
from collections.abc import Sequence

import numpy as np

from mpiqdcsg.interfaces import Array, Codec, Field, Format, Piece, Setup

_OCTAVE = [1.0, math.sqrt(math.sqrt(2)), math.sqrt(2), math.sqrt(math.sqrt(8))]
LEVELS = np.array([math.ldexp(_OCTAVE[code % 4], code // 4 - 32) for code in range(256)])
_EDGES = np.sqrt(LEVELS[:-1] * LEVELS[1:])


class Level(Codec):
    """Frame: one byte c, which stands for 2^(c/4 − 32). Until the first, a stream stands at 1."""

    traits = frozenset({"tracking"})

    def __init__(self, format: Format) -> None:
        super().__init__(format)
        self.estimate: Array = np.ones((format.slots, 1))
        self.state = {"estimate": self.estimate}

    def fields(self, width: int, bits: int) -> Sequence[Field]:
        return [Field(1, 8)]

    def encode(self, values: Array, piece: Piece, k: int) -> None:
        piece.codes[0][...] = _EDGES.searchsorted(values)

    def decode(self, piece: Piece, k: int) -> None:
        self.estimate[piece.slots] = LEVELS[piece.codes[0]]


class Poll:
    def __init__(self, setup: Setup) -> None:
        network, agents = setup.network, setup.block.agents
        self.up, self.down = (setup.open(name, dim=1, codec=Level) for name in ("up", "down"))
        self.depths, sizes = _measure(network.parents)
        self.height = int(self.depths.max())
        self.turn = network.period or math.ceil(3 / network.uptime)
        self.rounds = (2 * self.height + 1) * self.turn
        """How long a poll takes."""

        links = self.up.neighbours
        sources, targets = network.sources[links.links], network.targets[links.links]
        rows = agents.searchsorted(targets)
        from_child = network.parents[sources] == targets
        from_parent = network.parents[targets] == sources
        self.children = rows[from_child], links.theirs[from_child], sizes[sources[from_child]]
        self.parents = rows[from_parent], links.theirs[from_parent]
        self.sizes = sizes[agents]

        self.votes, self.levels = np.ones((2, len(agents)))
        """Each agent's own number, and the last result that it knows of."""

    def advance(self, elapsed: int, k: int) -> None:
        """Play round `elapsed` of a poll, in round k."""
        turn, into_turn = divmod(elapsed, self.turn)
        depth = abs(self.height - turn)
        if turn < self.height:
            self.up.send(self._subtree_means()[:, None], k, self.depths == depth)
            self.up.receive()
            return
        if turn == self.height and into_turn == 0:
            decided = np.clip(self._subtree_means(), self.levels / 4, self.levels * 3)
            np.copyto(
                self.levels, decided.clip(*LEVELS[[0, -1]]), where=self.sizes == len(self.depths)
            )
        self.down.send(self.levels[:, None], k, self.depths == depth)
        rows, slots = self.parents
        self.levels[rows] = self.down.receive()[slots, 0]

    def link_levels(self) -> Array:
        """For each link, the mean of the results that last crossed it. Both ends know those."""
        heard, links = self.down.codec.state["estimate"][:, 0], self.down.neighbours
        return (heard[links.mine] + heard[links.theirs]) / 2

    def _subtree_means(self) -> Array:
        rows, slots, sizes = self.children
        heard = self.up.codec.state["estimate"][slots, 0]
        return (self.votes + np.bincount(rows, sizes * heard, len(self.votes))) / self.sizes


def _measure(parents: Array) -> tuple[Array, Array]:
    """Each agent's depth, and the size of its subtree."""
    depths, above = (parents >= 0).astype(np.int64), parents.copy()
    while (climbing := above >= 0).any():  # each pass doubles the distance covered
        depths[climbing] += depths[above[climbing]]
        above[climbing] = above[above[climbing]]
    sizes = np.ones(len(parents), np.int64)
    for agent in np.argsort(-depths)[:-1]:
        sizes[parents[agent]] += sizes[agent]
    return depths, sizes
