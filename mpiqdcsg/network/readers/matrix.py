"""Square matrices, of links or of weights: as text, with or without labels, or as arrays."""

from dataclasses import replace
from typing import Any

import numpy as np

from mpiqdcsg.errors import InputError
from mpiqdcsg.network.graph import Listing, check_size
from mpiqdcsg.network.matrices import SquareMatrix
from mpiqdcsg.network.readers import objects
from mpiqdcsg.network.readers.sheet import Sheet, node, repeats_labels


def only_one(origin: str, arrays: dict[str, Any]) -> Any:
    """An archive's only matrix, or its only square one."""
    found = [array for array in arrays.values() if array.ndim == 2]
    if len(found := [array for array in found if len(set(array.shape)) == 1] or found) != 1:
        raise InputError(f"{origin} must hold one square matrix, and has {list(arrays)[:8]}.")
    return found[0]


def _from_sheet(sheet: Sheet) -> SquareMatrix:
    first = int(repeats_labels(sheet.header, sheet.rows))
    n, width = len(sheet.rows), max(map(len, sheet.rows)) - first
    if n > 1 and not sheet.header and sheet.rows[0] == [str(i) for i in range(n - 1)]:
        # The column numbers that pandas writes above a matrix.
        header, *rows = sheet.rows
        return _from_sheet(replace(sheet, rows=rows, lines=sheet.lines[1:], header=header))
    if width != n and not first:
        raise InputError(
            f"{sheet.origin} has {n} rows and {width} columns, but a matrix is square. "
            "Labels must be the same along its top and side. For an edge list, give "
            "--graph-format edges."
        )
    for place, row in enumerate(sheet.rows):
        if first:  # between labels, a spreadsheet's empty cell means no link
            row[1:] = [cell or "0" for cell in row[1:]] + ["0"] * (n + 1 - len(row))
        if len(row) != n + first:
            raise sheet.error(place, f"this row has {len(row) - first} entries, not {n}.")
    values = sheet.numbers(range(first, first + n))
    labels = [node(cell) for cell in sheet.header[-n:]] if len(sheet.header) >= n else None
    if first:
        row_of = {row[0]: place for place, row in enumerate(sheet.rows)}
        values = values[[row_of[cell] for cell in sheet.header[-n:]]]
    return read(sheet.origin, values, labels)


def read(origin: str, source: Any, labels: list[str] | None = None) -> SquareMatrix:
    """From a sheet, a NumPy array, nested lists, a SciPy sparse matrix or a data frame."""
    if isinstance(source, Sheet):
        return _from_sheet(source)
    if isinstance(source, Listing):
        raise InputError(f"{origin} lists links, but weights are a matrix.")
    array = source if hasattr(source, "tocoo") else objects.numbers(origin, source)
    if len(array.shape) != 2 or array.shape[0] != array.shape[1]:
        raise InputError(
            f"{origin} has shape {array.shape}, but a matrix is square. For pairs of nodes give "
            "networkx.Graph(pairs), and for positions give a radius."
        )
    n = array.shape[0]
    if isinstance(array, np.ndarray):
        check_size(origin, n, np.count_nonzero(array) - n)
        rows, columns = np.nonzero(array)
        values = array[rows, columns]
    else:
        check_size(origin, n, array.nnz - n)
        entries = array.tocoo(copy=True)
        entries.sum_duplicates()
        rows, columns, values = entries.row, entries.col, objects.numbers(origin, entries.data)
    if hasattr(source, "columns"):
        labels = [str(label) for label in source.columns]
    return _checked(SquareMatrix(origin, n, labels, rows, columns, values.astype(float)))


def _checked(table: SquareMatrix) -> SquareMatrix:
    if table.labels:
        objects.check_distinct(table.origin, table.labels)
    if (bad := np.flatnonzero(~np.isfinite(table.values) | (table.values < 0))).size:
        raise InputError(
            f"{table.origin}: row {table.rows[bad[0]] + 1}, column {table.columns[bad[0]] + 1} is "
            f"{table.values[bad[0]]:g}. An entry is positive for a link, and 0 for none."
        )
    kept = table.values > 0
    return SquareMatrix(*table[:3], table.rows[kept], table.columns[kept], table.values[kept])
