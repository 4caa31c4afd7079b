"""From what the user asked for to a network."""

import hashlib
from typing import Any

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array, Network, Weights
from mpiqdcsg.network import placement, request, search, spectrum
from mpiqdcsg.network.graph import MAX_AGENTS, Graph, both_ways, ends, flipped, from_listings
from mpiqdcsg.network.rounds import CyclicNetwork, Matchings
from mpiqdcsg.network.weights import by_rule, completed, given, is_symmetric

LEAST_GAP = 1e-11


def build(
    graph: Any = "random",
    *,
    agents: int | None = None,
    default_agents: int = 25,
    weights: Any = "metropolis",
    directed: bool = False,
    largest_component: bool = False,
    radius: float | None = None,
    graph_format: str | None = None,
    drop: float = 0.0,
    seed: int = 0,
) -> Network:
    """The network for a name, a path, a networkx graph, a matrix, or a cycle of them.

    `agents` must agree with a graph that has a size of its own. A named graph has `agents`, or else
    `default_agents`. `weights` is a rule or a matrix; beside `random`, a matrix gives the links.
    """
    size = default_agents if agents is None else agents
    if not 1 <= size <= MAX_AGENTS:
        raise InputError(f"--agents must be from 1 to {MAX_AGENTS:,}, not {size:,}.")
    if not 0 <= drop < 1:
        raise InputError(f"--drop is a probability, at least 0 and less than 1, not {drop}.")
    table = request.weight_table(weights)
    graph, matched = request.split_matchings(graph)
    if table and isinstance(graph, str) and graph == "random":
        found = from_listings([table.listing()], directed=True)
        found = Graph(found.origin, found.names, [both_ways(found.size, found.phases[0])])
    else:
        size = table.size if table and agents is None else size
        options = directed and not matched, largest_component, radius, graph_format
        found = request.resolve(graph, size, *options, seed)
    if agents not in (None, found.size):
        raise InputError(
            f"--agents is {agents}, but {found.origin} has {found.size} nodes. Leave out --agents."
        )
    if (table or weights == "best-constant") and (matched or len(found.phases) > 1):
        raise InputError(
            "a graph that changes from round to round takes metropolis or lazy weights."
        )
    if table:
        found, link = given(table, found, directed)
        return _network(search.connected(found, False), [link], directed, False, drop, seed)
    if directed and weights == "best-constant":
        raise InputError("best-constant weights need two-way links. Leave out --directed.")
    if matched:
        links = [_pair_weights(found, weights)]
    else:
        links = [by_rule(weights, found.size, phase, directed) for phase in found.phases]
    return _network(found, links, directed, matched, drop, seed)


def _pair_weights(graph: Graph, rule: str) -> Array:
    """What the rule gives to each link when its two agents are a matched pair."""
    if len(graph.phases) > 1:
        raise InputError(f"matchings need one fixed graph, and {graph.origin} changes.")
    return np.full(graph.phases[0].size, by_rule(rule, 2, np.array([1, 2]), False)[0])


def _network(
    graph: Graph, links: list[Array], directed: bool, matched: bool, drop: float, seed: int
) -> Network:
    """The network whose phases have these link weights."""
    n, codes = graph.size, graph.union()
    request.check_cycle(graph.origin, len(links), codes.size)
    phases = list(zip(graph.phases, links, strict=True))
    symmetric = all(is_symmetric(n, *phase) for phase in phases)
    if drop and not (symmetric or directed):
        raise InputError(
            f"--drop would unbalance the weights of {graph.origin}, which are not symmetric. "
            "Use a symmetric network, such as matchings, or --directed with push-sum."
        )
    cycle = [_spread(n, codes, *phase) for phase in phases]
    matchings = _matchings(n, codes, seed) if matched else None
    share = (1 - drop) * (matchings.shares(n) if matchings else np.ones(codes.size))
    mean = completed(n, codes, share * sum(weights.link for weights in cycle) / len(cycle))
    busy = share * sum(weights.link > 0 for weights in cycle) / len(cycle)
    edges = both_ways(n, codes)
    constants = spectrum.constants(codes, edges, mean, symmetric, directed)
    if not constants["gap"] >= LEAST_GAP:
        raise InputError(
            f"with the weights of {graph.origin} the agents never agree: the spectral gap is "
            f"below {LEAST_GAP:g}. Give each agent some weight of its own, and each link enough."
        )
    near = search.neighbours(n, edges)
    sources, targets = ends(n, codes)
    return CyclicNetwork(
        names=graph.names,
        sources=sources,
        targets=targets,
        directed=directed,
        symmetric=symmetric,
        period=None if drop or matched else len(cycle),
        uptime=float(f"{busy.mean():.6g}") if codes.size else 1.0,
        order=placement.order(near, edges),
        parents=search.tree(near),
        constants=constants,
        notes=list(dict.fromkeys(graph.notes)),
        fingerprint=_fingerprint(codes, cycle, directed, matched, drop, seed),
        positions=graph.positions,
        mean=mean,
        cycle=cycle,
        matchings=matchings,
        drop=float(drop),
        drop_key=rng.key(seed, "drop"),
    )


def _spread(n: int, codes: Array, phase: Array, link: Array) -> Weights:
    """One phase's weights, on the links of all phases."""
    spread = np.zeros(codes.size)
    spread[np.searchsorted(codes, phase)] = link
    return completed(n, codes, spread)


def _matchings(n: int, codes: Array, seed: int) -> Matchings:
    forth = np.flatnonzero(codes < flipped(n, codes))
    back = np.searchsorted(codes, flipped(n, codes[forth]))
    agents = np.column_stack(ends(n, codes[forth]))
    return Matchings(rng.key(seed, "matchings"), agents, np.column_stack([forth, back]))


def _fingerprint(
    codes: Array, cycle: list[Weights], directed: bool, matched: bool, drop: float, seed: int
) -> str:
    """A hash of all that decides each round's weights. Names and notes are no part of it."""
    chance = (matched, float(drop), int(seed)) if matched or drop else None
    digest = hashlib.sha256(f"{cycle[0].own.size} {bool(directed)} {chance}".encode())
    for array in codes, *(weights.link for weights in cycle):
        digest.update(array.tobytes())
    return digest.hexdigest()
