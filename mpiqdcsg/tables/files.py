"""From a path to its bytes, its text or its named arrays."""

import bz2
import gzip
import io
import lzma
import pickle
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import IO, Any, Literal

import numpy as np

from mpiqdcsg.errors import InputError

_CHILD = f"import sys, {__name__} as files; files.send_matlab(files.Path(sys.argv[1]))"
_SPARSE_PARTS = ("data", "indices", "indptr", "row", "col", "coords", "offsets", "shape", "format")


def _unzip(path: Path, mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise ValueError(f"it holds {len(names)} files. Unpack it, and name one.")
        return archive.open(names[0])


def _unzstd(path: Path, mode: Literal["rb"]) -> io.BufferedIOBase:
    from compression import zstd  # which some builds of Python lack

    return zstd.open(path, mode)


OPENERS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _unzstd,
    ".zip": _unzip,
}


@contextmanager
def opening(origin: object) -> Iterator[None]:
    """Libraries raise dozens of kinds of error for a damaged file. Each becomes one message."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"cannot read {origin}: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    cause = str(getattr(error, "strerror", None) or error).strip() or "it is damaged"
    return (f"it lacks {cause}" if isinstance(error, KeyError) else cause).splitlines()[0][:200]


def suffix(path: Path) -> str:
    """The suffix that names the format: `.csv` for `a.CSV.gz`."""
    return (Path(path.stem) if path.suffix.lower() in OPENERS else path).suffix.lower()


def unpack(path: Path, most: int = -1) -> bytes:
    """Reading a compressed file to its end checks its length and CRC, which DuckDB does not."""
    with opening(path), OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        return file.read(most)


def decode(origin: object, content: bytes) -> str:
    from bs4 import UnicodeDammit

    encodings = ["utf-8", "windows-1252", "latin-1"]  # after any that a byte-order mark names
    text = UnicodeDammit(content or b"\n", user_encodings=encodings).unicode_markup or ""
    if text.count("\0", 0, 1024) > 3:
        raise InputError(f"{origin} is in an unknown format. If it is text, save it as UTF-8.")
    if not text or text.isspace():
        raise InputError(f"{origin} is empty.")
    return text.replace("\0", " ")


def arrays(path: Path) -> dict[str, Any]:
    """The arrays and sparse matrices of a NumPy .npz archive or a MATLAB .mat file."""
    with opening(path):
        found = _matlab(path) if suffix(path) == ".mat" else _archive(path)
        for array in found.values():
            if hasattr(array, "check_format"):
                array.check_format(full_check=True)
    return found


def _archive(path: Path) -> dict[str, Any]:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        found = {name: np.asarray(archive[name]) for name in archive.files if name != "_is_array"}
    if {"data", "shape"} <= found.keys() and {"format", "indptr"} & found.keys():
        from scipy import sparse

        parts = {"format": "csr"} | {key: found.pop(key) for key in _SPARSE_PARTS if key in found}
        np.savez(matrix := io.BytesIO(), **parts)  # type: ignore[arg-type]
        found["X"] = sparse.load_npz(io.BytesIO(matrix.getvalue()))
    return found


def _matlab(path: Path) -> dict[str, Any]:
    """A damaged file can crash SciPy's reader, so only a child process ever parses it."""
    command, home = [sys.executable, "-c", _CHILD, str(path.absolute())], Path(__file__).parents[2]
    with Popen(command, cwd=home, stdout=PIPE, stderr=DEVNULL) as child:
        assert child.stdout
        try:
            found: dict[str, Any] | str = pickle.load(child.stdout)
        except EOFError, pickle.UnpicklingError:
            found = "it is damaged, or too large for the memory"
    if isinstance(found, str):
        raise ValueError(found)
    return found


def send_matlab(path: Path) -> None:
    """The child's part: pipe the file's arrays to the parent, or else why it cannot be read."""
    found: dict[str, Any] | str
    try:
        found = _matlab_arrays(path)
    except NotImplementedError:
        found = "MATLAB's format 7.3 is not read. Save it with -v7."
    except Exception as error:
        found = _cause(error)
    pickle.dump(found, sys.stdout.buffer, protocol=5)


def _matlab_arrays(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat

    with OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        found = loadmat(file, simplify_cells=True, spmatrix=False)
    for struct in [value for value in found.values() if isinstance(value, dict)]:
        found |= struct
    found = {name: value for name, value in found.items() if getattr(value, "ndim", 0)}
    for cells in (value for value in found.values() if value.dtype == object):
        cells[np.vectorize(np.size, otypes=[int])(cells) == 0] = ""  # an empty cell is an array
    return found
