"""Parquet files, read by DuckDB."""

import re
from pathlib import Path

import numpy as np

from mpiqdcsg.data import limits
from mpiqdcsg.data.readers import database
from mpiqdcsg.data.table import Reading, Table, Text, distinct_names
from mpiqdcsg.errors import InputError

_NUMERIC = re.compile(r"u?(tiny|small|big|huge)?int(eger)?|float|double|decimal|boolean")
_NESTED = ("list", "array", "struct", "map")
_FILE = "read_parquet($1, hive_partitioning = false)"


def read(path: Path, reading: Reading) -> Table:
    import duckdb

    try:
        with database.connect() as connection:
            file = [database.literal(path)]
            found = connection.sql(f"FROM {_FILE} LIMIT 0", params=file)
            names, kinds = distinct_names(found.columns), [kind.id for kind in found.types]
            limits.check_columns(str(path), len(names))
            kept = {
                name: position
                for name, position in reading.kept(str(path), names).items()
                if not name.startswith("__index_level_")  # where pandas saves its index
            }
            terms = [
                _term(path, name, position, kinds[position]) for name, position in kept.items()
            ]
            arrays = connection.execute(f"SELECT {', '.join(terms) or 0} FROM {_FILE}", file)
            columns = dict(zip(kept, arrays.fetchnumpy().values(), strict=False))
    except (duckdb.Error, RuntimeError) as error:
        raise InputError(f"cannot read {path} as Parquet: {database.complaint(error)}") from None
    return Table(
        str(path),
        {
            name: cells if cells.dtype == np.float64 else Text.of(cells.tolist())
            for name, cells in columns.items()
        },
    )


def _term(path: Path, name: str, position: int, kind: str) -> str:
    if kind in _NESTED:
        raise InputError(
            f"{path}: each cell of column {name!r} holds a {kind}. Give each of its parts a "
            f"column, or use --ignore {name!r}."
        )
    sql, blank = ("DOUBLE", "'nan'") if _NUMERIC.fullmatch(kind) else ("VARCHAR", "''")
    return f"coalesce(#{position + 1}::{sql}, {blank}) AS c{position}"
