"""From what the user asked for to a network."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array, Network, Weights
from mpiqdcsg.network import placement, request, search, spectrum
from mpiqdcsg.network.graph import MAX_AGENTS, Graph, both_ways, ends, flipped, from_listings
from mpiqdcsg.network.rounds import CyclicNetwork, Matchings
from mpiqdcsg.network.weights import by_rule, completed, given, is_symmetric

LEAST_GAP = 1e-11


class Faults(NamedTuple):
    drop: float
    burst: float
    sleep: float
    delay: int

    @property
    def uptime(self) -> float:
        return (1 - self.drop) * (1 - self.sleep) ** 2


def build(
    graph: Any = "random",
    *,
    agents: int | None = None,
    default_agents: int = 25,
    first: int = 0,
    weights: Any = "metropolis",
    directed: bool = False,
    largest_component: bool = False,
    radius: float | None = None,
    graph_format: str | None = None,
    drop: float = 0.0,
    burst: float = 1.0,
    sleep: float = 0.0,
    delay: int = 0,
    without: Sequence[str] | None = None,
    seed: int = 0,
) -> Network:
    """The network for a name, a path, a networkx graph, a matrix, or a cycle of them.

    `agents` must agree with a graph that has a size of its own. A named graph has `agents`, or else
    `default_agents`, numbered from `first`. `weights` is a rule or a matrix; beside `random`, a
    matrix gives the links.
    """
    size = default_agents if agents is None else agents
    if not 1 <= size <= MAX_AGENTS:
        raise InputError(f"--agents must be from 1 to {MAX_AGENTS:,}, not {size:,}.")
    for option, chance in {"--drop": drop, "--sleep": sleep}.items():
        if not 0 <= chance < 1:
            raise InputError(
                f"{option} is a probability, at least 0 and less than 1, not {chance}."
            )
    if burst > 1 and not drop:
        raise InputError("--burst is the length of --drop's outages: give that too.")
    faults = Faults(float(drop), max(float(burst), 1.0), float(sleep), int(delay))
    table = request.weight_table(weights)
    graph, matched = request.split_matchings(graph)
    if table and isinstance(graph, str) and graph == "random":
        found = from_listings([table.listing()], directed=True)
        found = Graph(found.origin, found.names, [both_ways(found.size, found.phases[0])])
    else:
        size = table.size if table and agents is None else size
        options = directed and not matched, largest_component, radius, graph_format
        found = request.resolve(graph, size, *options, seed, 0 if table else first)
    if agents not in (None, found.size):
        raise InputError(
            f"--agents is {agents}, but {found.origin} has {found.size} nodes. Leave out --agents."
        )
    if (table or weights == "best-constant") and (matched or len(found.phases) > 1):
        raise InputError(
            "a graph that changes from round to round takes metropolis or lazy weights."
        )
    everyone = found.names
    if table:
        found, link = given(table, found, directed)
        if without:
            found, link = _left(found, link, without, directed)
        found = search.connected(found, False)
        return _network(found, everyone, [link], directed, False, faults, seed)
    found = search.survivors(found, without) if without else found
    if directed and weights == "best-constant":
        raise InputError("best-constant weights need two-way links. Leave out --directed.")
    if matched:
        links = [_pair_weights(found, weights)]
    else:
        links = [by_rule(weights, found.size, phase, directed) for phase in found.phases]
    return _network(found, everyone, links, directed, matched, faults, seed)


def _left(graph: Graph, link: Array, without: Sequence[str], directed: bool) -> tuple[Graph, Array]:
    """A user's weights on the links that are left. Each agent keeps what it can no longer send."""
    if not (directed or is_symmetric(graph.size, graph.phases[0], link)):
        raise InputError(f"--without needs symmetric weights, and those of {graph.origin} are not.")
    left = search.survivors(graph, without)
    return left, link[np.isin(graph.names, left.names)[[*ends(graph.size, graph.phases[0])]].all(0)]


def _pair_weights(graph: Graph, rule: str) -> Array:
    """What the rule gives to each link when its two agents are a matched pair."""
    if len(graph.phases) > 1:
        raise InputError(f"matchings need one fixed graph, and {graph.origin} changes.")
    return np.full(graph.phases[0].size, by_rule(rule, 2, np.array([1, 2]), False)[0])


def _network(
    graph: Graph,
    everyone: list[str],
    links: list[Array],
    directed: bool,
    matched: bool,
    faults: Faults,
    seed: int,
) -> Network:
    """The network whose phases have these link weights."""
    n, codes = graph.size, graph.union()
    request.check_cycle(graph.origin, len(links), codes.size)
    phases = list(zip(graph.phases, links, strict=True))
    symmetric = all(is_symmetric(n, *phase) for phase in phases)
    if faults.uptime < 1 and not (symmetric or directed):
        raise InputError(
            f"--{'drop' if faults.drop else 'sleep'} needs symmetric weights, and those of "
            f"{graph.origin} are not. Use a symmetric network, such as "
            "matchings, or --directed with push-sum."
        )
    cycle = [_spread(n, codes, *phase) for phase in phases]
    matchings = _matchings(n, codes, seed) if matched else None
    share = faults.uptime * (matchings.shares(n) if matchings else np.ones(codes.size))
    mean = completed(n, codes, share * sum(weights.link for weights in cycle) / len(cycle))
    busy = share * sum(weights.link > 0 for weights in cycle) / len(cycle)
    edges = codes if symmetric else both_ways(n, codes)
    constants = spectrum.constants(codes, edges, mean, symmetric, directed)
    if not constants["gap"] >= LEAST_GAP:
        raise InputError(
            f"with the weights of {graph.origin} the agents never agree: the spectral gap is "
            f"below {LEAST_GAP:g}. Give each agent some weight of its own, and each link enough."
        )
    near = search.Neighbours.of(n, *ends(n, edges))
    sources, targets = ends(n, codes)
    order, parents = placement.order(near, edges), search.tree(near)
    if len(everyone) > n:  # the root inherits the most, and on rank 0 that need not be sent
        order = np.roll(order, -parents[order].argmin())
    return CyclicNetwork(
        names=graph.names,
        everyone=everyone,
        sources=sources,
        targets=targets,
        directed=directed,
        symmetric=symmetric,
        period=None if faults.uptime < 1 or faults.delay or matched else len(cycle),
        uptime=float(f"{busy.mean():.6g}") if codes.size else 1.0,
        order=order,
        parents=parents,
        constants=constants,
        notes=list(dict.fromkeys(graph.notes)),
        fingerprint=_fingerprint(codes, cycle, directed, matched, faults, seed),
        positions=graph.positions,
        mean=mean,
        cycle=cycle,
        matchings=matchings,
        **faults._asdict(),
        drop_key=rng.key(seed, "drop"),
        sleep_key=rng.key(seed, "sleep"),
        delay_key=rng.key(seed, "delay"),
    )


def _spread(n: int, codes: Array, phase: Array, link: Array) -> Weights:
    """One phase's weights, on the links of all phases."""
    if phase.size == codes.size:
        return completed(n, codes, link)
    spread = np.zeros(codes.size)
    spread[np.searchsorted(codes, phase)] = link
    return completed(n, codes, spread)


def _matchings(n: int, codes: Array, seed: int) -> Matchings:
    forth = np.flatnonzero(codes < flipped(n, codes))
    back = np.searchsorted(codes, flipped(n, codes[forth]))
    agents = np.column_stack(ends(n, codes[forth]))
    return Matchings(rng.key(seed, "matchings"), agents, np.column_stack([forth, back]))


def _fingerprint(
    codes: Array, cycle: list[Weights], directed: bool, matched: bool, faults: Faults, seed: int
) -> str:
    """A hash of all that decides each round's weights. Names and notes are no part of it."""
    chance: Any = (matched, faults.drop, int(seed)) if matched or faults.drop else None
    if faults[1:] != (1, 0, 0):
        chance = matched, *faults, int(seed)
    digest = hashlib.sha256(f"{cycle[0].own.size} {bool(directed)} {chance}".encode())
    for array in codes, *(weights.link for weights in cycle):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
