"""The network that every rank holds: plain arrays, and the weights of each round."""

from dataclasses import dataclass

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.interfaces import Array, Network, Weights
from mpiqdcsg.jit import kernel


@dataclass(frozen=True, eq=False)
class Matchings:
    """In each round, a random maximal set of edges of which no two share an agent."""

    key: int
    ends: Array
    """For each edge, its two agents."""
    links: Array
    """For each edge, its two links."""

    def of_round(self, k: int, offered: Weights) -> Weights:
        """The offered weights on the matched edges, and none on the others."""
        link, own = np.zeros(offered.link.size), np.ones(offered.own.size)
        queue = np.empty(len(self.ends), np.int64)
        _match(self.key, k, self.ends, self.links, offered.link, queue, link, own)
        return Weights(link, own)

    def shares(self, agents: int) -> Array:
        """How often each link is matched. That has no closed form, so rounds are sampled."""
        offered = Weights(np.ones(self.links.size), np.zeros(agents))
        rounds = min(4096, max(16, 2**24 // max(1, self.links.size)))
        counts = np.zeros(self.links.size)
        for k in range(rounds):
            counts += self.of_round(k, offered).link
        # An edge is matched at least when it comes before every edge that it touches.
        degrees = np.bincount(self.ends.ravel(), minlength=agents)
        least = np.empty(self.links.size)
        least[self.links] = 1 / (degrees[self.ends].sum(axis=1, keepdims=True) - 1)
        return np.maximum(counts / rounds, least)


@dataclass(frozen=True, eq=False)
class CyclicNetwork(Network):
    mean: Weights
    """The weights, averaged over rounds."""
    cycle: list[Weights]
    """The weights of successive rounds, before links are matched or dropped."""
    matchings: Matchings | None
    drop: float
    drop_key: int

    def weights(self, k: int) -> Weights:
        weights = self.cycle[k % len(self.cycle)]
        if self.matchings:
            weights = self.matchings.of_round(k, weights)
        if self.drop:
            weights = Weights(weights.link.copy(), weights.own.copy())
            _drop(self.drop_key, k, self.drop, self.sources, self.targets, *weights)
        return weights


@kernel
def _match(
    key: int, k: int, ends: Array, links: Array, offered: Array, queue: Array,
    link: Array, own: Array,
) -> None:  # fmt: skip
    """Shuffle the edges, and take each one whose agents are both still free."""
    stream = rng.stream(key, 0, k)
    for edge in range(queue.size):
        place = rng.below(stream, edge, edge + 1)
        queue[edge] = queue[place]
        queue[place] = edge
    for place in range(queue.size):
        edge = queue[place]
        i, j = ends[edge, 0], ends[edge, 1]
        if own[i] == 1.0 and own[j] == 1.0:
            weight = offered[links[edge, 0]]
            link[links[edge, 0]] = link[links[edge, 1]] = weight
            own[i] = own[j] = 1.0 - weight


@kernel
def _drop(
    key: int, k: int, chance: float, sources: Array, targets: Array, link: Array, own: Array
) -> None:
    """Fail edges at random. A sender keeps the weight that it could not send."""
    stream = rng.stream(key, 0, k)
    for index in range(link.size):
        j, i = sources[index], targets[index]
        edge = min(i, j) * own.size + max(i, j)
        lost = link[index] * (rng.uniform(stream, edge) < chance)
        link[index] -= lost
        own[j] += lost
