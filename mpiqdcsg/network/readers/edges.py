"""Edge lists: a row for each link, with its two nodes."""

import numpy as np

from mpiqdcsg.network.graph import INTEGER, Listing
from mpiqdcsg.network.readers.cells import NUMBER, SOURCES, TARGETS, Sheet, node

MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}


def read(sheet: Sheet) -> Listing:
    columns = sheet.columns(SOURCES, TARGETS) or _first_two(sheet)
    tail, head = columns
    cells = []
    for place, row in enumerate(sheet.rows):
        if len(row) <= max(tail, head) or not row[tail] or not row[head]:
            raise sheet.error(place, f"a link needs two nodes, and this has {_shown(row)}.")
        cells += row[tail], row[head]
    _check_widths(sheet)
    spellings = {cell: node(cell) for cell in dict.fromkeys(cells)}
    ids = list(dict.fromkeys(spellings.values()))
    words = [name for name in ids if not INTEGER.fullmatch(name)]
    if words and all(word.lower() in MISSING or NUMBER.fullmatch(word) for word in words):
        problem = f"{words[0]!r} is not a node's number. Correct the row, or remove it."
        raise sheet.error(cells.index(words[0]) // 2, problem)
    index = {name: place for place, name in enumerate(ids)}
    places = {cell: index[name] for cell, name in spellings.items()}
    ends = np.fromiter(map(places.__getitem__, cells), np.int64)
    if not words and _starts_with_counts(ids, ends):
        raise sheet.error(0, "these look like the counts of nodes and links. Put # before them.")
    notes = list(sheet.notes)
    if any(len(row) > 2 for row in sheet.rows):
        notes.append(f"every row is a link; only columns {tail + 1} and {head + 1} are used")
    return Listing(sheet.origin, ids, ends[::2], ends[1::2], arrows=None, notes=notes)


def _first_two(sheet: Sheet) -> list[int]:
    """A column with no name is the index that pandas and R write."""
    return [1, 2] if len(sheet.header) > 2 and not sheet.header[0] else [0, 1]


def _check_widths(sheet: Sheet) -> None:
    """Without a header, a longer row is a name with a space in it, unless a weight was added."""
    width = min(map(len, sheet.rows))
    for place, row in enumerate(sheet.rows if width == 2 and not sheet.header else []):
        if len(row) > 3 or (len(row) == 3 and not NUMBER.fullmatch(row[2])):
            raise sheet.error(
                place,
                f"other rows have two nodes, and this has {_shown(row)}. Quote names that hold "
                "a separator, or add the header `source target`.",
            )


def _starts_with_counts(ids: list[str], ends: np.ndarray) -> bool:
    """Whether the first row is `nodes links`, which would add a node that is not there."""
    nodes, links = (int(ids[end]) for end in ends[:2])
    rest = set(ends[2:].tolist())
    return (nodes, links) == (len(rest), ends.size // 2 - 1) and nodes + 1 < links not in {
        int(ids[end]) for end in rest
    }


def _shown(row: list[str]) -> str:
    return ", ".join(repr(cell[:40]) for cell in row[:6])
