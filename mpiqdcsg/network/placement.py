"""An order of the agents that cuts few links, however many equal runs it is split into."""

import heapq

import numpy as np

from mpiqdcsg.interfaces import Array
from mpiqdcsg.network.graph import ends
from mpiqdcsg.network.search import Neighbours, sweep


def order(near: Neighbours, codes: Array) -> Array:
    """The best of three orders: as numbered, grown (for trees and clusters), halved (for meshes).

    A link that spans s places is cut at about log s of the scales 2, 4, 8, … of a split, so the
    orders are compared by the sum of that.
    """
    n = len(near)
    sources, targets = ends(n, codes)

    def cost(agents: Array) -> int:
        place = np.argsort(agents)
        return int(np.frexp(np.abs(place[sources] - place[targets]))[1].sum())

    # In a dense graph every order cuts about the same links, and the search is slow.
    if codes.size > n * max(64, n // 4):
        return np.arange(n)
    return min(np.arange(n), np.array(_grown(near)), np.array(_halved(near)), key=cost)


def _grown(near: Neighbours) -> list[int]:
    """Always place the agent that adds least to the cut; of equals, the one met last."""
    added = [len(others) for others in near]
    placed: dict[int, None] = {}
    heap = [(0, 0, added.index(min(added)))]
    while len(placed) < len(near):
        agent = heapq.heappop(heap)[2]
        if agent in placed:
            continue
        placed[agent] = None
        for other in near[agent]:
            if other not in placed:
                added[other] -= 2
                heapq.heappush(heap, (added[other], -len(placed), other))
    return list(placed)


def _halved(near: Neighbours) -> list[int]:
    """Sweep each piece of the graph from a far end, cut it in the middle, and order both halves."""
    result: list[int] = []
    seen: set[int] = set()
    for start in range(len(near)):
        if start in seen:
            continue
        piece = list(sweep(near, start))
        seen.update(piece)
        if len(piece) <= 8:
            result += piece
            continue
        piece = list(sweep(near, piece[-1]))[::-1]
        for half in piece[: len(piece) // 2], piece[len(piece) // 2 :]:
            local = {agent: place for place, agent in enumerate(half)}
            inside = [[local[other] for other in near[agent] if other in local] for agent in half]
            result += [half[place] for place in _halved(inside)]
    return result
