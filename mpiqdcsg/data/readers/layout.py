"""Where the table is in a text file: its separator, title, header and kinds of column."""

import csv
import itertools
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mpiqdcsg.data import limits
from mpiqdcsg.data.cells import is_missing, is_number
from mpiqdcsg.data.readers import files
from mpiqdcsg.data.readers.header import is_header, words
from mpiqdcsg.data.table import Reading
from mpiqdcsg.errors import InputError

SEPARATORS = ("\t", ";", "|", ",", " ")
"""Most telling first. A space stands for any run of spaces and tabs."""
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
HEAD_LINES, HEAD_CHARACTERS = 2 * limits.CATEGORIES, 1 << 21
SAMPLE_ROWS = 100


class Record(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def used(self) -> int:
        """The number of cells, less the blank ones at the end."""
        blank = itertools.takewhile(lambda cell: not cell.strip(), reversed(self.cells))
        return len(self.cells) - len(list(blank))


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str] | None
    width: int
    numeric: list[bool]
    """For each column, whether it seems to hold numbers."""
    head: list[Record]
    """The first rows of data."""
    notes: list[str]


def records(path: Path, lines: Iterable[str], separator: str) -> Iterator[Record]:
    """Every record, with the line on which it starts. An empty line has no cells."""
    if separator == " ":
        # numpy.savetxt puts "# " before its header, and that is no cell.
        lines = (re.sub("^# +", "#", line.replace("\t", " ").strip()) + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield Record(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: {error}. Check the quotation marks there."
        ) from None


def survey(path: Path, reading: Reading) -> Layout:
    with files.as_text(path) as file:
        lines, size = list[str](), 0
        while len(lines) < HEAD_LINES and (line := file.readline()):
            lines.append(line)
            if (size := size + len(line)) > HEAD_CHARACTERS and len(lines) > 10:
                break
        if "\0" in "".join(lines[:1]):
            raise UnicodeDecodeError("utf-8", b"", 0, 1, "a binary file, or UTF-16")
        separator = _separator(path, lines, reading.separator)
        found = records(path, itertools.chain(lines, file), separator)
        head = itertools.takewhile(lambda record: record.line <= len(lines), found)
        rows = [record for record in head if record.filled]
    if not rows:
        raise InputError(f"{path} is empty. Give a file with rows of data.")
    sample = rows[: 2 * SAMPLE_ROWS]
    width = _usual(len(row.cells) for row in sample)
    limits.check_columns(str(path), width)
    if width == 1 and reading.known is None:
        raise InputError(
            f"{path} seems to have one column, but needs features and a target. If it has more, "
            "name the character between them with --separator."
        )
    body = [row for row in sample if len(row.cells) == width]
    numeric = [*map(_seems_numeric, zip(*(row.cells for row in body[1:] or body), strict=True))]
    at = _start(sample, body, numeric)
    first, header = rows[at], None
    notes = [f"Skipped the text above the table, which starts on line {first.line}."] if at else []
    data, where = rows[at:], f"{path}, line {first.line}"
    below = [row.cells for row in body if row.line > first.line]
    if is_header(where, first.cells, below, numeric, reading):
        header, data = _names(first, below), data[1:]
        if data and first.used > (cells := max(len(row.cells) for row in data)):
            raise InputError(
                f"{where} has {first.used} names, but the rows have {cells} cells. Put names "
                f"that contain {separator!r} in double quotes."
            )
        second = data[0].cells if data else []
        if len(words(second, numeric)) > 1 and not any(map(is_number, second)):
            notes.append(f"Skipped line {data.pop(0).line}, a second row of headings.")
    numeric += [False] * (len(header or ()) - width)
    return Layout(separator, header, len(numeric), numeric, data, notes)


def _separator(path: Path, lines: list[str], given: str | None) -> str:
    if given is not None:
        separator = SEPARATOR_NAMES.get(given, given)
        if len(separator) != 1 or separator in '"\r\n':
            raise InputError(f"--separator is {given!r}, but must be one character, tab or space.")
        return separator
    sample = [line for line in lines if line.strip()][:SAMPLE_ROWS]

    def merit(separator: str) -> tuple[bool, float, int]:
        """Whether it cuts most rows alike, the share of numbers among their cells, and how many."""
        rows = list(csv.reader(sample, delimiter=separator, skipinitialspace=True))
        width = _usual(len(row) for row in rows if len(row) > 1)
        alike = [row for row in rows if len(row) == width]
        cells = [cell for row in alike[-10:] for cell in row[:100] if cell.strip()]
        numbers = sum(map(is_number, cells)) / max(len(cells), 1)
        prose = separator == " " and not numbers
        return 2 * len(alike) >= len(rows) and not prose, numbers, 0 if prose else len(alike)

    try:
        return max(SEPARATORS, key=merit)
    except csv.Error as error:
        raise InputError(f"{path} is not a table or a LIBSVM file: {error}.") from None


def _usual(counts: Iterable[int]) -> int:
    tally = Counter(counts)
    return max(reversed(tally), key=tally.__getitem__, default=0)


def _seems_numeric(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells[-25:] if not is_missing(cell)]
    return 2 * sum(map(is_number, present)) >= len(present) > 0


def _start(rows: list[Record], body: list[Record], numeric: list[bool]) -> int:
    """The position of the table's first row: below any title, comments and names of groups."""
    filled = statistics.median_high(row.filled for row in body)
    used = statistics.median_high(row.used for row in body)
    full = [
        at
        for at, row in enumerate(rows)
        if 2 * row.filled > filled
        and len(row.cells) >= used - 1
        and (len(row.cells) == len(body[0].cells) or not row.cells[0].startswith("#"))
    ] or [0]
    start = full[0]
    for at, following in itertools.pairwise(full):
        row, below = rows[at], rows[following]
        if not (words(row.cells, numeric) and words(below.cells, numeric)):
            break
        apart = below.line > row.line + 1 or row.filled < below.filled
        if apart or row.cells[0].startswith("#"):
            start = following
    return start


def _names(header: Record, below: list[list[str]]) -> list[str]:
    first, *rest = header.cells
    names = [first.removeprefix("#").strip() or first, *rest]
    used = max((Record(0, cells).used for cells in below), default=0)
    if len(names) == used - 1 and len({cells[0] for cells in below}) == len(below):
        return ["", *names]  # R leaves the column of row names out of the header
    return names
