"""DuckDB, which parses CSV and Parquet files."""

import functools
import glob
from pathlib import Path
from typing import Any


def connect() -> Any:
    connection = _database().cursor()
    connection.execute("SET enable_progress_bar = false")
    connection.execute("PRAGMA disable_optimizer")  # its time grows faster than the columns
    return connection


def literal(path: Path) -> str:
    """The name by which DuckDB opens this one local file: it would expand `*` and `[…]`."""
    return glob.escape(str(path.absolute()))


@functools.cache
def _database() -> Any:
    import duckdb

    off: Any = dict.fromkeys(["autoinstall_known_extensions", "enable_external_file_cache"], False)
    return duckdb.connect(config=off | {"temp_directory": ""})
