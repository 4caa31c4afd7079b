"""Breadth-first search, and what it finds: a graph's connected components and its centre."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mpiqdcsg.errors import InputError, counted, unknown
from mpiqdcsg.interfaces import Array
from mpiqdcsg.jit import kernel
from mpiqdcsg.network.graph import Graph, ends, flipped, links


class Neighbours(NamedTuple):
    """Agent i hears from `others[starts[i] : starts[i + 1]]`."""

    starts: Array
    others: Array

    @classmethod
    def of(cls, n: int, sources: Array, targets: Array) -> Neighbours:
        """From links that are sorted by target."""
        return cls(targets.searchsorted(np.arange(n + 1)), sources)

    @property
    def size(self) -> int:
        return len(self.starts) - 1


class Search(NamedTuple):
    order: Array
    """The agents that can be reached, nearest first."""
    parents: Array
    depths: Array
    """Both are −1 for an agent that cannot, and so is the root's parent."""


def search(near: Neighbours, root: int) -> Search:
    order, parents, depths = np.full((3, near.size), -1)
    return Search(order[: _search(*near, int(root), order, parents, depths)], parents, depths)


@kernel
def _search(
    starts: Array, others: Array, root: int, order: Array, parents: Array, depths: Array
) -> int:
    order[0], depths[root] = root, 0
    done, found = 0, 1
    while done < found < len(order):
        agent = order[done]
        done += 1
        for link in range(starts[agent], starts[agent + 1]):
            other = others[link]
            if depths[other] < 0:
                order[found] = other
                parents[other], depths[other] = agent, depths[agent] + 1
                found += 1
    return found


def is_connected(n: int, codes: Array) -> bool:
    """Whether every agent can reach every other along the links."""
    back = np.sort(flipped(n, codes))
    ways = [codes] if np.array_equal(codes, back) else [codes, back]
    return all(len(search(Neighbours.of(n, *ends(n, way)), 0).order) == n for way in ways)


def tree(near: Neighbours) -> Array:
    """Each agent's parent in a breadth-first tree from the centre.

    Distances from far agents bound every agent's eccentricity from below. The agent with the least
    bound is tried, until one meets its bound. Where all agents are alike that would take N/2
    tries, so a large graph gets the best of a few.
    """
    best, bounds = np.zeros((2, near.size), np.int64)
    height = near.size
    for _ in range(max(4, min(near.size, 20_000 // near.size))):
        if bounds[root := int(bounds.argmin())] >= height:
            break
        _, parents, down = search(near, root)
        if down.max() < height:
            best, height = parents.copy(), int(down.max())
        bounds = np.maximum.reduce([bounds, down, search(near, int(down.argmax())).depths])
    return best


def survivors(graph: Graph, without: Iterable[str]) -> Graph:
    """The graph without these agents, which must leave it connected."""
    lost = [*map(str, without)]
    for name in set(lost) - set(graph.names):
        raise unknown("agent in --without", name, graph.names)
    if not (kept := np.flatnonzero(~np.isin(graph.names, lost))).size:
        raise InputError("--without leaves no agent.")
    left = replace(_among(graph, kept), origin=f"{graph.origin} without {', '.join(lost)}")
    return connected(left, False, "Add those that are cut off to --without.")


def connected(
    graph: Graph, take_largest: bool, advice: str = "Join them, or give --largest-component."
) -> Graph:
    """The graph if it is connected. Otherwise its largest component, or an error naming them."""
    n, codes = graph.size, graph.union()
    if is_connected(n, codes):
        return graph
    from scipy.sparse import coo_array, csgraph

    matrix = coo_array((np.ones(codes.size), ends(n, codes)), shape=(n, n))
    count, labels = csgraph.connected_components(matrix, connection="strong")
    _, firsts, sizes = np.unique(labels, return_index=True, return_counts=True)
    components = [np.flatnonzero(labels == label) for label in np.lexsort((firsts, -sizes))[:5]]
    if not take_largest:
        shown = [f"{counted(p.size, 'node')} ({_some(graph, p)})" for p in components]
        one_way = csgraph.connected_components(matrix, connection="weak")[0] < count
        raise InputError(
            f"{graph.origin} is not connected{' along its one-way links' * one_way}. It has "
            f"{count:,} connected components: {'; '.join(shown)}"
            f"{'; …' * (count > 5)}. {advice}"
        )
    kept, left = components[0], np.setdiff1d(np.arange(n), components[0])
    note = f"kept the largest component, {kept.size:,} of {n:,} nodes, without {_some(graph, left)}"
    return replace(_among(graph, kept), notes=[*graph.notes, f"{graph.origin}: {note}"])


def _among(graph: Graph, kept: Array) -> Graph:
    renumbered = np.full(graph.size, -1)
    renumbered[kept] = np.arange(kept.size)
    moved = (renumbered[np.array(ends(graph.size, phase))] for phase in graph.phases)
    return replace(
        graph,
        names=[graph.names[agent] for agent in kept],
        phases=[links(kept.size, *pairs[:, pairs.min(axis=0) >= 0]) for pairs in moved],
        positions=None if graph.positions is None else graph.positions[kept],
    )


def _some(graph: Graph, agents: Iterable[int]) -> str:
    names = [graph.names[agent] for agent in agents]
    return ", ".join(name[:40] for name in names[:6]) + ", …" * (len(names) > 6)
