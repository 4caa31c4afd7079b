"""What the text in a column means: numbers, dates, or else categories."""

import math
import re
import unicodedata
from collections.abc import Iterable

import numpy as np

from mpiqdcsg.data import limits
from mpiqdcsg.data.table import Column, Reading, Table, Text
from mpiqdcsg.errors import InputError
from mpiqdcsg.tables import dates, numbers
from mpiqdcsg.tables.layout import is_value

_WHOLE = re.compile(r"^(-?\d+)\.0$")
_CODE = re.compile("[A-Z]{2,5}")


def refuse_ids(table: Table, name: str, sample: Iterable[str]) -> None:
    """A column's first few thousand different cells are enough to show that it has too many."""
    if len(sample := list(sample)) > limits.CATEGORIES:
        limits.check_categories(table.source, name, sum(not is_value(cell) for cell in sample))


def interpret(table: Table, name: str, reading: Reading) -> Column:
    """A column as numbers, or as trimmed categories."""
    column = table.columns[name]
    if isinstance(column, Text):
        refuse_ids(table, name, column.levels[: 2 * limits.CATEGORIES])
        column = _trimmed(table, name, column, reading)
        if name not in reading.categorical:
            column = _values(table, name, column, reading)
    if not isinstance(column, Text):
        column = reading.without_codes(column)
        column = Text.of_numbers(column) if name in reading.categorical else column
    if isinstance(column, Text):
        limits.check_categories(table.source, name, len(column.levels))
    return column


def _trimmed(table: Table, name: str, text: Text, reading: Reading) -> Text:
    levels = [unicodedata.normalize("NFC", " ".join(c.strip("\0").split())) for c in text.levels]
    # pandas writes the code 2 as 2.0 in a file where its column has a gap.
    levels = [_WHOLE.sub(r"\1", level) if level[-2:] == ".0" else level for level in levels]
    present = dict.fromkeys(level for level in levels if not reading.is_missing(level))
    if name in reading.with_na:
        present["NA"] = None
    elif "NA" in levels and reading.missing is None and not reading.known and not reading.legacy:
        # Among codes such as EU and APAC, NA may well be North America.
        coded = all(map(_CODE.fullmatch, present))
        if coded and name in reading.categorical:
            present["NA"] = None
        elif coded and present:
            table.notes.append(f"NA counts as missing in {name!r}, unless --categorical names it.")
    code = {level: at for at, level in enumerate(present)}
    return Text(text.spread([code.get(level, -1) for level in levels], -1), list(code))


def _values(table: Table, name: str, text: Text, reading: Reading) -> Column:
    """The column as numbers, if most of it is numbers or dates."""

    def where(level: int) -> str:
        row = int(np.argmax(text.codes == level))
        return f"{table.cell(row, name)}: {text.levels[level][:60]!r}"

    levels = text.levels
    sample = levels[: 2 * limits.CATEGORIES]
    counts = np.bincount(text.codes + 1, minlength=len(levels) + 1)[1 : len(sample) + 1]

    def mostly(fits: list[bool]) -> bool:
        return bool(2 * counts[fits].sum() >= counts.sum()) or sum(fits) > min(20, len(fits) / 2)

    values: list[float | None]
    if all(level.lower() in numbers.TRUTH for level in levels):
        values, kind = [float(numbers.TRUTH[level.lower()]) for level in levels], "truth value"
    elif mostly([numbers.is_number(level) for level in sample]):
        kind, advice = "number", "Name the decimal mark with --decimal . or --decimal ,"
        if reading.decimal:
            values = [numbers.number(level, reading.decimal) for level in levels]
        else:
            values = numbers.parse(levels, where, advice, table.decimal)
    elif not reading.legacy and mostly([dates.is_date(level) for level in sample]):
        values, order = dates.parse(levels, where, reading.date_order, table.date_order)
        kind, table.date_order = "date", order or table.date_order
        table.dates.append(name)
    else:
        return text
    if None in values:
        raise InputError(
            f"{where(values.index(None))} is not a {kind} like the others in its column. Correct "
            f"the cell, list it in --missing, or use --ignore {name!r} or --categorical {name!r}."
        )
    return text.spread(values, math.nan)
