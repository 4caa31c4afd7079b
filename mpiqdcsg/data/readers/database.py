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


def complaint(error: Exception) -> str:
    return str(error).splitlines()[0]


@functools.cache
def _database() -> Any:
    import duckdb

    config: Any = {
        "autoinstall_known_extensions": False,
        "enable_external_file_cache": False,
        "temp_directory": "",
    }
    return duckdb.connect(config=config)
