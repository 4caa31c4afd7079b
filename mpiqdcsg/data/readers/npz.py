"""NumPy archives: `X` and `y`, the parts of a sparse matrix and `y`, or an array a column."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from mpiqdcsg.data.readers import arrays
from mpiqdcsg.data.table import TARGET_NAMES, Reading, Table
from mpiqdcsg.errors import InputError

SPARSE_PARTS = ("data", "indices", "indptr", "shape")


def read(path: Path, reading: Reading) -> Table:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            found = {name: np.asarray(archive[name]) for name in archive.files}
        if set(SPARSE_PARTS) <= found.keys():
            found["X"] = _sparse(found)
    except (ValueError, TypeError, MemoryError, RuntimeError, zipfile.BadZipFile) as error:
        raise InputError(
            f"cannot read {path}: {error}. Save plain arrays, with numpy.savez(path, X=X, y=y)."
        ) from None
    if found and all(array.ndim == 1 for array in found.values()):
        return arrays.features(found, reading, str(path))
    targets = [name for name in found if name.lower() in (*TARGET_NAMES, "labels", "targets")]
    others = [name for name in found if name not in targets]
    matrices = [name for name in others if found[name].ndim == 2]
    targets = targets or [name for name in others if name not in matrices]
    if len(matrices) == 1 and len(targets) == 1:
        return arrays.read((found[matrices[0]], found[targets[0]]), reading, str(path))
    if len(matrices) == 1 and reading.known:
        return arrays.features(found[matrices[0]], reading, str(path))
    contents = ", ".join(f"{name} {array.shape}" for name, array in list(found.items())[:8])
    raise InputError(
        f"{path} holds {contents or 'nothing'}, but needs one matrix and its targets. "
        "Save them with numpy.savez(path, X=X, y=y)."
    )


def _sparse(found: dict[str, Any]) -> Any:
    """Takes out the arrays that `scipy.sparse.save_npz` writes, and makes the matrix."""
    from scipy import sparse

    *parts, shape = (found.pop(name) for name in SPARSE_PARTS)
    found.pop("_is_array", None)
    by_column = np.asarray(found.pop("format", "csr")).item() in ("csc", b"csc")
    matrix = (sparse.csc_array if by_column else sparse.csr_array)(tuple(parts), shape=tuple(shape))
    matrix.check_format(full_check=True)
    return matrix
