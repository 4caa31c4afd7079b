"""Data that is already in memory: arrays, sparse matrices and data frames."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mpiqdcsg.data import limits
from mpiqdcsg.data.matrix import Sparse
from mpiqdcsg.data.table import Column, Reading, Table, Text, distinct_names
from mpiqdcsg.errors import InputError


def read(data: Any, reading: Reading, source: str = "the data") -> Table:
    """`(X, y)`, or a data frame that holds the target."""
    if _is_frame(data):
        return features(data, reading, source)
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise InputError(
            f"data is a {type(data).__name__}. Give a path, a data frame, or a pair (X, y)."
        )
    X, y = data
    if reading.target is not None and reading.known is None:
        raise InputError(f"{source} has its targets in y, so leave target={reading.target!r} out.")
    table = features(X, reading, source)
    name = getattr(y, "name", None)
    table.target = reading.target or (name if isinstance(name, str) and name else "y")
    while table.target in table.columns:
        table.target += "_"
    targets = _array(y, source)
    if targets.shape not in ((len(table),), (len(table), 1)):
        raise InputError(
            f"{source}: X has {len(table)} rows, but y has the shape {targets.shape}. "
            "Give one target for each row."
        )
    table.columns[table.target] = column(targets.reshape(-1))
    return table


def features(X: Any, reading: Reading, source: str) -> Table:
    if _is_frame(X):
        keys = list(X if isinstance(X, Mapping) else X.columns)
        if len(set(keys)) < len(keys):
            raise InputError(f"{source} has two columns with the same name. Rename one.")
        named = dict(zip(distinct_names(keys), keys, strict=True))
        return _table({name: X[key] for name, key in named.items()}, reading, source)
    if hasattr(X, "tocsr") and X.ndim == 2 and X.dtype.kind != "c":
        limits.check_model(source, X.shape[1], 1)
        return Table(source, {}, Sparse.from_scipy(X))
    array = _array(X, source)
    if array.ndim != 2:
        raise InputError(
            f"{source}: X has the shape {array.shape}, but needs a row for each example and a "
            "column for each feature. For one feature use X.reshape(-1, 1)."
        )
    # A model that was fitted to a table takes an array's columns in the same order.
    names = list(reading.known or ())[:-1]
    if names and len(names) != array.shape[1]:
        raise InputError(f"{source} has {array.shape[1]} columns, but the model has {len(names)}.")
    if names or array.dtype.kind not in "biuf":
        names = names or [str(position) for position in range(array.shape[1])]
        return _table(dict(zip(names, array.T, strict=True)), reading, source)
    return Table(source, {}, np.ascontiguousarray(array, np.float64))


def column(cells: Any) -> Column:
    """A one-dimensional array, masked or not, as numbers or as text."""
    if cells.dtype.kind in "biuf":
        return np.ma.filled(cells.astype(np.float64, copy=False), np.nan)
    return Text.of(cells.tolist() if cells.dtype.kind != "M" else cells.astype(str).tolist())


def _table(columns: dict[str, Any], reading: Reading, source: str) -> Table:
    limits.check_columns(source, len(columns))
    given = list(columns.values())
    kept = reading.kept(source, list(columns))
    arrays = {name: _array(given[position], source) for name, position in kept.items()}
    if len({array.shape for array in arrays.values()}) > 1 or any(
        a.ndim != 1 for a in arrays.values()
    ):
        raise InputError(f"{source}: every column must be a list of values, of the same length.")
    try:
        return Table(source, {name: column(array) for name, array in arrays.items()})
    except TypeError:
        raise InputError(f"{source}: a cell holds something other than a number or text.") from None


def _array(values: Any, source: str) -> Any:
    try:
        array = np.asarray(values)
    except (ValueError, TypeError) as error:
        raise InputError(f"{source} cannot be made into an array: {error}") from None
    if array.dtype.kind in "cV":
        raise InputError(f"{source} holds {array.dtype}. Give real numbers or text.")
    return np.where(values.mask, np.nan, array) if np.ma.is_masked(values) else array


def _is_frame(data: Any) -> bool:
    return hasattr(data, "columns") or isinstance(data, Mapping)
