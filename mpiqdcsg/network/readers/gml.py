"""GML. networkx's reader refuses most of the Topology Zoo, for its repeated links and labels."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from mpiqdcsg.errors import InputError
from mpiqdcsg.network.graph import INTEGER, Listing
from mpiqdcsg.network.readers import objects
from mpiqdcsg.network.readers.cells import node

TOKEN = re.compile(r'"[^"]*"|#[^\r\n]*|[\[\]"]|[^\s\[\]"]+')
ENTITY = re.compile(r"&#?\w{1,8};")
MAX_DEPTH = 50


@dataclass(slots=True)
class Element:
    """`key [ … ]`: its plain values, and the records inside it."""

    key: str
    offset: int
    values: dict[str, str] = field(default_factory=dict)
    records: list["Element"] = field(default_factory=list)

    def each(self, key: str) -> Iterator["Element"]:
        return (record for record in self.records if record.key == key)


def read(origin: str, text: str) -> Listing:
    def required(record: Element, key: str) -> str:
        if key not in record.values:
            raise _error(origin, text, record.offset, f"this {record.key} has no {key}.")
        return node(record.values[key])

    graphs = list(_parse(origin, text).each("graph"))
    if len(graphs) != 1:
        raise InputError(f"{origin} must hold one `graph [ … ]`, and it has {len(graphs)}.")
    [graph] = graphs
    nodes: list[objects.Node] = []
    for record in graph.each("node"):
        drawn = next(record.each("graphics"), record).values
        nodes.append((required(record, "id"), drawn | record.values))
    entries = [(required(edge, "source"), required(edge, "target")) for edge in graph.each("edge")]
    listing = objects.attributed(origin, nodes, entries, graph.values.get("directed") == "1")
    # networkx numbers the nodes as it meets them, and saves their real ids as labels.
    labels = set(listing.labels.values())
    if len(labels) == len(nodes) and all(map(INTEGER.fullmatch, labels)):
        listing.ids, listing.labels = list(listing.labels.values()), {}
    return listing


def _parse(origin: str, text: str) -> Element:
    stack, key = [Element("", 0)], None
    for match in TOKEN.finditer(text):
        token = match[0]
        if token[0] == "#":
            continue
        if token == '"':
            raise _error(origin, text, match.start(), "this quotation mark is never closed.")
        if key is None and token == "]" and len(stack) > 1:
            stack.pop()
        elif key is None and (token[0].isalpha() or token[0] == "_"):
            key = token.lower()
        elif key is None or token == "]":
            wanted = "a key" if key is None else f"a value for {key[:40]}"
            raise _error(origin, text, match.start(), f"expected {wanted}, not {token[:40]!r}.")
        elif token != "[":
            value = ENTITY.sub(lambda entity: html.unescape(entity[0]), token.strip('"'))
            stack[-1].values[key], key = value, None
        elif len(stack) < MAX_DEPTH:
            stack[-1].records.append(record := Element(key, match.start()))
            stack.append(record)
            key = None
        else:
            raise _error(origin, text, match.start(), f"brackets nest over {MAX_DEPTH} deep.")
    if len(stack) > 1:
        problem = "this bracket is never closed. Was the file cut short?"
        raise _error(origin, text, stack[-1].offset, problem)
    return stack[0]


def _error(origin: str, text: str, offset: int, problem: str) -> InputError:
    line = text.count("\n", 0, offset) + 1
    return InputError(f"{origin}, line {line}: {problem}")
