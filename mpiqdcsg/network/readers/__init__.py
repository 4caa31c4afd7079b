"""Readers: from a file or a Python object to a `Listing` of nodes and entries."""

import gzip
import math
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from mpiqdcsg.errors import InputError, unknown
from mpiqdcsg.network.graph import Listing
from mpiqdcsg.network.matrices import SquareMatrix
from mpiqdcsg.network.readers import (
    cells,
    edges,
    gml,
    graphml,
    headings,
    kinds,
    matrix,
    objects,
    positions,
)

FORMATS = ("edges", "matrix", "positions", "gml", "graphml")
FOREIGN = (".dot", ".gexf", ".gv", ".json", ".mat", ".net", ".npz", ".xls", ".xlsx")
MAX_BYTES = 64 * 2**20


def listing(source: Any, radius: float | None, graph_format: str | None) -> Listing:
    """Read one graph. A radius says that the source holds positions."""
    if graph_format not in (None, *FORMATS):
        raise unknown("graph format", str(graph_format), FORMATS)
    if radius is not None and not 0 < radius < math.inf:
        raise InputError(f"--radius must be a positive distance, not {radius}.")
    if objects.is_networkx(source):
        _no_radius("the networkx graph", radius)
        return objects.networkx(source)
    origin, content = _content(source, "the graph's array")
    if not isinstance(content, bytes):
        if radius is None and graph_format != "positions":
            return matrix.from_array(origin, content).listing()
        return positions.from_array(origin, objects.numbers(origin, content), radius)
    kind = graph_format or _markup(content)
    if kind == "graphml":
        _no_radius(origin, radius)
        return graphml.read(origin, content)
    text = _text(origin, content)
    if kind == "gml":
        _no_radius(origin, radius)
        return gml.read(origin, text)
    sheet = headings.separate(cells.split(origin, text))
    kind = kind or kinds.kind(sheet, radius is not None)
    if kind == "positions":
        return positions.read(sheet, radius)
    _no_radius(origin, radius)
    return matrix.read(sheet).listing() if kind == "matrix" else edges.read(sheet)


def table(source: Any) -> SquareMatrix:
    """Read a matrix of weights."""
    origin, content = _content(source, "the weight matrix")
    if isinstance(content, bytes):
        return matrix.read(headings.separate(cells.split(origin, _text(origin, content))))
    return matrix.from_array(origin, content)


def _content(source: Any, otherwise: str) -> tuple[str, Any]:
    """What to call the source in messages, and its bytes or its array."""
    if not isinstance(source, str | os.PathLike):
        return otherwise, source
    origin, suffix = str(source), Path(source).suffix.lower()
    if suffix in FOREIGN:
        raise InputError(
            f"{origin}: {suffix} files are not read. Save the network as GraphML, GML, an edge "
            "list or a CSV matrix."
        )
    try:
        path = Path(source).expanduser()
        if suffix == ".npy":
            return origin, np.lib.format.open_memmap(path, "r")
        with gzip.open(path) if suffix == ".gz" else path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except Exception as error:  # a damaged .npy or .gz raises any of a dozen kinds
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {origin}: {reason}.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{origin} is over {MAX_BYTES >> 20} MB, the limit for a network file.")
    return origin, content


def _text(origin: str, content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{origin}, line {line}: not UTF-8 text. Save it as UTF-8.") from None


def _markup(content: bytes) -> str | None:
    """The format that the content itself declares."""
    start = content[:65536].replace(b"\0", b"")
    if re.match(rb"[\s\x80-\xff]*<(\?xml|!|\w*:?graphml|gexf|html)", start):
        return "graphml"
    return "gml" if re.search(rb"(?im)^[^#%\n]*\bgraph\s*\[", start) else None


def _no_radius(origin: str, radius: float | None) -> None:
    if radius is not None:
        raise InputError(f"{origin} has links of its own. --radius is for a table of positions.")
