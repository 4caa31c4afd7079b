"""Graphs by name. Each family is a function from a `Request` to the two ends of its entries."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array
from mpiqdcsg.network.graph import Graph, both_ways, check_size, links
from mpiqdcsg.network.search import is_connected

type Entries = tuple[Array, Array]


@dataclass
class Request:
    origin: str
    n: int
    number: int | None
    """The K of `name:K`."""
    directed: bool
    key: int
    notes: list[str] = field(default_factory=list)


def ring(request: Request) -> Entries:
    return _shifts(request.n, [1])


def path(request: Request) -> Entries:
    return np.arange(request.n - 1), np.arange(1, request.n)


def star(request: Request) -> Entries:
    return np.zeros(request.n - 1, np.int64), np.arange(1, request.n)


def tree(request: Request) -> Entries:
    return np.arange(request.n - 1) // 2, np.arange(1, request.n)


def complete(request: Request) -> Entries:
    check_size(request.origin, request.n, request.n * (request.n - 1))
    return _shifts(request.n, list(range(1, request.n // 2 + 1)))


def exponential(request: Request) -> Entries:
    return _shifts(request.n, _powers(request.n))


def hypercube(request: Request) -> Entries:
    n = request.n
    if n & (n - 1):
        raise InputError(f"{request.origin} needs a power of two for --agents, not {n}.")
    agents, shifted = exponential(request)
    return agents, agents ^ (shifted - agents) % n


def torus(request: Request) -> Entries:
    """Each agent points right and down, and from the end of a row or column to its start."""
    n, width = request.n, _width(request)
    agents = np.arange(n)
    column = agents % width
    right = np.where((column + 1 < width) & (agents + 1 < n), agents + 1, agents - column)
    down = np.where(agents + width < n, agents + width, column)
    return np.tile(agents, 2), np.concatenate([right, down])


def grid(request: Request) -> Entries:
    tails, heads = torus(request)
    return tails[tails < heads], heads[tails < heads]


def random(request: Request) -> Entries:
    """Erdős and Rényi's graph with mean degree 2 ln N, drawn until it is connected."""
    n, draw = request.n, rng.generator(request.key)
    chance = min(1.0, 2 * math.log(n) / max(1, n - 1))
    while True:
        picked = draw.choice(n * n, draw.binomial(n * n, chance), replace=False)
        tails, heads = np.divmod(picked, n)
        if not request.directed:
            tails, heads = tails[tails < heads], heads[tails < heads]
        codes = links(n, tails, heads)
        if is_connected(n, codes if request.directed else both_ways(n, codes)):
            return tails, heads


def regular(request: Request) -> Entries:
    """A random connected graph in which every agent has K neighbours."""
    n, degree = request.n, request.number
    if degree is None or not min(2, n - 1) <= degree < n or n * degree % 2:
        raise InputError(
            f"{request.origin} cannot be built on {n} agents. Write regular:K, where K is at "
            "least 2 and less than the number of agents, and one of the two is even."
        )
    check_size(request.origin, n, n * degree)
    # Start from a circulant graph, and swap the ends of random pairs of edges, which keeps the
    # degrees. Unlike pairing at random until no edge repeats, this is quick for every K.
    start = _shifts(n, list(range(1, degree // 2 + 1)) + [n // 2] * (degree % 2))
    edges = np.array(np.divmod(links(n, np.maximum(*start), np.minimum(*start)), n))
    draw = rng.generator(request.key)
    while True:
        for _ in range(20 if degree > 2 else 0):
            edges = _swapped(n, edges, draw)
        tails, heads = draw.permutation(n)[edges]
        if is_connected(n, both_ways(n, links(n, tails, heads))):
            return tails, heads


def _swapped(n: int, edges: Array, draw: np.random.Generator) -> Array:
    """Pair up the edges, and exchange their ends wherever that makes no loop and no repeat."""
    edges = draw.permuted(edges[:, draw.permutation(edges.shape[1])], axis=0)
    half = edges.shape[1] // 2
    old = edges[:, : 2 * half]
    new = np.array([old[0], np.roll(old[1], half)])
    both = np.hstack([new, edges])
    codes = both.min(axis=0) * n + both.max(axis=0)
    _, which, uses = np.unique(codes, return_inverse=True, return_counts=True)
    sound = (uses[which[: 2 * half]] == 1) & (new[0] != new[1])
    old[:] = np.where(sound & np.roll(sound, half), new, old)
    return edges


def _shifts(n: int, steps: list[int]) -> Entries:
    agents = np.tile(np.arange(n), len(steps))
    return agents, (agents + np.repeat(np.array(steps, np.int64), n)) % n


def _powers(n: int) -> list[int]:
    return [2**power for power in range((n - 1).bit_length())]


def _width(request: Request) -> int:
    """The columns of a mesh: as asked, else those of a full rectangle that is not too thin."""
    n, width = request.n, request.number
    if width is None:
        rows = max(rows for rows in range(1, math.isqrt(n) + 1) if n % rows == 0)
        width = n // rows if n <= 3 * rows * rows else math.isqrt(n - 1) + 1
    if not 1 <= width <= n:
        raise InputError(f"{request.origin} needs from 1 to {n} columns for {n} agents.")
    if n % width:
        request.notes.append(f"{request.origin}: rows of {width}, and a last row of {n % width}")
    return width


FAMILIES: dict[str, Callable[[Request], Entries]] = {
    family.__name__: family
    for family in (random, ring, path, star, tree, complete, grid, torus, hypercube, exponential)
} | {"regular": regular, "one-peer": exponential}
NUMBERED = ("grid", "torus", "regular")
ORIENTED = ("random", "ring", "torus", "exponential")
"""The families that have a directed form. The others keep their links both ways."""


def named(name: str, agents: list[str], directed: bool, seed: int, place: int) -> Graph:
    """The graph `family` or `family:K` on these agents, as graph number `place` of a cycle."""
    n = len(agents)
    family, colon, number = name.partition(":")
    origin = f"--graph {name}"
    if colon and not (family in NUMBERED and number.isdecimal() and len(number) < 10):
        raise InputError(
            f"{origin} is not understood. Only grid:COLUMNS, torus:COLUMNS and regular:DEGREE "
            "take a number, and --agents sets the size."
        )
    check_size(origin, n)
    key = rng.key(seed, f"graph {place}")
    request = Request(origin, n, int(number) if colon else None, directed, key)
    if family == "one-peer":
        phases = [links(n, *_shifts(n, [step])) for step in _powers(n) or [0]]
    else:
        codes = links(n, *FAMILIES[family](request))
        phases = [codes if directed and family in ORIENTED else both_ways(n, codes)]
    return Graph(origin, agents, phases, notes=request.notes)
