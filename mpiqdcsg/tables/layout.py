"""Where a table starts, and whether it has a header. No row is skipped without evidence."""

import itertools
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mpiqdcsg.errors import InputError
from mpiqdcsg.tables.dates import is_date
from mpiqdcsg.tables.numbers import is_missing, is_number
from mpiqdcsg.tables.rows import Row, usual

SAMPLE = 200

HeaderTest = Callable[[Row, list[Row], list[bool]], bool | None]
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
    above = itertools.compress(cells, numeric)
    return [cell for cell in above if not is_missing(cell) and not is_value(cell)]


def survey(origin: str, rows: list[Row], is_header: HeaderTest, header: bool | None) -> Layout:
    """From the first rows that are not blank. `header` is the user's word, if there is one."""
    if not (rows := rows[:SAMPLE]):
        raise InputError(f"{origin} is empty: it has no rows.")
    width = usual(len(row.cells) for row in rows)
    body = [row for row in rows if len(row.cells) == width]
    numeric = [*map(_holds_values, zip(*(row.cells for row in body[1:] or body), strict=True))]
    filled = statistics.median_high(row.filled for row in body)
    used = statistics.median_high(row.used for row in body)

    def spans(row: Row) -> bool:
        fits = len(row.cells) >= used - 1 and row.used <= width and not _is_comment(row)
        return 2 * row.filled > filled and (len(row.cells) == width or fits)

    def only_words(row: Row) -> bool:
        values = any(map(is_value, itertools.compress(row.cells, numeric)))
        return not values and bool(words(row.cells, numeric))

    def apart(at: int) -> bool:
        """Whether there is a blank line above this row, and none below it."""
        gaps = [b.line - a.line > 1 for a, b in itertools.pairwise(rows[max(at - 1, 0) : at + 2])]
        return gaps == [True, False]

    def guess(at: int) -> bool | None:
        return is_header(rows[at], [row for row in body if row.line > rows[at].line], numeric)

    # Text of another width that a blank line sets apart is a title, however full it is.
    odd = itertools.takewhile(lambda row: len(row.cells) != width and row.used != used, rows)
    top = len([row for row in odd if not is_value(row.cells[0])])
    wide = [at for at, row in enumerate(rows) if spans(row) and (at >= top or not apart(top))] or [
        0
    ]
    start = wide[0]
    # Lines of text yield to a row of names that is fuller than they are, or is set apart from them.
    for at in itertools.takewhile(lambda at: words(rows[at].cells, numeric), wide):
        above = [row for row in rows[start:at] if not _is_comment(row)]
        lesser = apart(at) or all(row.filled < rows[at].filled for row in above)
        if only_words(rows[at]) and (
            lesser if header is None else all(len(row.cells) < used for row in above)
        ):
            start = at
    if start and guess(start) is False:
        titles = itertools.takewhile(lambda row: _is_title(row, width, apart(start)), rows[:start])
        start = len(list(titles))
    first = rows[start]
    if header is None and (header := guess(start)) is None:
        raise InputError(
            f"{origin}, line {first.line} could be a header or a row of data: "
            f"{', '.join(first.cells[:6])[:100]}. Correct it, or give --header or --no-header."
        )
    second = rows[start + 1].cells if header and rows[start + 2 :] else []
    # One word in a whole row may be a slip in a row of data.
    units = len(words(second, numeric)) > all(map(str.strip, second))
    units = units and not any(map(is_value, second))
    width = width if spans(first) else min(width, len(first.cells))
    return Layout(start, header, start + header + units, width, numeric)


def _holds_values(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells[-25:] if not is_missing(cell)]
    return 2 * sum(map(is_value, present)) >= len(present) > 0


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith("#")


def _is_title(row: Row, width: int, apart: bool) -> bool:
    """With no header below it, a title is a comment, a single cell, or text that is set apart."""
    text = bool(row.cells[0].strip()) and not is_value(row.cells[0])
    return _is_comment(row) or len(row.cells) == 1 < width or (text and (apart or row.filled == 1))
