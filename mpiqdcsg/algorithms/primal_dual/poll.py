"""The agents' mean of one positive number, for two bytes an agent, over the network's own links.

Means of subtrees go up a breadth-first tree, and the root's decision comes back down. Each depth
has its turn to speak. Where links come and go a turn lasts several rounds, and a byte that is
still lost leaves the last one standing.
"""

import math
from collections.abc import Sequence

import numpy as np

from mpiqdcsg.interfaces import Array, Codec, Field, Format, Piece, Setup, State
from mpiqdcsg.jit import kernel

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
        _look_up(piece.codes[0], LEVELS, piece.slots, self.estimate)


@kernel
def _look_up(codes: Array, levels: Array, slots: Array, out: Array) -> None:
    for i in range(len(slots)):
        out[slots[i], 0] = levels[codes[i, 0]]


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
        self.sizes, self.root = sizes[agents], np.flatnonzero(network.parents[agents] < 0).tolist()

        self.votes, self.levels = np.ones(len(agents)), np.ones(len(agents))
        """Each agent's own number, and the last result that it knows of."""
        self.state: State = {"votes": self.votes, "levels": self.levels}

    def vote(self, votes: Array) -> None:
        """Begin a poll. An agent abstains with NaN."""
        self.votes[:] = np.where(np.isnan(votes), self.levels, votes)

    def advance(self, elapsed: int, k: int) -> bool:
        """Play round `elapsed` of a poll, in round k. Returns whether levels may have changed."""
        turn = elapsed // self.turn
        speakers = self.depths == abs(self.height - turn)
        if turn < self.height:
            self.up.send(self._subtree_means()[:, None], k, speakers)
            self.up.receive()
            return False
        if elapsed == self.height * self.turn:
            # One check sees only a stretch of the path, so it may move the level only so far.
            means = self._subtree_means()
            for root in self.root:
                last = self.levels[root]
                low, high = max(last / 4, LEVELS[0]), min(last * 3, LEVELS[-1])
                self.levels[root] = min(max(means[root], low), high)
        self.down.send(self.levels[:, None], k, speakers)
        rows, slots = self.parents
        self.levels[rows] = self.down.receive()[slots, 0]
        return True

    def link_levels(self) -> Array:
        """For each link, the mean of the results that last crossed it. Both ends know those."""
        heard, links = self.down.codec.state["estimate"][:, 0], self.down.neighbours
        return (heard[links.mine] + heard[links.theirs]) / 2

    def _subtree_means(self) -> Array:
        means, heard = self.votes.copy(), self.up.codec.state["estimate"]
        _add_children(heard, *self.children, self.sizes, means)
        return means


@kernel
def _add_children(
    heard: Array, rows: Array, slots: Array, child_sizes: Array, sizes: Array, means: Array
) -> None:
    for child in range(len(rows)):
        means[rows[child]] += child_sizes[child] * heard[slots[child], 0]
    for i in range(len(means)):
        means[i] /= sizes[i]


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
