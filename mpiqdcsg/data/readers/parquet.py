"""Parquet files, read by DuckDB."""

import json
import re
from pathlib import Path

from mpiqdcsg.data import limits
from mpiqdcsg.data.readers.arrays import column
from mpiqdcsg.data.table import Reading, Table, distinct_names
from mpiqdcsg.errors import InputError
from mpiqdcsg.tables import database
from mpiqdcsg.tables.files import opening

_NUMERIC = re.compile(r"u?(tiny|small|big|huge)?int(eger)?|float|double|decimal|boolean")
_FILE = "read_parquet($1, hive_partitioning = false)"
_PANDAS = "SELECT value FROM parquet_kv_metadata($1) WHERE key = 'pandas'"


def read(path: Path, reading: Reading) -> Table:
    table, file = Table(str(path), {}), [database.literal(path)]
    with opening(path), database.connect() as connection:
        found = connection.sql(f"FROM {_FILE} LIMIT 0", params=file)
        names, kinds = distinct_names(found.columns), [kind.id for kind in found.types]
        limits.check_columns(str(path), len(names))
        kept = reading.kept(str(path), names)
        metadata = connection.sql(_PANDAS, params=file).fetchall()
        pandas = json.loads(metadata[0][0]) if metadata else {}
        coded = [c["name"] for c in pandas.get("columns", ()) if c["pandas_type"] == "categorical"]
        index = [] if reading.legacy else pandas.get("index_columns", ())
        for name, at in list(kept.items()):
            if name.startswith("__index_level_") or (name in index and name not in reading.names):
                table.notes.append(f"Left out {name!r}, the index that pandas saved.")
                del kept[name]
            elif found.columns[at] in coded:
                table.categorical.add(name)
        terms = [_term(path, name, at, kinds[at]) for name, at in kept.items()]
        arrays = connection.sql(f"SELECT {', '.join(terms) or 0} FROM {_FILE}", params=file)
        table.columns = dict(zip(kept, map(column, arrays.fetchnumpy().values()), strict=False))
    return table


def _term(path: Path, name: str, position: int, kind: str) -> str:
    if kind in ("list", "array", "struct", "map"):
        raise InputError(
            f"{path}: each cell of column {name!r} holds a {kind}. Give each of its parts a "
            f"column, or use --ignore {name!r}."
        )
    return f"#{position + 1}::{'DOUBLE' if _NUMERIC.fullmatch(kind) else 'VARCHAR'} AS c{position}"
