"""Text as rows of cells, for the three kinds of table: edge lists, matrices and positions."""

import csv
import math
import re
import unicodedata
from dataclasses import dataclass, field
from decimal import Decimal

from mpiqdcsg.errors import InputError
from mpiqdcsg.network.graph import INTEGER

MAX_LINES = 2_500_000
NUMBER = re.compile(r"[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]{1,3})?")
# A spreadsheet's #N/A or #REF! is a bad cell, not a comment.
COMMENT = re.compile(r'[ \t"]*(#(?!N/A|[A-Z/0]+[!?])|%|//|```|sep=)')
TRUTH = {"True": "1", "TRUE": "1", "true": "1", "False": "0", "FALSE": "0", "false": "0"}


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
    if cell.isdecimal() and cell[0] != "0":
        return cell
    if len(cell) < 60 and "," not in cell and abs(number(cell)) < 1e30:
        value = Decimal(cell)
        return str(int(value)) if value == int(value) else cell
    return cell


def is_fraction(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell)) and not INTEGER.fullmatch(node(cell.replace(",", ".")))


def split(origin: str, text: str) -> Sheet:
    """The table in this text, less its comments and blank rows."""
    if "\0" in text:
        raise InputError(f"{origin} is not UTF-8 text. Save it as UTF-8.")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{origin} has over {MAX_LINES:,} lines, the limit for a table.")
    # networkx.write_edgelist ends each line with a dictionary.
    lines = {
        place: line.partition("{")[0] if line.endswith("}") else line
        for place, line in enumerate(text.split("\n"), 1)
        if line.strip() and not COMMENT.match(line)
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
    return sheet


def _separator(lines: list[str]) -> str:
    """The first of the usual separators that most lines have."""
    sample = [line.partition(" #")[0] for line in lines[-100:]]
    return next((s for s in ";|\t," if 2 * sum(s in line for line in sample) > len(sample)), " ")


def _cells(line: str, separator: str) -> list[str]:
    if separator == " " or (separator == "\t" and "\t" not in line.strip()):
        line, separator = " ".join(line.partition(" #")[0].split()), " "
    if '"' in line:
        row = next(csv.reader([line + "\n"], delimiter=separator, skipinitialspace=True))
        if row[-1].endswith("\n"):
            raise csv.Error("a quotation mark is not closed on this line")
    else:
        row = line.partition(" # ")[0].split(separator)
    if not line.isascii():
        row = [unicodedata.normalize("NFKC", cell) for cell in row]
    row = [TRUTH.get(cell, cell) for cell in map(str.strip, row)]
    while row and not row[-1]:
        row.pop()
    return row
