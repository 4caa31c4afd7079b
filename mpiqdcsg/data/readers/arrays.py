"""Arrays, sparse matrices and data frames: in memory, or as an archive names them."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from mpiqdcsg.data import limits
from mpiqdcsg.data.matrix import Sparse
from mpiqdcsg.data.table import TARGET_NAMES, Column, Reading, Table, Text, distinct_names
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
    targets = _array(y.toarray() if hasattr(y, "toarray") else y, source)
    if targets.shape not in ((len(table),), (len(table), 1), (1, len(table))):
        raise InputError(
            f"{source}: X has {len(table)} rows, but y has the shape {targets.shape}. "
            "Give one target for each row."
        )
    table.columns[table.target] = column(targets.reshape(-1))
    table.categorical |= {table.target} if _is_categorical(y) else set()
    return table


def named(found: dict[str, Any], reading: Reading, source: str) -> Table:
    """A matrix and its targets, or an array for each column."""
    if found and all(array.ndim == 1 for array in found.values()):
        return features(found, reading, source)
    targets = [name for name in found if name.lower() in (*TARGET_NAMES, "labels", "targets")]
    others = [name for name in found if name not in targets]
    matrices = [name for name in others if found[name].ndim == 2]
    targets = targets or [name for name in others if name not in matrices]
    if len(matrices) == 1 and len(targets) == 1:
        return read((found[matrices[0]], found[targets[0]]), reading, source)
    if len(matrices) == 1 and reading.known:
        return features(found[matrices[0]], reading, source)
    contents = ", ".join(f"{name} {array.shape}" for name, array in list(found.items())[:8])
    raise InputError(
        f"{source} holds {contents or 'nothing'}, but needs one matrix and its targets. "
        "Save them as X and y, as numpy.savez(path, X=X, y=y) does."
    )


def features(X: Any, reading: Reading, source: str) -> Table:
    if _is_frame(X):
        keys = list(X if isinstance(X, Mapping) else X.columns)
        if len(set(keys)) < len(keys):
            raise InputError(f"{source} has two columns with the same name. Rename one.")
        columns = {key: X[key] for key in keys}
        return frame(columns, reading, source, [k for k in keys if _is_categorical(columns[k])])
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
    if reading.known and not names and array.dtype == object:  # as pandas gives for mixed columns
        with suppress(ValueError, TypeError):
            array = array.astype(np.float64)
    if names or array.dtype.kind not in "biuf":
        names = names or [str(position) for position in range(array.shape[1])]
        return frame(dict(zip(names, array.T, strict=True)), reading, source)
    return Table(source, {}, np.ascontiguousarray(array, np.float64))


def column(cells: Any) -> Column:
    """A one-dimensional array, masked or not, as numbers or as text."""
    if cells.dtype.kind in "biuf":
        return np.ma.filled(cells.astype(np.float64, copy=False), np.nan)
    if cells.dtype.kind == "M":
        cells = np.where(np.isnat(cells), "", cells.astype(str))
    return Text.of(cells.tolist())


def frame(columns: dict[Any, Any], reading: Reading, source: str, coded: Collection = ()) -> Table:
    """A table of these columns, of which the `coded` ones are declared to hold categories."""
    limits.check_columns(source, len(columns))
    keys, coded = list(columns), set(coded)
    kept = {name: keys[at] for name, at in reading.kept(source, distinct_names(keys)).items()}
    arrays = {name: _array(columns[key], source) for name, key in kept.items()}
    if len(shapes := {a.shape for a in arrays.values()}) > 1 or any(len(s) != 1 for s in shapes):
        raise InputError(f"{source}: every column must be a list of values, of the same length.")
    try:
        found = {name: column(array) for name, array in arrays.items()}
    except TypeError:
        raise InputError(f"{source}: a cell holds something other than a number or text.") from None
    return Table(source, found, categorical={name for name in kept if kept[name] in coded})


def _array(values: Any, source: str) -> Any:
    try:
        array = np.asarray(values)
    except (ValueError, TypeError) as error:
        raise InputError(f"{source} cannot be made into an array: {error}") from None
    if array.dtype.kind in "cV":
        raise InputError(f"{source} holds {array.dtype}. Give real numbers or text.")
    return np.where(values.mask, np.nan, array) if np.ma.is_masked(values) else array


def _is_categorical(values: Any) -> bool:
    return getattr(getattr(values, "dtype", None), "name", None) == "category"


def _is_frame(data: Any) -> bool:
    """SciPy's DOK matrices are dicts too."""
    return hasattr(data, "columns") or (isinstance(data, Mapping) and not hasattr(data, "tocsr"))
