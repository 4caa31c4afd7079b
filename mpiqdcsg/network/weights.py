"""Mixing weights: by a rule, or the user's own, checked."""

from dataclasses import replace

import numpy as np

from mpiqdcsg.errors import InputError, counted
from mpiqdcsg.interfaces import Array, Weights
from mpiqdcsg.network import spectrum
from mpiqdcsg.network.graph import Graph, ends, flipped
from mpiqdcsg.network.matrices import SquareMatrix

RULES = ("metropolis", "lazy", "best-constant")
ROUNDING = 1e-5
"""How far from 1 a sum may be, as in a matrix saved with six decimals."""


def completed(n: int, codes: Array, link: Array) -> Weights:
    """These link weights, with the own weights that make every column sum to 1."""
    return Weights(link, 1.0 - np.bincount(codes % n, link, n))


def by_rule(rule: str, n: int, codes: Array, directed: bool) -> Array:
    """The weight of each link of one round's graph."""
    if rule == "best-constant" and codes.size:
        weight = 2 / sum(spectrum.laplacian_ends(n, codes))
        return np.full(codes.size, float(f"{weight:.11g}"))
    sources, targets = ends(n, codes)
    degrees = np.bincount(sources, minlength=n)
    crowd = degrees[sources] if directed else np.maximum(degrees[sources], degrees[targets])
    return (0.5 if rule == "lazy" else 1.0) / (1 + crowd)


def is_symmetric(n: int, codes: Array, link: Array) -> bool:
    back = flipped(n, codes)
    mirror = np.argsort(back)
    return np.array_equal(back[mirror], codes) and np.array_equal(link[mirror], link)


def given(table: SquareMatrix, graph: Graph, directed: bool) -> tuple[Graph, Array]:
    """The graph of the links that the user's matrix uses, and their weights."""
    n, names, origin = graph.size, graph.names, table.origin
    agents = _agents(table, graph)
    rows, columns = agents[table.rows], agents[table.columns]
    _check_sums(table, graph, "column", columns, table.values, ROUNDING)
    if not directed:
        _check_sums(table, graph, "row", rows, table.values, ROUNDING)
    off = np.flatnonzero(rows != columns)
    off = off[np.lexsort((columns[off], rows[off]))]
    codes, link = rows[off] * n + columns[off], table.values[off]
    if (strays := codes[~np.isin(codes, graph.phases[0])]).size:
        i, j = divmod(int(strays[0]), n)
        raise InputError(
            f"{origin} has a weight in the row of {names[i]} and the column of {names[j]}, but "
            f"{graph.origin} has no link from {names[j]} to {names[i]}. Order the matrix as the "
            "agents are ordered, or leave out --graph."
        )
    mirror = np.argsort(flipped(n, codes))
    if is_symmetric(n, codes, np.ones(codes.size)) and np.allclose(link, link[mirror], 1e-12, 0):
        link = (link + link[mirror]) / 2
    elif not directed:
        # Own weights can take up the rounding of the columns or of the rows, but not of both.
        every = np.r_[codes // n, np.arange(n)], np.concatenate(completed(n, codes, link))
        _check_sums(table, graph, "row", *every, 1e-9)
    notes = list(graph.notes)
    if unused := graph.phases[0].size - codes.size:
        notes.append(f"{origin}: no weight on {counted(unused, 'one-way link')} of the graph")
    return replace(graph, origin=origin, phases=[codes], notes=notes), link


def _agents(table: SquareMatrix, graph: Graph) -> Array:
    """The agent of each row: by its label where those are the agents' names, else by its place."""
    if table.size != graph.size:
        raise InputError(
            f"{table.origin} is {table.size} × {table.size}, but there are {graph.size} agents."
        )
    agent_of = {name: agent for agent, name in enumerate(graph.names)}
    if table.labels and all(label in agent_of for label in table.labels):
        return np.array([agent_of[label] for label in table.labels])
    return np.arange(graph.size)


def _check_sums(
    table: SquareMatrix, graph: Graph, kind: str, agents: Array, values: Array, tolerance: float
) -> None:
    sums = np.bincount(agents, values, graph.size)
    worst = int(np.abs(sums - 1).argmax())
    if abs(sums[worst] - 1) > tolerance:
        advice = "Every row and column must sum to 1, or with --directed every column."
        raise InputError(
            f"{table.origin}: the {kind} of agent {graph.names[worst]} sums to {sums[worst]:.10g}. "
            f"{advice}{' Give more digits.' * bool(abs(sums[worst] - 1) < 0.011)}"
        )
