"""One reader for each kind of source. Each imports its library only when it is used."""

import lzma
import os
import zlib
from pathlib import Path
from typing import Any

from mpiqdcsg.data.readers import arrays, bundled, delimited, libsvm, npz, parquet
from mpiqdcsg.data.table import Reading, Table
from mpiqdcsg.errors import InputError

FOREIGN = {".xls", ".xlsx", ".ods", ".json", ".jsonl", ".zip", ".npy", ".pkl", ".mat", ".arff"}


def read(data: Any, reading: Reading) -> Table:
    """A file, `sklearn:NAME`, a data frame or a pair (X, y)."""
    if not isinstance(data, str | os.PathLike):
        return arrays.read(data, reading)
    if os.fspath(data).startswith(bundled.PREFIX):
        return bundled.read(os.fspath(data), reading)
    path = Path(os.path.expanduser(data))  # noqa: PTH111
    try:
        return _read_file(path, reading)
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8')."
        ) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {path}: {cause}. Check the path and the file.") from None


def _read_file(path: Path, reading: Reading) -> Table:
    if not path.is_file() and (path.exists() or {"*", "{"} & set(str(path))):
        raise InputError(
            f"{path} is not a regular file. Name one, or one for each agent, as in "
            "shard-{agent}.csv."
        )
    if path.stat().st_size == 0:
        raise InputError(f"{path} is empty. Give a file with rows of data.")
    suffix = path.suffix.lower()
    if suffix in FOREIGN:
        raise InputError(
            f"{path}: {suffix} files cannot be read. Use CSV, TSV, Parquet, .npz or LIBSVM format."
        )
    if suffix == ".npz":
        return npz.read(path, reading)
    if suffix in (".parquet", ".pq"):
        return parquet.read(path, reading)
    if reading.separator is None and libsvm.recognises(path):
        return libsvm.read(path)
    return delimited.read(path, reading)
