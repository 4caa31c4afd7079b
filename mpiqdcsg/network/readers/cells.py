"""Text as rows of cells, for the three kinds of table: edge lists, matrices and positions."""

import csv
import math
import re
from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal

from mpiqdcsg.errors import InputError
from mpiqdcsg.network.graph import INTEGER

NUMBER = re.compile(r"[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]{1,3})?")
COMMENTS = ("#", "%", "//", "sep=")
TOP = 12
"""Titles and the header lie within this many rows."""

SOURCES = ("source", "src", "from", "u", "node1", "nodea", "tail", "start", "origin", "fromnodeid")
TARGETS = ("target", "dst", "to", "v", "node2", "nodeb", "head", "end", "destination", "tonodeid")
XS = ("x", "lon", "long", "lng", "longitude", "easting")
YS = ("y", "lat", "latitude", "northing")


@dataclass
class Sheet:
    """A table's rows, without trailing empty cells, and the line of the file that each was on."""

    origin: str
    rows: list[list[str]]
    lines: list[int]
    header: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.origin}, line {self.lines[row]}: {problem}")

    def columns(self, first: tuple[str, ...], second: tuple[str, ...]) -> list[int]:
        """The two columns that the header calls by these words, or none."""
        return _columns(self.header, first, second)

    def number(self, row: int, column: int) -> float:
        cell = "".join(self.rows[row][column : column + 1])
        if not math.isfinite(value := number(cell)):
            raise self.error(row, f"column {column + 1} needs a number, and has {cell[:40]!r}.")
        return value


def number(cell: str) -> float:
    """The cell's value, with a decimal point or comma, or NaN."""
    return float(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else math.nan


def node(cell: str) -> str:
    """A node's id. Whole numbers have one spelling, so 7, 07, 7.0 and 7.000e+00 are one node."""
    if len(cell) < 60 and "," not in cell and abs(number(cell)) < 1e30:
        value = Decimal(cell)
        return str(int(value)) if value == int(value) else cell
    return cell


def is_fraction(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell)) and not INTEGER.fullmatch(node(cell.replace(",", ".")))


def split(origin: str, text: str) -> Sheet:
    """The table in this text, less its comments, blank rows and titles."""
    if "\0" in text:
        raise InputError(f"{origin} is not UTF-8 text. Save it as UTF-8.")
    numbered = enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1)
    # networkx.write_edgelist ends each line with a dictionary.
    lines = {
        place: line.partition("{")[0] if line.endswith("}") else line
        for place, line in numbered
        if line.strip() and not line.lstrip(' \t"').startswith(COMMENTS)
    }
    separator = _separator(list(lines.values()))
    sheet = Sheet(origin, [], [])
    for place, line in lines.items():
        try:
            row = _cells(line, separator)
        except csv.Error as error:
            raise InputError(f"{origin}, line {place}: {error}.") from None
        if row:
            sheet.rows.append(row)
            sheet.lines.append(place)
    _take_header(sheet)
    if not sheet.rows:
        raise InputError(f"{origin} is empty: it lists no links and no nodes.")
    return sheet


def _separator(lines: list[str]) -> str:
    """The first of the usual separators that most lines have."""
    sample = [line.partition(" #")[0] for line in lines[-100:]]
    return next((s for s in ";|\t," if 2 * sum(s in line for line in sample) > len(sample)), " ")


def _cells(line: str, separator: str) -> list[str]:
    if separator == " " or (separator == "\t" and "\t" not in line.strip()):
        line, separator = " ".join(line.partition(" #")[0].split()), " "
    if '"' in line:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        row = line.split(separator)
    row = [cell.strip() for cell in row]
    while row and not row[-1]:
        row.pop()
    return row


def _columns(row: list[str], first: tuple[str, ...], second: tuple[str, ...]) -> list[int]:
    words = [re.sub(r"\(.*|\[.*|[\W_]", "", cell.lower()) for cell in row]
    found = [
        [words.index(word) for word in choices if word in words] for choices in (first, second)
    ]
    return [places[0] for places in found] if all(found) else []


def _take_header(sheet: Sheet) -> None:
    """Move the header out of the rows, and drop the titles above it and empty leading columns."""
    rows = sheet.rows
    if not rows:
        return
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    start = 0
    for place, row in enumerate(rows[:TOP]):
        if _is_header(row, rows[place + 1 :], width):
            start, sheet.header = place + 1, row
        elif len(row) >= min(2, width) and (len(row) == width or NUMBER.fullmatch(row[0])):
            break
        else:
            start = place + 1
    titles = [
        " ".join(row)
        for row in rows[:start]
        if not (row is sheet.header and (sheet.columns(SOURCES, TARGETS) or sheet.columns(XS, YS)))
    ]
    if titles and not (width > 2 and len(titles) == 1 and sheet.header):
        sheet.notes.append(f"took {titles[0][:40]!r}{' …' * (len(titles) > 1)} for a heading")
    margin = min((next(i for i, cell in enumerate(row) if cell) for row in rows[start:]), default=0)
    sheet.rows = [row[margin:] for row in rows[start:]] if margin else rows[start:]
    sheet.lines, sheet.header = sheet.lines[start:], sheet.header[margin:]


def _is_header(row: list[str], below: list[list[str]], width: int) -> bool:
    """Whether the row names columns: it has known words, row labels, or words over numbers."""
    if not below or len(row) < 2:
        return False
    labels = [other[0] for other in below]
    if len(below) + 1 == width and row[-len(below) :] == labels:
        return not (NUMBER.fullmatch(row[0]) and len(row) == width) and width > 2
    if len(row) < width:
        return False
    if not row[0] and below[0][0]:
        return True
    if any(map(NUMBER.fullmatch, row)):
        return False
    if _columns(row, SOURCES, TARGETS) or _columns(row, XS, YS):
        # Nodes may be called u and v, or x and y. Then they come up again.
        return len(set(row)) > 2 or len(row[0]) > 1 or not any(set(row) & set(r) for r in below)
    return any(
        all(NUMBER.fullmatch(other[column]) for other in below[TOP:][:100] or below[-1:])
        for column in range(min(map(len, below)))
    ) and not any(row[0] in other[:2] or row[1] in other[:2] for other in below)
