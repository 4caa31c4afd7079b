"""Periodic global averaging, in counted frames over the network's own links."""

from dataclasses import dataclass

import numpy as np

from mpiqdcsg.controls.control import Build, Control, Step, around
from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Algorithm, Array, Setup
from mpiqdcsg.jit import kernel


@dataclass
class GlobalAveraging(Control):
    """After every `period` rounds, each agent takes the mean of all, in floats of `codec`."""

    period: int
    codec: str
    needs = "nudges"
    title = "--average-every"

    def apply(self, setup: Setup, build: Build) -> Algorithm:
        if setup.network.period != 1 or not setup.network.symmetric:
            raise InputError(
                "--average-every sends along a tree, whose links must go both ways and always be "
                "up. Use a fixed network with symmetric weights, and no --drop."
            )
        algorithm, tree = build(setup), Tree(setup, self.codec)

        def play(step: Step, k: int) -> None:
            step(k)
            if (k + 1) % self.period == 0:
                tree.average(algorithm.X, k)

        return around(algorithm, play)


class Tree:
    """Sums of subtrees go up the breadth-first tree, and the mean comes down, a depth at a time.

    So an agent sends at most two frames, which all its neighbours hear.
    """

    def __init__(self, setup: Setup, codec: str) -> None:
        network, agents = setup.network, setup.block.agents
        parents = network.parents
        self.channel = setup.open("average", codec=codec)
        self.depths = _depths(parents)
        self.height = int(self.depths.max())
        self.has_children = np.isin(np.arange(len(parents)), parents)
        self.root = np.flatnonzero(parents[agents] < 0)

        links = self.channel.neighbours
        sources, targets = network.sources[links.links], network.targets[links.links]
        ends = np.column_stack([agents.searchsorted(targets), links.theirs, self.depths[sources]])
        self.from_children = ends[parents[sources] == targets]
        self.from_parents = ends[parents[targets] == sources]
        """For each link: the receiver's row, the sender's slot, and the sender's depth."""

    def average(self, X: Array, k: int) -> None:
        channel, height = self.channel, self.height
        for depth in range(height, 0, -1):
            channel.send(X, k, self.depths == depth)
            _take(channel.receive(), self.from_children, depth, True, X)
        X[self.root] /= len(self.depths)
        for depth in range(height):
            channel.send(X, k, (self.depths == depth) & self.has_children)
            heard = channel.receive()
            _take(heard, self.from_parents, depth, False, X)
            if depth == 0:  # the root too must hold the mean as the frame has rounded it
                X[self.root] = heard[self.root]


def _depths(parents: Array) -> Array:
    """How many links lie between each agent and the root."""
    found, level = np.zeros(len(parents), np.int64), parents >= 0
    while level.any():
        found += level
        level &= level[parents]
    return found


@kernel
def _take(heard: Array, links: Array, depth: int, adding: bool, X: Array) -> None:
    """Links are in order of their senders, so no layout changes a sum."""
    for link in range(len(links)):
        if links[link, 2] == depth:
            x, frame = X[links[link, 0]], heard[links[link, 1]]
            for j in range(len(x)):
                x[j] = x[j] + frame[j] if adding else frame[j]
