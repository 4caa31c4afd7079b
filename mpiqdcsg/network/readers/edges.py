"""Edge lists: a row for each link, with its two nodes."""

import numpy as np

from mpiqdcsg.interfaces import Array
from mpiqdcsg.network.graph import INTEGER, Listing, distinct
from mpiqdcsg.network.readers.cells import NUMBER, Sheet, node
from mpiqdcsg.network.readers.headings import ENDS, columns

MISSING = {"na", "n/a", "nan", "inf", "null", "none", "-", "?"}
ARROWS = {"-", "--", "->", "-->", "<->", "–", "→", "↔"}


def read(sheet: Sheet) -> Listing:
    tail, head = columns(sheet.header, ENDS) or _first_two(sheet)
    cells: list[str] = []
    for place, row in enumerate(sheet.rows):
        if len(row) <= max(tail, head) or not row[tail] or not row[head]:
            raise sheet.error(place, f"a link needs two nodes, and this has {_shown(row)}.")
        cells += row[tail], row[head]
    _check_widths(sheet)
    spellings = {cell: node(cell) for cell in dict.fromkeys(cells)}
    ids = list(dict.fromkeys(spellings.values()))
    words = [name for name in ids if not INTEGER.fullmatch(name)]
    if words and all(_is_no_name(word) for word in words):
        problem = f"{words[0]!r} is not a node's number. Correct the row, or remove it."
        raise sheet.error(cells.index(words[0]) // 2, problem)
    index = {name: place for place, name in enumerate(ids)}
    places = {cell: index[name] for cell, name in spellings.items()}
    ends = np.fromiter(map(places.__getitem__, cells), np.int64)
    if not words and _starts_with_counts(ids, ends):
        advice = "Put # before it or, if it is a link, move it down."
        raise sheet.error(0, f"this looks like the counts of nodes and links. {advice}")
    notes = sheet.notes + _doubts(ids, words)
    if any(len(row) > 2 and row[1] not in ARROWS for row in sheet.rows):
        notes.append(f"every row is a link; only columns {tail + 1} and {head + 1} are used")
    return Listing(sheet.origin, ids, ends[::2], ends[1::2], arrows=None, notes=notes)


def _is_no_name(word: str) -> bool:
    return word.lower() in MISSING or word[0] == "#" or bool(NUMBER.fullmatch(word))


def _first_two(sheet: Sheet) -> list[int]:
    """The columns of nodes, where no header names them."""
    if len(sheet.header) > 2 and not sheet.header[0]:  # the index that pandas and R write
        return [1, 2]
    if all(len(row) > 2 for row in sheet.rows):
        first, second, third = ({row[at] for row in sheet.rows} for at in range(3))
        if second <= ARROWS:
            return [0, 2]
        # As in `e 1 2` or `a binds b`: a column of words that are no nodes.
        for words, nodes in (first, second), (second, first):
            if nodes & third and not words & nodes and not any(map(NUMBER.fullmatch, words)):
                advice = "Add a header that calls them source and target."
                raise sheet.error(0, f"it is not clear which two columns hold the nodes. {advice}")
    return [0, 1]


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


def _starts_with_counts(ids: list[str], ends: Array) -> bool:
    """Whether the first row is `nodes links`, which would add a node that is not there."""
    nodes, links = (int(ids[end]) for end in ends[:2])
    if links != ends.size // 2 - 1 or links <= nodes + 1 or ends[1] in ends[2:]:
        return False
    return nodes == distinct(ends[2:]).size


def _doubts(ids: list[str], words: list[str]) -> list[str]:
    """Notes on ids that may be slips of the keyboard, each of which makes a node of its own."""
    if 0 < 2 * len(words) < len(ids):
        return [f"most nodes are numbers, but {words[0][:40]!r} is a node too"]
    plain: dict[str, str] = {}
    for word in words:
        if (first := plain.setdefault(word.casefold().rstrip("."), word)) != word:
            return [f"{first[:40]!r} and {word[:40]!r} are different nodes"]
    return []


def _shown(row: list[str]) -> str:
    return ", ".join(repr(cell[:40]) for cell in row[:6])
