"""A checkpoint: a zip of arrays whose rows are labelled by agent or link, and a JSON manifest.

Each rank's rows of each array are one `.npy` member, with their labels in another. The zip's CRC-32
guards every member. It knows nothing of the algorithm, and can be dealt out to any layout.
"""

import functools
import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mpiqdcsg.errors import Error, InputError
from mpiqdcsg.interfaces import Array, Rows
from mpiqdcsg.store.files import FORMAT, check_format, replacing
from mpiqdcsg.transport import Block

MANIFEST = "manifest.json"


def save(block: Block, path: Path, state: Mapping[str, Rows], facts: Mapping[str, Any]) -> None:
    """Collective. `facts` are rank 0's."""

    def write(parts: Iterator[tuple[str, Array, Array]]) -> None:
        with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
            for stem, keys, values in parts:
                for member, array in ((f"{stem}.keys.npy", keys), (f"{stem}.npy", values)):
                    with archive.open(member, "w", force_zip64=True) as entry:
                        np.lib.format.write_array(entry, array, allow_pickle=False)
            manifest = {"format": FORMAT, "parts": block.size, "arrays": list(state), **facts}
            archive.writestr(MANIFEST, json.dumps(manifest))

    owned = (
        (f"{name}/{block.rank}", keys[:count], values[:count])
        for name, (keys, values, count) in state.items()
    )
    block.gather(owned, write)


def read_manifest(path: Path) -> dict[str, Any]:
    with _opened(path) as archive:
        manifest = json.loads(archive.read(MANIFEST))
        check_format(path, manifest["format"])
        return manifest


def restore(block: Block, path: Path, state: Mapping[str, Rows]) -> None:
    """Collective. Fill every row of `state`, the copies of neighbours' rows too."""
    for name, rows in state.items():
        rows.values[...] = _deal(block, path, name, rows)


def _deal(block: Block, path: Path, name: str, rows: Rows) -> Array:
    wanted: list[Array] = []
    block.gather([rows.keys], wanted.extend)

    @functools.cache
    def index() -> tuple[Array, Array, Array]:
        """Every saved key in order, with its part and its row there."""
        with _opened(path) as archive:
            parts = range(json.loads(archive.read(MANIFEST))["parts"])
            labels = [_array(archive, f"{name}/{part}.keys.npy") for part in parts]
            order = np.argsort(np.concatenate(labels))
            places = [
                [np.full(len(keys), part), np.arange(len(keys))] for part, keys in enumerate(labels)
            ]
            return np.concatenate(labels)[order], *np.concatenate(places, axis=1)[:, order]  # type: ignore[return-value]

    @functools.lru_cache(maxsize=2)
    def part(number: int) -> Array:
        with _opened(path) as archive:
            return _array(archive, f"{name}/{number}.npy")

    def portion(agents: Array) -> Array:
        keys, (saved, parts, places) = wanted[block.ranks[agents[0]]], index()
        values = np.empty((len(keys), *rows.values.shape[1:]), rows.values.dtype)
        with _blaming(path):
            found = saved.searchsorted(keys)
            if not np.array_equal(saved[found], keys):
                raise ValueError(f"{name} lacks some rows")
            for number in np.unique(parts[found]).tolist():
                here = parts[found] == number
                if part(number).shape[1:] != values.shape[1:] or part(number).dtype != values.dtype:
                    raise ValueError(f"{name} has the wrong shape")
                values[here] = part(number)[places[found[here]]]
        return values

    return block.deal(portion)


def _array(archive: zipfile.ZipFile, member: str) -> Array:
    """Reading the whole member first checks its CRC before anything in it is believed."""
    return np.load(io.BytesIO(archive.read(member)), allow_pickle=False)


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    with _blaming(path), zipfile.ZipFile(path) as archive:
        yield archive


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:  # zipfile and NumPy have many ways to refuse broken bytes
        raise InputError(
            f"the checkpoint {path} is damaged ({error}). Restore it from a copy, or delete it to "
            "start the run again."
        ) from None
