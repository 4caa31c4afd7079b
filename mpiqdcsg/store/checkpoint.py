"""A checkpoint: a zip of arrays whose rows are labelled by agent or link, and a JSON manifest.

Each rank's rows of each array are one `.npy` member, with their labels in another. The zip's CRC-32
guards every member. It knows nothing of the algorithm, and can be restored on any layout.
"""

import functools
import io
import json
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

import numpy as np

from mpiqdcsg.errors import Error, InputError
from mpiqdcsg.interfaces import Array, KeyedRows
from mpiqdcsg.store.files import FORMAT, START_AGAIN, check_format, replacing
from mpiqdcsg.transport import Partition

MANIFEST = "manifest.json"
ANSWER = "answer"
"""The root's, in the data's own units, for a run that goes on without some agents."""
OPTIONAL = re.compile(r"lost|sums\.sent|stop\..*|.*\.messages")
"""Release 0.1.0 saved none of these, and a run with no tolerance has no stop test."""


class Facts(TypedDict):
    """What a checkpoint holds beside its arrays."""

    run: str
    iterations: int
    seconds: float
    monitor: NotRequired[dict[str, Any]]
    stop: NotRequired[dict[str, Any]]
    known: NotRequired[dict[str, Any]]
    published: int
    """The round of the last row of metrics."""
    bytes: dict[str, int]
    metrics: tuple[int, int]
    """The length and CRC-32 of metrics.csv."""
    capture: dict[str, int]
    slope: NotRequired[float]
    """‖∇f(x̄)‖, where f is the user's own function."""


def save(partition: Partition, path: Path, state: Mapping[str, KeyedRows], facts: Facts) -> None:
    """Collective. `facts` are rank 0's."""

    def write(parts: Iterator[tuple[str, Array, Array]]) -> None:
        with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
            for stem, keys, values in parts:
                for member, array in ((f"{stem}.keys.npy", keys), (f"{stem}.npy", values)):
                    with archive.open(member, "w", force_zip64=True) as entry:
                        np.lib.format.write_array(entry, array, allow_pickle=False)
            manifest = {
                "format": FORMAT,
                "parts": partition.comm.size,
                "arrays": list(state),
                **facts,
            }
            archive.writestr(MANIFEST, json.dumps(manifest))

    owned = (
        (f"{name}/{partition.comm.rank}", keys[:count], values[:count])
        for name, (keys, values, count) in state.items()
    )
    partition.gather(owned, write)


def restore(
    partition: Partition, path: Path, run: str, state: Mapping[str, KeyedRows]
) -> Facts | None:
    """Collective. Fill every row of `state`, the copies of neighbours' rows too.

    Returns the facts saved with it, or None if there is no checkpoint.
    """
    with ExitStack() as stack:
        saved = partition.comm.run_or_raise_all(
            lambda: Saved(stack, path, run) if partition.comm.rank == 0 and path.exists() else None
        )
        manifest: dict[str, Any] = partition.comm.run_on_root(
            lambda: saved.manifest if saved else {}
        )
        for name, rows in state.items() if manifest else ():
            if name in manifest["arrays"] or not OPTIONAL.fullmatch(name):
                rows.values[...] = _scatter(partition, saved, name, rows)
        return cast(Facts, manifest) or None


def _scatter(partition: Partition, saved: Any, name: str, rows: KeyedRows) -> Array:
    wanted: list[Array] = []
    partition.gather([rows.keys], wanted.extend)
    return partition.scatter(
        lambda agents: saved.rows(name, wanted[partition.ranks[agents[0]]], rows.values)
    )


class Saved:
    """An open checkpoint. It holds no more than two ranks' rows of one array in memory."""

    def __init__(self, stack: ExitStack, path: Path, run: str) -> None:
        self.path = path
        self.part = functools.lru_cache(maxsize=2)(self._array)
        self.index = functools.lru_cache(maxsize=1)(self._index)
        for cache in (self.part, self.index):
            stack.callback(cache.cache_clear)
        with self._blamed():
            self.archive = stack.enter_context(zipfile.ZipFile(path))
            self.manifest = json.loads(self.archive.read(MANIFEST))
            check_format(path, self.manifest["format"])
            if self.manifest["run"] != run:
                raise InputError(f"the checkpoint {path} is another run's. {START_AGAIN}")

    def rows(self, name: str, keys: Array, like: Array) -> Array:
        values = np.empty((len(keys), *like.shape[1:]), like.dtype)
        with self._blamed():
            if name not in self.manifest["arrays"]:
                raise ValueError(f"it lacks {name}, which this version of the method needs")
            saved, parts, places = self.index(name)
            found = saved.searchsorted(keys)
            if not np.array_equal(saved[found], keys):
                raise ValueError(f"{name} lacks some rows")
            for number in np.unique(parts[found]).tolist():
                part, here = self.part(f"{name}/{number}.npy"), parts[found] == number
                if part.shape[1:] != like.shape[1:] or part.dtype != like.dtype:
                    raise ValueError(f"{name} has the wrong shape")
                values[here] = part[places[found[here]]]
        return values

    def whole(self, name: str) -> Array:
        """All rows, in the order of their keys."""
        with self._blamed():
            return self.rows(name, self.index(name)[0], self.part(f"{name}/0.npy"))

    def _index(self, name: str) -> tuple[Array, Array, Array]:
        """Every saved key in order, with its part and its row there."""
        labels = [self._array(f"{name}/{part}.keys.npy") for part in range(self.manifest["parts"])]
        keys = np.concatenate(labels)
        parts = np.repeat(np.arange(len(labels)), [len(some) for some in labels])
        places = np.concatenate([np.arange(len(some)) for some in labels])
        order = np.argsort(keys)
        return keys[order], parts[order], places[order]

    def _array(self, member: str) -> Array:
        """Reading the whole member first checks its CRC before anything in it is believed."""
        return np.load(io.BytesIO(self.archive.read(member)), allow_pickle=False)

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except Error, MemoryError:
            raise
        except Exception as error:  # zipfile and NumPy have many ways to refuse broken bytes
            raise InputError(
                f"the checkpoint {self.path} is damaged ({error}). {START_AGAIN}"
            ) from None
