"""Tells an edge list, a matrix and a table of positions apart, or says that it cannot."""

import math

from mpiqdcsg.errors import InputError
from mpiqdcsg.network.readers.cells import Sheet, is_fraction, number
from mpiqdcsg.network.readers.headings import AXES, ENDS, columns, repeats_labels

WIDEST = 4
"""Without a header, the most columns of an edge list or of positions."""


def kind(sheet: Sheet, has_radius: bool) -> str:
    """`edges`, `matrix` or `positions`."""
    rows, header = sheet.rows, sheet.header
    width = max(map(len, rows))
    if repeats_labels(header, rows):
        return "matrix"
    if columns(header, ENDS):
        return "edges"
    if has_radius or columns(header, AXES):
        return "positions"
    if _is_square(sheet) and _must_be_matrix(sheet):
        return "matrix"
    if _is_square(sheet) and width > 2:
        raise _either(sheet, "an adjacency matrix", "--graph-format matrix")
    # A matrix with a row or a column missing must not pass for an edge list.
    if min(len(rows), width) > 2 and all(set(row[:2]) <= {"0", "1"} for row in rows):
        return "matrix"
    if width > WIDEST and not any(math.isnan(number(cell)) for cell in rows[-1][1:]):
        return "edges" if header and len(rows) > 2 * width else "matrix"
    if any(is_fraction(cell) for cell in rows[0][:2] + rows[-1][:2]):
        return "positions"
    if _may_be_positions(sheet):
        raise _either(sheet, "node positions (id x y)", "--radius R")
    return "edges"


def _is_square(sheet: Sheet) -> bool:
    rows = sheet.rows
    return all(len(row) == len(rows) for row in rows) and not math.isnan(number(rows[0][0]))


def _must_be_matrix(sheet: Sheet) -> bool:
    """A square table of a few rows could also list a few edges."""
    n = len(sheet.rows)
    if n > WIDEST or n == 1:
        return True
    values = [[number(cell) for cell in row] for row in sheet.rows]
    return all(0 <= value <= 1 for row in values for value in row) or all(
        values[i][j] == (values[j][i] if i != j else 0) for i in range(n) for j in range(n)
    )


def _may_be_positions(sheet: Sheet) -> bool:
    """Whether each row has an id of its own, and then two or three numbers."""
    rows = sheet.rows
    return len({row[0] for row in rows}) == len(rows) and all(
        len(row) > 2 and not math.isnan(number(row[1]) + number(row[2])) for row in rows
    )


def _either(sheet: Sheet, other: str, option: str) -> InputError:
    return InputError(
        f"{sheet.origin} could be an edge list or {other}. "
        f"Say which, with --graph-format edges or with {option}."
    )
