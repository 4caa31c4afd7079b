"""An order of the agents that cuts few links, however many equal runs it is split into.

SciPy's `reverse_cuthill_mckee` cuts 2 to 3 times as many on grids and real networks, and up to 40
times as many on trees.
"""

import heapq

import numpy as np

from mpiqdcsg.interfaces import Array
from mpiqdcsg.network.graph import ends
from mpiqdcsg.network.search import Neighbours, depths, sweep

SMALL, LARGE = 16, 1000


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
    numbered = list(range(n))
    orders = [numbered, _grown(near)]
    # Halving is slow, and a large graph in which all agents are near one another is no mesh.
    if n <= LARGE or depths(sweep(near, 0)).max() > n.bit_length():
        orders.append(_halved(near, numbered))
    return min(map(np.array, orders), key=cost)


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


def _halved(near: Neighbours, agents: list[int]) -> list[int]:
    """Cut each connected component of these agents in two, and order both halves likewise."""
    near = _among(near, agents)
    result: list[int] = []
    seen: set[int] = set()
    for start in range(len(near)):
        if start not in seen:
            component = list(sweep(near, start))
            seen.update(component)
            if len(component) <= SMALL:
                result += component
                continue
            inside = _among(near, component)
            for half in np.array_split(_across(inside), 2):
                result += [component[place] for place in _halved(inside, half.tolist())]
    return [agents[place] for place in result]


def _among(near: Neighbours, agents: list[int]) -> Neighbours:
    place = {agent: index for index, agent in enumerate(agents)}
    return [[place[other] for other in near[agent] if other in place] for agent in agents]


def _across(near: Neighbours) -> Array:
    """The agents from one far corner to another: the pair of three whose middle cuts least."""
    n = len(near)
    a = depths(sweep(near, n - 1))
    b = depths(sweep(near, int(a.argmax())))
    aside = depths(sweep(near, int(np.minimum(a, b).argmax())))
    c = depths(sweep(near, int((aside + 2 * np.minimum(a, b)).argmax())))

    def cut(agents: Array) -> int:
        first = set(agents[: n // 2].tolist())
        return sum(other not in first for agent in first for other in near[agent])

    best = min((np.lexsort((y, x - y)) for x, y in ((b, a), (c, a), (b, c))), key=cut)
    # The half with the first agent goes first, which keeps it beside what came before.
    return best if best.argmin() < n // 2 else best[::-1]
