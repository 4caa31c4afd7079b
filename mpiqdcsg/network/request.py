"""What `graph` and `weights` may be: names, paths, objects, and sequences of them."""

import os
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from mpiqdcsg.errors import InputError, unknown
from mpiqdcsg.interfaces import Array
from mpiqdcsg.network import families
from mpiqdcsg.network.graph import MAX_WEIGHTS, Graph, from_listings
from mpiqdcsg.network.matrices import SquareMatrix
from mpiqdcsg.network.search import connected
from mpiqdcsg.network.weights import RULES

MAX_CYCLE = 1000
NAMES = (*families.FAMILIES, "matchings")


def split_matchings(graph: Any) -> tuple[Any, bool]:
    """The graph whose links may be used, and whether each round uses a matching of them."""
    if isinstance(graph, str) and graph.partition(":")[0] == "matchings":
        return graph.partition(":")[2] or "random", True
    return graph, False


def weight_table(weights: Any) -> SquareMatrix | None:
    """The user's matrix, or None for the name of a rule."""
    if isinstance(weights, str) and weights in RULES:
        return None
    if isinstance(weights, str) and _is_a_word(weights):
        hint = "These weigh the links. For a column that weighs the rows, give --sample-weight."
        near = get_close_matches(weights, RULES)
        raise unknown("weights", weights, RULES, "" if near else hint)
    from mpiqdcsg.network import readers

    return readers.table(weights)


def check_names(graph: Any) -> None:
    """Refuse a misspelt family, without building the network."""
    for part in _parts(split_matchings(graph)[0]):
        _is_named(part)


def resolve(
    graph: Any,
    size: int,
    directed: bool,
    largest_component: bool,
    radius: float | None,
    graph_format: str | None,
    seed: int,
    first: int = 0,
) -> Graph:
    """A connected graph. Named graphs take the size of any others in the cycle, or else `size`."""
    parts = _parts(graph)
    if not 1 <= len(parts) <= MAX_CYCLE:
        raise InputError(f"a cycle holds from 1 to {MAX_CYCLE:,} graphs, not {len(parts):,}.")
    names = {place: part for place, part in enumerate(parts) if _is_named(part)}
    others = [part for place, part in enumerate(parts) if place not in names]
    if others:
        from mpiqdcsg.network import readers

        listings = [readers.listing(part, radius, graph_format) for part in others]
        whole = from_listings(listings, directed)
    elif radius is not None or graph_format is not None:
        option = "--graph-format" if radius is None else "--radius"
        raise InputError(f"{option} describes a file, but --graph {parts[0]} is a name.")
    else:
        whole = Graph(f"--graph {','.join(parts)}", [*map(str, range(first, first + size))], [])
    listed, notes = iter(whole.phases), whole.notes
    phases: list[Array] = []
    for place in range(len(parts)):
        if place in names:
            built = families.named(names[place], whole.names, directed, seed, place)
            phases, notes = phases + built.phases, notes + built.notes
        else:
            phases.append(next(listed))
        check_cycle(whole.origin, len(phases), max(phase.size for phase in phases))
    whole = replace(whole, phases=phases, notes=notes)
    return connected(whole, largest_component) if others else whole


def check_cycle(origin: str, rounds: int, links: int) -> None:
    if rounds * links > MAX_WEIGHTS:
        raise InputError(
            f"{origin[:200]} cycles through {rounds} graphs on {links:,} links, and the limit "
            f"on the product of the two is {MAX_WEIGHTS:,}."
        )


def _parts(graph: Any) -> list[Any]:
    """The graphs of a cycle, or the only one."""
    if isinstance(graph, str):
        return [graph] if _is_a_file(graph) else [part.strip() for part in graph.split(",")]
    if isinstance(graph, np.ndarray):
        return list(graph) if graph.ndim == 3 else [graph]
    if isinstance(graph, Sequence) and not (graph and _is_a_row(graph[0])):
        return list(graph)
    return [graph]


def _is_a_row(part: Any) -> bool:
    if isinstance(part, np.ndarray):
        return part.ndim == 1
    return isinstance(part, list | tuple) and all(map(np.isscalar, part))


def _is_named(part: Any) -> bool:
    if not isinstance(part, str):
        return False
    family = part.partition(":")[0]
    if family == "matchings":
        raise InputError("matchings cannot be part of a cycle. Give matchings:GRAPH alone.")
    if family not in NAMES and _is_a_word(part):
        raise unknown("graph", family, NAMES)
    return family in NAMES


def _is_a_word(text: str) -> bool:
    """Whether the text was meant as a name, and not as a path."""
    return "." not in text and os.sep not in text and not _is_a_file(text)


def _is_a_file(text: str) -> bool:
    try:
        return Path(text).is_file()
    except OSError:
        return False
