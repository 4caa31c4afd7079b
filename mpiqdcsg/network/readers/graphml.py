"""GraphML. networkx's reader drops nested graphs without a word, and refuses mixed ones."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from mpiqdcsg.errors import InputError
from mpiqdcsg.network.graph import Listing
from mpiqdcsg.network.readers import objects


def read(origin: str, content: bytes) -> Listing:
    def required(element: Element, key: str) -> str:
        if not (value := element.get(key, "").strip()):
            raise InputError(f"{origin}: one <{element.tag}> has no {key}.")
        return value

    try:
        # expat opens no external entity, and limits how far internal ones may expand.
        root = ElementTree.fromstring(content.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{origin} is not valid XML: {error}.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    graphs = root.findall("graph")
    if root.tag != "graphml" or len(graphs) != 1:
        raise InputError(f"{origin} must hold one <graph>, inside <graphml>.")
    [graph] = graphs
    if graph.find(".//hyperedge") is not None:
        raise InputError(f"{origin} has a <hyperedge>. A link must join two nodes.")
    keys = {key.get("id"): key.get("attr.name", "").lower() for key in root.findall("key")}
    edges = [
        (required(edge, "source"), required(edge, "target"), _is_arrow(edge, inner, graph))
        for inner in graph.iter("graph")
        for edge in inner.findall("edge")
    ]
    linked = {end for tail, head, _ in edges for end in (tail, head)}
    nodes: list[objects.Node] = [
        (required(node, "id"), _attributes(node, keys))
        for node in graph.iter("node")
        if node.find("graph") is None or node.get("id") in linked  # else only a box round others
    ]
    arrows = any(arrow for _, _, arrow in edges)
    entries = [(tail, head) for tail, head, _ in edges]
    entries += [(head, tail) for tail, head, arrow in edges if arrows and not arrow]
    return objects.attributed(origin, nodes, entries, arrows)


def _is_arrow(edge: Element, inner: Element, outer: Element) -> bool:
    default = inner.get("edgedefault", outer.get("edgedefault")) == "directed"
    return edge.get("directed", str(default)).lower() in ("true", "1")


def _attributes(node: Element, keys: dict[str | None, str]) -> dict[str, str]:
    drawn = {"label": node.findtext("data/*/NodeLabel", "")}
    for geometry in node.iterfind("data/*/Geometry"):
        drawn |= geometry.attrib
    return drawn | {keys.get(data.get("key"), ""): data.text or "" for data in node.findall("data")}
