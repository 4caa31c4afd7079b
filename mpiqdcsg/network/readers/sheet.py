"""The table in a network's file, which may hold links, a matrix or positions."""

import itertools
import math
import operator
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

import numpy as np

from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array
from mpiqdcsg.tables import layout, numbers, rows
from mpiqdcsg.tables.numbers import TRUTH, is_number
from mpiqdcsg.tables.rows import Row

MAX_LINES = 2_500_000
ENDS = (
    ("source", "src", "from", "u", "node1", "nodea", "tail", "start", "origin", "fromnodeid"),
    ("target", "dst", "to", "v", "node2", "nodeb", "head", "end", "destination", "tonodeid"),
)
AXES = ("x", "lon", "long", "lng", "longitude", "easting"), ("y", "lat", "latitude", "northing")
# A spreadsheet's #N/A or #REF! is a bad cell, not a comment.
_COMMENT = re.compile(r'[ \t"]*(#(?!N/A|[A-Z/0]+[!?])|%|//|```|sep=)')
_TRUTH = {f(word): str(TRUTH[word]) for word in TRUTH for f in (str, str.title, str.upper)}
_TUPLE = r"\((?:[^()]|\([^()]*\))*\)"
_DECIMAL = re.compile(r"[+-]?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})([eE][+-]?[0-9]{1,2})?")


@dataclass
class Sheet:
    """A table's rows, without trailing empty cells, and the line of the file that each was on."""

    origin: str
    rows: list[list[str]]
    lines: list[int]
    ragged: bool
    header: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    attributed: bool = False
    """Whether lines ended in a dictionary, as networkx writes them."""

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.origin}, line {self.lines[row]}: {problem}")

    def either(self, other: str, option: str) -> InputError:
        return InputError(
            f"{self.origin} could be an edge list or {other}. "
            f"Say which, with --graph-format edges or with {option}."
        )

    def numbers(self, columns: Sequence[int]) -> Array:
        """These columns of every row. A matrix has few distinct cells, so each is parsed once."""
        # Asked for one column, itemgetter would give no tuple.
        pick, padding = operator.itemgetter(*columns, 0), [""] * (max(columns) + 1)
        table = [pick(row + padding[len(row) :])[:-1] for row in self.rows]
        cells = list(dict.fromkeys(itertools.chain.from_iterable(table)))

        def where(at: int) -> str:
            row = next(place for place, row in enumerate(table) if cells[at] in row)
            column = columns[table[row].index(cells[at])]
            return f"{self.origin}, line {self.lines[row]}: column {column + 1}"

        values = numbers.parse(cells, where, "Write it with a decimal point, and no comma.")
        for at, value in enumerate(values):
            if value is None or not math.isfinite(value):
                raise InputError(f"{where(at)} needs a number, and has {cells[at][:40]!r}.")
        value_of = dict(zip(cells, values, strict=True))
        every = map(value_of.__getitem__, itertools.chain.from_iterable(table))
        return np.fromiter(every, float).reshape(len(table), -1)


def node(cell: str) -> str:
    """A node's id. Whole numbers have one spelling, so 7, 07, 7.0 and 7.000e+00 are one node."""
    if (cell.isdecimal() and cell[0] != "0") or not _DECIMAL.fullmatch(cell):
        return cell
    return str(int(value)) if (value := Decimal(cell)) == int(value) and abs(value) < 1e30 else cell


def is_fraction(cell: str) -> bool:
    return ((numbers.number(cell, ".") or numbers.number(cell, ",") or 0) % 1) > 0


def columns(header: list[str], pair: tuple[tuple[str, ...], ...]) -> list[int]:
    """The two columns that a header calls by the words of `ENDS` or `AXES`, or none."""
    parts = [re.findall(r"[^\W_]+", re.sub(r"[(\[].*", "", cell.lower())) for cell in header]
    # A first word, as in from_bus, counts only on the left: further along it is start_date.
    for words in ["".join(part) for part in parts], ["".join(part[:1]) for part in parts[:3]]:
        found = [[words.index(word) for word in choices if word in words] for choices in pair]
        if all(found):
            return [places[0] for places in found]
    return []


def repeats_labels(header: list[str], body: list[list[str]]) -> bool:
    """Whether the header names, after a corner, the same nodes as the first column does."""
    if len(header) - len(body) not in (0, 1) or (len(body[0]) != len(body) + 1 and header[0]):
        return False
    labels = {row[0] for row in body}
    return len(labels) == len(body) and labels == set(header[-len(body) :])


def from_text(origin: str, text: str, stated: str | None) -> Sheet:
    """The table in this text, less its comments. `stated` is its format, if that is known."""
    bare = stated == "adjlist"  # which has no title and no header
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{origin} has over {MAX_LINES:,} lines, the limit for a table.")
    lines = [line.partition("{")[0] if line.endswith("}") else line for line in text.split("\n")]
    comments = dict(itertools.compress(enumerate(lines), map(_COMMENT.match, lines)))
    top = (re.sub(_TUPLE, "0", line[:9999]) for at, line in enumerate(lines) if at not in comments)
    top = (line.partition(" #")[0] for line in top)
    if bare:  # most rows of an adjacency list may be a single node
        sample = "".join(itertools.islice(top, 100))
        separator = next((mark for mark in rows.SEPARATORS if mark in sample), " ")
    else:
        separator = rows.find_separator(top, " ")
    edge = r"\s" if separator == " " else re.escape(separator)
    # Where a name in the second column starts with #, so may one in the first.
    tagged = rf'(?m)^[^#%\n{edge}]+{edge}"?#(?!N/A|[A-Z/0]+[!?])\w'
    hashed = separator != " " and comments and re.search(tagged, text)
    for at, line in comments.items():
        if not (hashed and re.match(rf'"?#\w[^{edge}]*{edge}', line)):
            lines[at] = ""
    tuples = re.compile(rf"(?<![^{edge}]){_TUPLE}(?![^{edge}])")

    def tidy(line: str) -> str:
        if separator == " " or '"' not in line:
            line = line.partition(" #" if separator == " " else " # ")[0]
        if separator == "\t" and "\t" not in line.strip():
            line = "\t".join(line.split())
        return (tuples.sub(r'"\g<0>"', line) if "(" in line and '"' not in line else line) + "\n"

    untidy = separator != " " or " #" in text or "(" in text
    found = rows.split(origin, map(tidy, lines) if untidy else lines, separator, strict=False)
    sheet = _sheet(origin, found, stated)
    for at, line in itertools.islice(comments.items(), 20):
        pair = re.match(rf"#\w[^{edge}]*{edge}([^{edge}]+)", line)
        if pair and not lines[at] and not bare and _recurs([pair[1]], sheet.rows):
            sheet.notes.append(f"took line {at + 1}, {line[:40]!r}, for a comment")
    sheet.attributed = bool("}" in text and re.search(r"(?m)^[^#\n].*\}$", text))
    return sheet


def from_workbook(origin: str, content: bytes, stated: str | None) -> Sheet:
    found, notes = rows.worksheet(origin, content)
    sheet = _sheet(origin, found, stated)
    sheet.notes += notes
    return sheet


def _sheet(origin: str, found: Iterable[Row], stated: str | None) -> Sheet:
    body, lines, widths = list[list[str]](), list[int](), list[int]()
    for line, cells in found:
        if "\n" in (joined := "".join(cells)):
            raise InputError(f"{origin}, line {line}: a quotation mark is not closed on this line.")
        cells = cells if joined.isascii() else [unicodedata.normalize("NFKC", c) for c in cells]
        if not joined.isdecimal():  # whole numbers, as most large files have, need no tidying
            cells = [_TRUTH.get(cell, cell) for cell in map(str.strip, cells)]
        width = len(cells)
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            body.append(cells)
            lines.append(line)
            widths.append(width)
    padded = ([*row, *[""] * (n - len(row))] for row, n in zip(body, widths, strict=True))
    head = [*map(Row, lines[: layout.SAMPLE], padded, strict=False)]
    at, start = (None, 0) if stated == "adjlist" else _headings(origin, head, body, stated)
    if start == len(body):
        raise InputError(f"{origin} is empty: it lists no links and no nodes.")
    end = len(body) if stated == "adjlist" else _end(body, lines, start)
    header, ragged = [] if at is None else body[at], len(set(widths[start:end])) > 1
    sheet = Sheet(origin, body[start:end], lines[start:end], ragged, header)
    sheet.notes += [f"took {row[0][:40]!r} for a note under the table" for row in body[end:][:1]]
    for place, row in enumerate(body[:start]):
        if place != at and row[1:] and _recurs(row if at is None else row[:1], sheet.rows):
            raise InputError(
                f"{origin}, line {lines[place]} names nodes, but is not like the rows under it. "
                "Put # before it if it is a title, or give --graph-format adjlist."
            )
        if place != at or not (len(sheet.rows[0]) > 2 or _is_understood(row)):
            sheet.notes.append(f"took {' '.join(row).strip()[:40]!r} for a heading")
    if not any(row[0] for row in sheet.rows):
        margin = min(next(at for at, cell in enumerate(row) if cell) for row in sheet.rows)
        sheet.rows, sheet.header = [row[margin:] for row in sheet.rows], header[margin:]
    return sheet


def _headings(
    origin: str, head: list[Row], body: list[list[str]], stated: str | None
) -> tuple[int | None, int]:
    """The place of the header, if there is one, and of the first row of data."""

    def is_header(candidate: Row, below: list[Row], numeric: list[bool]) -> bool:
        row, under = body[at := head.index(candidate)], body[at + 1 :]
        values = [cell for cell in row if is_number(cell)]
        if not row[0] and (not under or under[0][0]):  # pandas and R leave the corner empty
            return not values or values == [str(place) for place in range(max(2, len(row) - 1))]
        named = _is_understood(row) or bool(row[1:] and layout.words(row, numeric))
        return named and not values and not _recurs(row, under)  # nodes may be called u and v

    def is_title(row: Row) -> bool:
        """As a link, a line that names no other line's nodes could not be part of the network."""
        odd = len(row.cells) != width and row.cells[0] and not is_number(row.cells[0])
        under = body[head.index(row) + 1 :]
        return bool(odd) and not any(_recurs([cell], under) for cell in row.cells[:20])

    def is_known(at: int) -> bool:
        row, under = body[at], body[at + 1 :]
        if len(under) > 1 and repeats_labels(row, under):
            return not is_number(row[0]) or len(row) < len(under[0])
        return _is_understood(row) and is_header(head[at], [], [])

    width = rows.usual(len(row.cells) for row in head)
    known = next(filter(is_known, range(len(head[:12]))), None)
    top = len(list(itertools.takewhile(is_title, head[:12]))) if known is None else known
    option = None if stated else "--graph-format"
    found = layout.survey(origin, head[top:], is_header, known is not None or None, option)
    return top + found.start if found.header else None, top + found.body


def _end(body: list[list[str]], lines: list[int], start: int) -> int:
    """Where the table ends. Sentences may follow it after a blank line."""
    end = len(body)
    while end > start + 1 and len(body[end - 1]) == 1 and " " in body[end - 1][0]:
        end -= 1
    return end if end < len(body) and lines[end] > lines[end - 1] + 1 else len(body)


def _is_understood(header: list[str]) -> bool:
    return bool(columns(header, ENDS) or columns(header, AXES))


def _recurs(row: list[str], below: list[list[str]]) -> bool:
    """Whether the row starts with nodes that later rows have too."""
    firsts = {cell for cell in row[:2] if cell}
    return any(not firsts.isdisjoint(other[:2]) for other in below)
