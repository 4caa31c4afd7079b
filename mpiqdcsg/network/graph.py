"""Graphs before they have weights.

A set of links is one sorted array of codes, target·N + source, so that merging, reversing and
looking up links are array operations.
"""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from mpiqdcsg.errors import InputError, counted
from mpiqdcsg.interfaces import Array

MAX_AGENTS = 1_000_000
MAX_LINKS = 30_000_000
MAX_WEIGHTS = 50_000_000
"""Links times the number of graphs in a cycle."""

INTEGER = re.compile(r"[+-]?[0-9]{1,40}")


@dataclass
class Graph:
    """Agents, and the links of each round of a cycle. A static graph has one phase."""

    origin: str
    names: list[str]
    phases: list[Array]
    positions: Array | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def size(self) -> int:
        return len(self.names)

    def union(self) -> Array:
        return distinct(np.concatenate(self.phases)) if len(self.phases) > 1 else self.phases[0]


@dataclass
class Listing:
    """Nodes and entries as a file or an object lists them, repeats and loops included."""

    origin: str
    ids: list[str]
    tails: Array
    heads: Array
    """Entry e goes from node `tails[e]` to node `heads[e]`, both places in `ids`."""
    arrows: bool | None
    """Whether an entry goes one way only. None where the format does not say."""
    labels: dict[str, str] = field(default_factory=dict)
    positions: Array | None = None
    notes: list[str] = field(default_factory=list)


def check_size(origin: str, agents: int, links: float = 0) -> None:
    if agents < 1:
        raise InputError(f"{origin} has no nodes.")
    if agents > MAX_AGENTS:
        raise InputError(f"{origin} has {agents:,} agents, and the limit is {MAX_AGENTS:,}.")
    if links > MAX_LINKS:
        raise InputError(
            f"{origin} has {int(links):,} one-way links, and the limit is {MAX_LINKS:,}. "
            "Use a sparser graph."
        )


def distinct(codes: Array) -> Array:
    # numpy.unique hashes, which is several times slower here, and it imports numpy.ma.
    codes = np.sort(codes)
    return codes[np.append(codes[:1] >= 0, codes[1:] > codes[:-1])]


def links(n: int, sources: Array, targets: Array) -> Array:
    """The set of these one-way links, without repeats or loops."""
    return distinct((targets.astype(np.int64) * n + sources)[sources != targets])


def ends(n: int, codes: Array) -> tuple[Array, Array]:
    """The sources and the targets."""
    return codes % n, codes // n


def flipped(n: int, codes: Array) -> Array:
    """The code of each link's reverse."""
    return codes % n * n + codes // n


def both_ways(n: int, codes: Array) -> Array:
    return distinct(np.concatenate([codes, flipped(n, codes)]))


def from_listings(listings: list[Listing], directed: bool) -> Graph:
    """One phase for each listing, over all their nodes, which are matched by id."""
    origin = ", ".join(dict.fromkeys(listing.origin for listing in listings))
    ids = list(dict.fromkeys(node for listing in listings for node in listing.ids))
    check_size(origin, len(ids))
    if all(map(INTEGER.fullmatch, ids)):
        ids.sort(key=int)
    agent_of = {node: agent for agent, node in enumerate(ids)}
    labels = {node: label for listing in listings for node, label in listing.labels.items()}
    graph = Graph(origin, _names(ids, labels), [])
    for listing in listings:
        agents = np.array([agent_of[node] for node in listing.ids], np.int64)
        codes, notes = _tidy(listing, agents, graph.size, directed)
        graph.phases.append(codes)
        graph.notes += [f"{listing.origin}: {note}" for note in listing.notes + notes]
        if listing.positions is not None and agents.size == graph.size:
            graph.positions = listing.positions[np.argsort(agents)]
    return graph


def _names(ids: list[str], labels: dict[str, str]) -> list[str]:
    """Labels make better names than ids do, as long as they tell the nodes apart."""
    names = [labels.get(node) or node for node in ids]
    uses = Counter(names)
    names = [
        name if uses[name] == 1 else f"{name}-{node}" for name, node in zip(names, ids, strict=True)
    ]
    return names if len(set(names)) == len(names) else ids


def _tidy(listing: Listing, agents: Array, n: int, directed: bool) -> tuple[Array, list[str]]:
    """A listing's links, and what had to be changed to get them."""
    check_size(listing.origin, n, listing.tails.size)
    listed = links(n, agents[listing.tails], agents[listing.heads])
    paired = both_ways(n, listed)
    one_way = paired.size - listed.size
    loops = int(np.count_nonzero(listing.tails == listing.heads))
    kept = paired.size // 2 if listing.arrows is False else listed.size
    notes = []
    if loops:
        notes.append(f"left out {counted(loops, 'self-loop')}")
    if repeats := listing.tails.size - loops - kept:
        notes.append(f"merged {counted(repeats, 'repeated link')}")
    if directed and listing.arrows is not False:
        return listed, notes
    # An edge list that gives most links twice meant its entries as arrows.
    if one_way and (listing.arrows or (listing.arrows is None and 2 * one_way < listed.size)):
        entries = counted(one_way, "one-way entry", "one-way entries")
        notes.append(f"made {entries} two-way (--directed keeps directions)")
    check_size(listing.origin, n, paired.size)
    return paired, notes
