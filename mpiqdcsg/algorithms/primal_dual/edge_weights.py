"""The method's own weights: wᵢⱼ on each link, and a mass mᵢ at each agent.

A link's weight is its share of the shortest paths, so that bottlenecks pull hardest.
"""

import math
from dataclasses import dataclass

import numpy as np

from mpiqdcsg.interfaces import Array, Neighbours, Network
from mpiqdcsg.jit import kernel

MOST_VISITS = 2**24
"""On a large network, paths start from as many agents as keep the links visited below this."""


@dataclass(frozen=True)
class Geometry:
    """Constants of the network, which every rank works out alike."""

    w: Array
    """For each link, scaled so that the mean mass is 1."""
    busiest: Array
    """For each agent, the largest part of its Σⱼ wᵢⱼ that is ever up at once."""
    theta: float
    """1, or less where D's kicks are uneven or late, and so must be gentler."""
    chi: float
    """The graph's condition number: waves cross it in about √χ rounds."""
    slowing: float = 1.0
    """What every pull is divided by. One towards a late estimate would overshoot."""

    @classmethod
    def of(cls, network: Network) -> Geometry:
        agents, targets = len(network.names), network.targets
        if agents == 1:
            return cls(np.zeros(0), np.ones(1), 1.0, 1.0)
        w = _betweenness(network)
        w += w.mean() / 10
        rounds = network.period or 64
        peak, total = np.zeros(agents), np.zeros(agents)
        for k in range(rounds):
            up = network.weights(k * math.ceil(network.burst)).link != 0
            load = np.bincount(targets, w * up, agents)
            peak, total = np.maximum(peak, load), total + load
        whole = np.bincount(targets, w)
        peak = np.where(peak > 0, peak, whole)
        usage = max(total.sum(), peak.min()) / (rounds * peak.sum())
        theta = usage * max(network.uptime, 1 / 3) / (1 + 1.5 * network.delay)
        chi = 2 * len(targets) / (agents * network.constants["connectivity"] * usage * theta)
        slowing = 1 + 0.15 * network.delay
        return cls(w / peak.mean(), peak / whole, theta, chi * slowing, slowing)


class EdgeWeights:
    """w for the links into this rank's agents, and m for those agents."""

    def __init__(self, geometry: Geometry, agents: Array, links: Neighbours) -> None:
        self.geometry, self.starts = geometry, links.starts
        self.plain, self.busiest = geometry.w[links.links], geometry.busiest[agents]
        self.w, self.m = self.plain.copy(), np.ones(len(agents))
        self.rescale(np.ones(len(self.w)), self.m)

    def rescale(self, levels: Array, alone: Array) -> None:
        """Scale each link by a level on which its ends agree. The masses follow, so 2 is as good
        as halving η. `alone` is the level of an agent with no links."""
        _rescale(self.plain, levels, alone, self.starts, self.busiest, self.w, self.m)


@kernel
def _rescale(
    plain: Array, levels: Array, alone: Array, starts: Array, busiest: Array, w: Array, m: Array
) -> None:
    for i in range(len(m)):
        total = 0.0
        for link in range(starts[i], starts[i + 1]):
            w[link] = plain[link] * levels[link]
            total += w[link]
        m[i] = busiest[i] * total if total else alone[i]


def _betweenness(network: Network) -> Array:
    """For each link, how many shortest paths use it in either direction."""
    agents, sources, targets = len(network.names), network.sources, network.targets
    count = min(agents, max(4, MOST_VISITS // len(sources)))
    roots = np.arange(count) * agents // count
    starts = np.searchsorted(targets, np.arange(agents + 1))
    traffic, (depth, queue) = np.zeros(len(sources)), np.zeros((2, agents), np.int64)
    _count_paths(starts, sources, roots, depth, queue, np.zeros(agents), np.zeros(agents), traffic)
    return traffic + traffic[np.argsort(sources, kind="stable")]


@kernel
def _count_paths(
    starts: Array, others: Array, roots: Array, depth: Array, queue: Array, paths: Array,
    beyond: Array, traffic: Array,
) -> None:  # fmt: skip
    """Brandes's algorithm (Journal of Mathematical Sociology, 2001)."""
    for n in range(len(roots)):
        for i in range(len(depth)):
            depth[i], paths[i], beyond[i] = -1, 0.0, 0.0
        depth[roots[n]], paths[roots[n]], queue[0], found = 0, 1.0, roots[n], 1
        for place in range(len(queue)):
            i = queue[place]
            for link in range(starts[i], starts[i + 1]):
                j = others[link]
                if depth[j] < 0:
                    depth[j], queue[found], found = depth[i] + 1, j, found + 1
                if depth[j] > depth[i]:
                    paths[j] = min(paths[j] + paths[i], 1e300)
        for place in range(len(queue) - 1, 0, -1):
            i = queue[place]
            for link in range(starts[i], starts[i + 1]):
                j = others[link]
                if depth[j] < depth[i]:
                    flow = paths[j] / paths[i] * (1 + beyond[i])
                    traffic[link] += flow
                    beyond[j] += flow
