"""Nodes with attributes, as networkx, GML and GraphML all have them, and arrays from Python."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array
from mpiqdcsg.network.graph import Listing, check_size
from mpiqdcsg.tables.files import opening

type Node = tuple[str, Mapping[str, Any]]
"""An id, and attributes with lower-case keys."""


def is_networkx(source: Any) -> bool:
    return "networkx" in sys.modules and isinstance(source, sys.modules["networkx"].Graph)


def networkx(origin: str, graph: Any) -> Listing:
    check_size(origin, len(graph), graph.number_of_edges())
    nodes: list[Node] = [
        (str(node), {str(key).lower(): value for key, value in attributes.items()})
        for node, attributes in graph.nodes(data=True)
    ]
    entries = ((str(tail), str(head)) for tail, head in graph.edges())
    return attributed(origin, nodes, entries, graph.is_directed())


def stored(origin: str, arrays: dict[str, Any]) -> Listing:
    """The network.npz of a run, with its agents in the same order."""
    with opening(origin):
        nodes: list[Node] = [(str(at), {}) for at in range(len(arrays["names"]))]
        ends = (map(str, arrays[key].tolist()) for key in ("sources", "targets"))
        listing = attributed(origin, nodes, zip(*ends, strict=True), True)
        listing.labels = dict(zip(listing.ids, map(str, arrays["names"]), strict=True))
        if "positions" in arrays:
            listing.positions = arrays["positions"].astype(float).reshape(len(nodes), 2)
    return listing


def attributed(
    origin: str, nodes: list[Node], entries: Iterable[tuple[str, str]], arrows: bool | None
) -> Listing:
    """The listing of declared nodes, and of entries between their ids."""
    check_size(origin, len(nodes))
    ids = [node for node, _ in nodes]
    check_distinct(origin, ids)
    place = {node: index for index, node in enumerate(ids)}
    try:
        ends = np.array([(place[tail], place[head]) for tail, head in entries], np.int64)
    except KeyError as error:
        problem = f"a link goes to {error.args[0][:40]!r}, but no node has that id."
        raise InputError(f"{origin}: {problem}") from None
    tails, heads = ends.reshape(-1, 2).T
    listing = Listing(origin, ids, tails, heads, arrows)
    for node, attributes in nodes:
        label = attributes.get("label") or attributes.get("name")
        if isinstance(label, str):
            listing.labels[node] = " ".join(label.split())
    listing.positions = _positions(nodes, tails, heads)
    return listing


def check_distinct(origin: str, ids: list[str]) -> None:
    [(node, uses)] = Counter(ids).most_common(1)
    if uses > 1:
        raise InputError(f"{origin}: {uses} nodes have the id {node[:40]!r}. Give each its own.")


def numbers(origin: str, source: Any) -> Array:
    try:
        array = np.asarray(source)
    except ValueError:
        raise InputError(f"{origin} has rows of different lengths.") from None
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"{origin} must hold real numbers only, and this {type(source).__name__} does not. "
            "For pairs of nodes give networkx.Graph(pairs)."
        )
    return array


def _positions(nodes: list[Node], tails: Array, heads: Array) -> Array | None:
    """The nodes' coordinates, if most have them. The others are drawn among their neighbours."""
    points = np.array([_point(attributes) for _, attributes in nodes])
    known = np.isfinite(points).all(axis=1)
    if 2 * known.sum() <= known.size or not points[known].any():
        return None
    near, far = np.r_[tails, heads], np.r_[heads, tails]
    near, far = near[known[far]], far[known[far]]
    # The centre counts as one more neighbour, so that a leaf does not hide under its parent.
    sums = np.tile(points[known].mean(axis=0) / 4, (known.size, 1))
    np.add.at(sums, near, points[far])
    guesses = sums / (np.bincount(near, minlength=known.size)[:, None] + 1 / 4)
    return np.where(known[:, None], points, guesses)


def _point(attributes: Mapping[str, Any]) -> tuple[float, float]:
    try:
        attributes = {**attributes.get("graphics", {}), **attributes}  # as networkx reads GML
        x = attributes.get("longitude", attributes.get("x"))
        y = attributes.get("latitude", attributes.get("y"))
        x, y = map(float, attributes.get("pos", (x, y))[:2])
    except TypeError, ValueError, LookupError, OverflowError:
        return np.nan, np.nan
    return (x, y) if abs(x) + abs(y) < 1e100 else (np.nan, np.nan)
