"""What stands above a table's rows: titles, and a header."""

import re
from collections import Counter

from mpiqdcsg.errors import InputError
from mpiqdcsg.network.readers.cells import NUMBER, Sheet

TOP = 12
"""Titles and the header lie within this many rows."""

ENDS = (
    ("source", "src", "from", "u", "node1", "nodea", "tail", "start", "origin", "fromnodeid"),
    ("target", "dst", "to", "v", "node2", "nodeb", "head", "end", "destination", "tonodeid"),
)
AXES = ("x", "lon", "long", "lng", "longitude", "easting"), ("y", "lat", "latitude", "northing")


def columns(header: list[str], pair: tuple[tuple[str, ...], ...]) -> list[int]:
    """The two columns that a header calls by the words of `ENDS` or `AXES`, or none."""
    parts = [re.findall(r"[^\W_]+", re.sub(r"[(\[].*", "", cell.lower())) for cell in header]
    # A first word, as in from_bus, counts only on the left: further along it is start_date.
    for words in ["".join(part) for part in parts], ["".join(part[:1]) for part in parts[:3]]:
        found = [[words.index(word) for word in choices if word in words] for choices in pair]
        if all(found):
            return [places[0] for places in found]
    return []


def repeats_labels(header: list[str], rows: list[list[str]]) -> bool:
    """Whether the header names, after a corner, the same nodes as the first column does."""
    if len(header) - len(rows) not in (0, 1) or (len(rows[0]) != len(rows) + 1 and header[0]):
        return False
    labels = {row[0] for row in rows}
    return len(labels) == len(rows) and labels == set(header[-len(rows) :])


def separate(sheet: Sheet) -> Sheet:
    """Move the header out of the rows, and drop titles and empty leading columns."""
    rows, start, header = sheet.rows, 0, list[str]()
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0] if rows else 0
    for place, row in enumerate(rows[:TOP]):
        below = rows[place + 1 :]
        if header and repeats_labels(header, rows[place:]):
            break
        if _is_header(row, below, width):
            header = row
        elif len(row) == width or (row[1:] and (NUMBER.fullmatch(row[0]) or _recurs(row, below))):
            break
        start = place + 1
    if start == len(rows):
        raise InputError(f"{sheet.origin} is empty: it lists no links and no nodes.")
    understood = width > 2 or columns(header, ENDS) or columns(header, AXES)
    titles = [" ".join(row) for row in rows[:start] if not (row is header and understood)]
    notes = [f"took {title[:40]!r} for a heading" for title in titles]
    rows, lines = rows[start:], sheet.lines[start:]
    if not any(row[0] for row in rows):
        margin = min(next(place for place, cell in enumerate(row) if cell) for row in rows)
        rows, header = [row[margin:] for row in rows], header[margin:]
    return Sheet(sheet.origin, rows, lines, header, notes)


def _is_header(row: list[str], below: list[list[str]], width: int) -> bool:
    numbers = [cell for cell in row if NUMBER.fullmatch(cell)]
    if len(row) < 2:
        return False
    if len(below) > 1 and repeats_labels(row, below):
        return not NUMBER.fullmatch(row[0]) or len(row) < width
    if len(row) < width:
        return False
    if not row[0] and (not below or below[0][0]):  # pandas and R leave the corner empty
        return not numbers or numbers == [str(place) for place in range(max(2, len(row) - 1))]
    if numbers:
        return False
    if columns(row, ENDS) or columns(row, AXES):
        return not _recurs(row, below)  # as it would if nodes were called u and v
    sample = below[TOP : TOP + 100] or below[-1:]
    over_numbers = any(
        all(NUMBER.fullmatch(cell) for cell in column) for column in zip(*sample, strict=False)
    )
    return over_numbers and not _recurs(row, below)


def _recurs(row: list[str], below: list[list[str]]) -> bool:
    """Whether the row starts with nodes that later rows have too."""
    firsts = {cell for cell in row[:2] if cell}
    return any(not firsts.isdisjoint(other[:2]) for other in below)
