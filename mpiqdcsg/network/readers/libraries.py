"""The formats that declare themselves, most of which networkx and SciPy read."""

import io
import json
import re
from typing import Any

from mpiqdcsg.errors import InputError
from mpiqdcsg.network.graph import check_size
from mpiqdcsg.network.readers import gml, objects
from mpiqdcsg.tables.files import opening


def read(origin: str, kind: str, text: str) -> Any:
    """A listing, or else a matrix."""
    with opening(origin):
        found = PARSERS[kind](origin, text)
    return objects.networkx(origin, found) if objects.is_networkx(found) else found


def _gexf(origin: str, text: str) -> Any:
    from networkx import read_gexf

    return read_gexf(io.StringIO(text.lstrip()))


def _graph6(origin: str, text: str) -> Any:
    from networkx.readwrite import graph6, sparse6

    code = re.sub(r"^>>\w+<<", "", text.strip()).encode()
    check_size(origin, graph6.data_to_n([byte - 63 for byte in code.lstrip(b":")[:8]])[0])
    return (sparse6.from_sparse6_bytes if code[:1] == b":" else graph6.from_graph6_bytes)(code)


def _json(origin: str, text: str) -> Any:
    import networkx

    def with_tuples(item: dict[str, Any]) -> dict[str, Any]:
        names = item.keys() & {"id", "source", "target", "value"}
        return item | {key: tuple(item[key]) for key in names if isinstance(item[key], list)}

    data = json.loads(text, object_hook=with_tuples)
    if "elements" in data:
        return networkx.cytoscape_graph(data)
    if "children" in data:
        return networkx.tree_graph(data)
    if "nodes" not in data or not (keys := data.keys() & {"adjacency", "links", "edges"}):
        raise InputError(f"{origin} is JSON of an unknown format: it needs `nodes` and `edges`.")
    if (key := min(keys)) == "adjacency":
        return networkx.adjacency_graph(data)
    if len(graph := networkx.node_link_graph(data, edges=key)) != len(data["nodes"]):
        raise InputError(f"{origin}: each node needs its own id, and each link two of those ids.")
    return graph


def _matrix_market(origin: str, text: str) -> Any:
    from scipy.io import mminfo, mmread

    content = "\n".join([*text.strip().splitlines(), ""]).encode()
    height, width, entries, *_ = mminfo(io.BytesIO(content))
    check_size(origin, max(height, width), entries - height)
    return mmread(io.BytesIO(content), spmatrix=False)


def _pajek(origin: str, text: str) -> Any:
    from networkx import parse_pajek

    lines = [line for line in map(str.strip, text.splitlines()) if line[:1] not in "%"]
    # networkx takes all that follows the first section of links for part of that section.
    sections = [a for a, b in zip(lines, [*lines[1:], "*"], strict=True) if a[0] == "*" != b[0]]
    if [line.split()[0].lower() for line in sections[1:]] not in (
        ["*edges"],
        ["*arcs"],
        ["*matrix"],
    ):
        raise ValueError("it needs its *Vertices listed, and then one of *Edges, *Arcs or *Matrix")
    graph = parse_pajek([line for line in lines if line[0] != "*" or line in sections])
    if len(graph) != int(sections[0].split()[1]):
        raise ValueError("each vertex needs its own label, and each link two of their numbers")
    return graph


PARSERS = {
    "gml": gml.read,
    "gexf": _gexf,
    "graph6": _graph6,
    "json": _json,
    "mtx": _matrix_market,
    "pajek": _pajek,
}
