"""What the text in a column means: numbers, however they are written, or else categories."""

import math
import re
import unicodedata
from collections.abc import Iterable

import numpy as np

from mpiqdcsg.data import limits
from mpiqdcsg.data.table import Column, Reading, Table, Text
from mpiqdcsg.errors import InputError

MISSING = frozenset({"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "\\n", "?"})
TRUTH = {"false": 0.0, "true": 1.0}

_DIGITS = r"(?:\d+|[1-9]\d{{0,2}}(?:(?:[{0}]\d\d)*[{0}]\d{{3}}|(?:[{0}]\d{{3}})+))"
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:{_DIGITS.format(groups)}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?|inf(?:inity)?)",
        re.IGNORECASE | re.ASCII,
    )
    for mark, groups in {".": ", '’", ",": ". '’"}.items()
}
_SIMPLE = re.compile(r"-?\d+(?:\.\d+)?", re.ASCII)
_WHOLE = re.compile(r"^(-?\d+)\.0$")
_PLAIN = {
    ".": str.maketrans("", "", ", '’"),
    ",": str.maketrans(",", ".", ". '’"),
}
_CURRENCY = re.compile(r" ?[$€£¥₹] ?")
_LOOKALIKES = str.maketrans("−–\u00a0\u202f\u2009", "--   ")
_LONGEST_NUMBER = 400


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def number(cell: str, mark: str) -> float | None:
    """The cell's value if `mark` is the decimal mark, or None if it is then no number."""
    if len(cell) > _LONGEST_NUMBER:
        return None
    if mark == "." and _SIMPLE.fullmatch(cell):
        return float(cell)
    text, divisor = _CURRENCY.sub("", cell.translate(_LOOKALIKES), count=1).strip(), 1
    if text.startswith("(") and text.endswith(")"):
        text, divisor = text[1:-1].strip(), -1
    elif text.endswith("-"):  # as accounts write it
        text, divisor = text[:-1], -1
    if text.endswith("%"):
        text, divisor = text[:-1].rstrip(), 100 * divisor
    if not _NUMBER[mark].fullmatch(text):
        return None
    return float(text.translate(_PLAIN[mark])) / divisor


def is_number(cell: str) -> bool:
    return number(cell, ".") is not None or number(cell, ",") is not None


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell proves: 1,5 proves the comma, and 1,500 nothing."""
    marks = set()
    for cell in cells:
        point, comma = number(cell, "."), number(cell, ",")
        if (point is None) != (comma is None):
            marks.add("." if comma is None else ",")
    return marks


def refuse_ids(table: Table, name: str, sample: Iterable[str]) -> None:
    """A column's first few thousand different cells are enough to show that it has too many."""
    limits.check_categories(table.source, name, sum(not is_number(cell) for cell in sample))


def interpret(table: Table, name: str, reading: Reading) -> Column:
    """A column as numbers, or as trimmed categories."""
    column = table.columns[name]
    if not isinstance(column, Text):
        if name not in reading.categorical:
            return column
        values, codes = np.unique(column, return_inverse=True)
        column = Text(codes, Text.of(values.tolist()).levels)
    refuse_ids(table, name, column.levels[: 2 * limits.CATEGORIES])
    text = _trimmed(column)
    if name not in reading.categorical:
        if all(level.lower() in TRUTH for level in text.levels):
            return text.spread([TRUTH[level.lower()] for level in text.levels], math.nan)
        if _mostly_numbers(text):
            return _numbers(table, name, text, reading)
    limits.check_categories(table.source, name, len(text.levels))
    return text


def _trimmed(text: Text) -> Text:
    merged: dict[str, int] = {}
    levels = (
        unicodedata.normalize("NFC", " ".join(level.strip("\0").split())) for level in text.levels
    )
    # pandas writes the code 2 as 2.0 in a file where its column has a gap.
    levels = (_WHOLE.sub(r"\1", level) for level in levels)
    codes = [-1 if is_missing(level) else merged.setdefault(level, len(merged)) for level in levels]
    return Text(text.spread(codes, -1), list(merged))


def _mostly_numbers(text: Text) -> bool:
    numeric = np.array([is_number(level) for level in text.levels])
    cells = np.bincount(text.codes + 1, minlength=len(numeric) + 1)[1:]
    return bool(
        2 * cells[numeric].sum() >= cells.sum() or numeric.sum() > min(20, len(numeric) / 2)
    )


def _numbers(table: Table, name: str, text: Text, reading: Reading) -> Column:
    def where(level: int) -> str:
        row = int(np.argmax(text.codes == level))
        return f"{table.cell(row, name)}: {text.levels[level][:60]!r}"

    def misfits(mark: str) -> tuple[int, bool]:
        unfit = sum(number(level, mark) is None for level in sample)
        return unfit, mark != (table.decimal or ".")

    sample = [level for level in text.levels if "," in level or "." in level][:1000]
    mark = reading.decimal or min(".,", key=misfits)
    values = [number(level, mark) for level in text.levels]
    if None in values:
        raise InputError(
            f"{where(values.index(None))} is not a number like the others in its column. Correct "
            f"the cell, remove the row, or use --ignore {name!r} or --categorical {name!r}."
        )
    if not (table.decimal or reading.decimal or decimal_marks(sample)):
        for level, cell in enumerate(text.levels):
            if "," in cell and (other := number(cell, ",")) is not None:
                raise InputError(
                    f"{where(level)} could be {values[level]:g} or {other:g}. "
                    "Name the decimal mark with --decimal . or --decimal ,"
                )
    return text.spread(values, math.nan)
