"""Where a table starts, and whether it has a header. No row is skipped without evidence."""

import itertools
import re
import statistics
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from mpiqdcsg.errors import InputError
from mpiqdcsg.tables.dates import is_date
from mpiqdcsg.tables.numbers import is_missing, is_number
from mpiqdcsg.tables.rows import Row, usual

SAMPLE = 200
_UNIT = re.compile(
    r"[(\[].*[)\]]|.{0,4}[/%°²³$€£].{0,4}|[-+=:]+|[kmcµμnMG]?(m|g|s|l|L|Wh?|V|Pa|Hz|J|mol)|EUR|USD|GBP|h"
    r"|hPa|min|ppm|deg.?|(year|month|day|hour|second)s|percent|units?|text|string|number|float|int"
)

type HeaderTest = Callable[[Row, list[Row], list[bool]], bool | None]
"""Given the rows below and the columns of values, whether a row names columns; None if unsure."""


class Layout(NamedTuple):
    start: int
    """The table's first row. Any before it are titles."""
    header: bool
    body: int
    """The first row of data, after any header and any row of units."""
    width: int
    numeric: list[bool]
    """For each column, whether it seems to hold values: numbers or dates."""


def is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def words(cells: Sequence[str], numeric: Sequence[bool]) -> list[str]:
    """The row's words in columns that hold values."""
    return [cell for cell in itertools.compress(cells, numeric) if _is_word(cell)]


def survey(
    origin: str,
    rows: list[Row],
    is_header: HeaderTest,
    header: bool | None,
    option: str | None,
    names: Collection[str] = (),
) -> Layout:
    """From the first rows that are not blank.

    `header` is the user's word, if there is one. Where the start is in doubt, the user is asked
    for `option`. A header is likely to have one of `names`, which are in lower case. Without
    any, names do not matter, and the last row of them will do.
    """
    if not (rows := rows[:SAMPLE]):
        raise InputError(f"{origin} is empty: it has no rows.")
    sample = _Sample(rows, is_header, names)
    first, top = sample.after_title(header), sample.top
    starts = sample.starts(first, header)
    start, *rivals = starts if names else starts[-1:]
    named = sample.guess(start) if header is None else header
    under = rows[start + 1 : -1][:3] if named else []
    body = start + bool(named) + len([*itertools.takewhile(sample.continues_header, under)])
    if header is None and option:
        apart = first < top and (sample.guess(top) is not False or _are_facts(rows, body, top))
        if named is None or rivals or apart:
            raise InputError(
                f"{origin}, line {rows[start].line} could be a title, a header or a row of data: "
                f"{', '.join(rows[start].cells[:6])[:100]}. Put # before each line of a title, or "
                f"else give {option}."
            )
    width = sample.width if sample.spans(start) else min(sample.width, len(rows[start].cells))
    return Layout(start, bool(named), body, width, sample.numeric)


class _Sample:
    """A table's first rows, and what most of them are like."""

    def __init__(self, rows: list[Row], is_header: HeaderTest, names: Collection[str]) -> None:
        self.rows, self.is_header, self.names, self.top = rows, is_header, names, _set_apart(rows)
        self.width = max(usual(len(row.cells) for row in at) for at in (rows, rows[self.top + 5 :]))
        self.body = body = [row for row in rows if len(row.cells) == self.width]
        self.filled = statistics.median_high(row.filled for row in body)
        self.used = statistics.median_high(row.used for row in body)
        columns = [*zip(*(row.cells for row in body[1:] or body), strict=True)]
        self.numeric = [*map(_holds_values, columns)]
        self.levels = [{*cells[len(cells) // 2 :]} - {""} for cells in columns]

    def after_title(self, header: bool | None) -> int:
        """A block that is set apart is a title, unless it fits the table and no header follows."""
        block = [self.rows[at] for at in range(self.top) if self.spans(at)]
        if not (
            fitting := [row for row in block if row.used >= self.used and not _is_comment(row)]
        ):
            return self.top
        if header is False:
            return self.top * any(words(row.cells, self.numeric) for row in fitting)
        short = 2 * self.top <= len(self.rows)
        headed = self.headings(self.top) and not _has_units(self.rows[self.top])
        return self.top if short and headed and not header else 0

    def starts(self, first: int, header: bool | None) -> list[int]:
        """The row that starts the table, and any others with as good a claim."""
        rows, found = self.rows, self.headings(first)
        wide = [at for at in range(first, len(rows)) if self.spans(at)]
        if header is None and found:
            return found
        if header is None:
            found = [at for at in wide if not _is_comment(rows[at]) or self.guess(at)][:1]
        else:
            found = (found or wide)[:1] + [at for at in wide if len(rows[at].cells) >= self.used]
        if (start := min(found, default=first)) and self.guess(start) is False:
            titles = itertools.takewhile(lambda row: _is_title(row, self.width), rows[first:start])
            return [first + len([*titles])]
        return [start]

    def headings(self, first: int) -> list[int]:
        """Of the rows from `first` down to the data, those with the best claim to be the header."""
        merits: dict[int, tuple[int, bool, bool, bool]] = {}
        for at in itertools.takewhile(self.is_no_data, range(first, len(self.rows))):
            row = self.rows[at]
            if self.spans(at) and not (at - 1 in merits and _has_units(row)) and self.guess(at):
                asked = any(cell.strip().lower() in self.names for cell in row.cells)
                merits[at] = (
                    row.used,
                    not _is_comment(row),
                    asked,
                    not any(map(is_value, row.cells)),
                )
        return [at for at in merits if merits[at] == max(merits.values())]

    def guess(self, at: int) -> bool | None:
        below = [row for row in self.body if row.line > self.rows[at].line]
        return self.is_header(self.rows[at], below, self.numeric)

    def spans(self, at: int) -> bool:
        row = self.rows[at]
        fits = len(row.cells) >= self.used - 1 and row.used <= self.width and not _is_comment(row)
        return 2 * row.filled > self.filled and (len(row.cells) == self.width or fits)

    def is_no_data(self, at: int) -> bool:
        cells, numeric = self.rows[at].cells, self.numeric
        shared = (c for c, levels in zip(cells, self.levels, strict=False) if c in levels)
        if any(numeric):
            odd = words(cells, numeric) or not any(
                map(is_value, itertools.compress(cells, numeric))
            )
        else:  # new words are odd only among few categories
            odd = all(4 * len(levels) <= len(self.body) for levels in self.levels)
        return not self.spans(at) or (bool(odd) and not any(map(_is_word, shared)))

    def continues_header(self, row: Row) -> bool:
        """One word in a whole row may be a slip in a row of data, unless it is a unit."""
        enough = 1 if row.filled < len(row.cells) or _has_units(row) else 2
        return len(words(row.cells, self.numeric)) >= enough and not any(map(is_value, row.cells))


def _is_word(cell: str) -> bool:
    return not is_missing(cell) and not is_value(cell)


def _holds_values(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells[-25:] if not is_missing(cell)]
    return 2 * sum(map(is_value, present)) >= len(present) > 0


def _set_apart(rows: list[Row]) -> int:
    """How many lines at the top end in a blank one, and each start with a label of their own."""
    gaps = [b.line - a.line > 1 + "".join(a.cells).count("\n") for a, b in itertools.pairwise(rows)]
    labels = Counter(row.cells[0] for row in rows)

    def is_labelled(row: Row) -> bool:
        label = row.cells[0]
        return _is_comment(row) or row.filled == 1 or (labels[label] == 1 and not is_value(label))

    top = itertools.takewhile(lambda at: is_labelled(rows[at]), range(len(gaps) - 1))
    return max((at + 1 for at in top if gaps[at] and not gaps[at + 1]), default=0)


def _are_facts(rows: list[Row], start: int, gap: int) -> bool:
    """Whether rows such as `Height,12` share no word with a table that has no other gap."""
    block, below = rows[start:gap], rows[gap:]
    said = {cell for row in block for cell in row.cells if _is_word(cell)}
    unbroken = below[-1].line - below[0].line < len(below) + 2
    return bool(block) and unbroken and all(said.isdisjoint(row.cells) for row in below)


def _has_units(row: Row) -> bool:
    """Whether half of the cells are units, or are repeated, as no name is."""
    uses = Counter(filter(None, map(str.strip, row.cells)))
    return 2 * sum(n for cell, n in uses.items() if n > 1 or _UNIT.fullmatch(cell)) >= row.filled


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith("#")


def _is_title(row: Row, width: int) -> bool:
    """With no header below it and no blank line, a title is a comment or a single cell."""
    text = bool(row.cells[0].strip()) and not is_value(row.cells[0])
    return _is_comment(row) or len(row.cells) == 1 < width or (text and row.filled == 1)
