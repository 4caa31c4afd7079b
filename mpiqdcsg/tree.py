"""Sums up, and broadcasts down, the network's breadth-first spanning tree, in counted frames."""

import numpy as np

from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array, Channel, Setup
from mpiqdcsg.jit import kernel


class TreeReduce:
    """The agents at one depth send at a time, on channels of any codec, which may be the same one.

    A sender's frame goes to all its neighbours. `reduce` and `broadcast` cross the whole tree in
    one round, and need links that are always up. A `lossy` caller takes one depth at a time, on
    channels whose estimates stand in for a lost frame.
    """

    def __init__(self, setup: Setup, up: Channel, down: Channel, lossy: bool = False) -> None:
        network, agents, parents = setup.network, setup.partition.agents, setup.network.parents
        if not network.symmetric or (network.period != 1 and not lossy):
            raise InputError(
                "a sum over the spanning tree needs links that go both ways and will always be "
                "up. Use a fixed network with symmetric weights, and no --drop."
            )
        self.up, self.down = up, down
        self.depths, self.sizes = depths_and_sizes(parents)
        """For each of the N agents: its distance from the root, and the agents in its subtree."""
        self.height = int(self.depths.max())
        self.root = np.flatnonzero(parents[agents] < 0)
        """The root's row, in an array that is empty on the other ranks."""

        sources, targets = (
            ends[up.neighbours.links] for ends in (network.sources, network.targets)
        )
        rows = agents.searchsorted(targets)

        def by_depth(chosen: Array, slots: Array) -> list[Array]:
            """For each depth of a sender: rows of the receiver's row, the slot and the sender."""
            links = np.flatnonzero(chosen)
            links = links[np.argsort(self.depths[sources[links]], kind="stable")]
            cuts = self.depths[sources[links]].searchsorted(np.arange(1, self.height + 2))
            return np.split(np.column_stack([rows, slots, sources])[links], cuts)

        self._from_children = by_depth(parents[sources] == targets, up.neighbours.theirs)
        self._from_parents = by_depth(parents[targets] == sources, down.neighbours.theirs)
        self._ones = np.ones(len(parents))

    def reduce(self, X: Array, k: int) -> None:
        """Replace each row of X by the sum over its agent's subtree: at the root, over all."""
        for depth in range(self.height, 0, -1):
            self.add_children(X, self.send_up(X, k, depth), depth)

    def broadcast(self, X: Array, k: int) -> None:
        """Replace each row of X by what its parent's frame decodes to, and the root's by its own.

        The rows are then equal if the codec leaves a value that it has decoded as it is.
        """
        for depth in range(self.height):
            Q = self.send_down(X, k, depth, self.sizes > 1)
            if depth == 0:
                X[self.root] = Q[self.root]

    def send_up(self, X: Array, k: int, depth: int) -> Array:
        self.up.send(X, k, self.depths == depth)
        return self.up.receive()

    def add_children(self, X: Array, Q: Array, depth: int, weights: Array | None = None) -> None:
        """Add what came from the agents at this depth to their parents' rows, times its weight."""
        _add(Q, self._from_children[depth], self._ones if weights is None else weights, X)

    def send_down(self, X: Array, k: int, depth: int, senders: Array | bool = True) -> Array:
        """Those of `senders` at this depth send their rows, which replace their children's."""
        self.down.send(X, k, (self.depths == depth) & senders)
        Q, links = self.down.receive(), self._from_parents[depth]
        X[links[:, 0]] = Q[links[:, 1]]
        return Q


@kernel
def _add(Q: Array, links: Array, weights: Array, X: Array) -> None:
    """Links are in order of their senders, so no layout changes a sum."""
    for link in range(len(links)):
        x, q, weight = X[links[link, 0]], Q[links[link, 1]], weights[links[link, 2]]
        for j in range(len(x)):
            x[j] += weight * q[j]


def depths_and_sizes(parents: Array) -> tuple[Array, Array]:
    depths, above = (parents >= 0).astype(np.int64), parents.copy()
    while (climbing := above >= 0).any():  # each pass doubles the distance covered
        depths[climbing] += depths[above[climbing]]
        above[climbing] = above[above[climbing]]
    sizes = np.ones(len(parents))
    for agent in np.argsort(-depths)[:-1]:
        sizes[parents[agent]] += sizes[agent]
    return depths, sizes
