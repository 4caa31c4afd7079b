"""A run's folder. Only rank 0 touches it, so the ranks need no shared file system."""

import errno
import fcntl
import hashlib
import itertools
import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np

from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array, Network
from mpiqdcsg.store.files import replacing
from mpiqdcsg.tables.files import opening

SETTINGS, SUMMARY, SOLUTION = "settings.json", "summary.json", "solution.npy"
METRICS, NETWORK, CHECKPOINT, WIRE = "metrics.csv", "network.npz", "checkpoint.npz", "wire"
START, LOCAL, LOCK = "start.npz", "local.json", ".lock"
LOCK_SECONDS = 3.0
"""The ranks of a job that was just killed may hold the lock for a moment longer."""
NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
"""From NFS without its lock daemon, and from Lustre mounted with `noflock`."""


class Claim:
    """The sole right to write one folder, until it is released or the process ends."""

    def __init__(self, out: str | None, resume: bool) -> None:
        if resume and out is None:
            raise InputError("--resume needs --out, the folder of the run")
        self.path = Path(out or "runs").expanduser()
        try:
            self.made = [path for path in (self.path, *self.path.parents) if not path.exists()]
            if out is None:
                self.path = _new_folder(self.path)
                self.made.insert(0, self.path)
            self._wait_for_lock()
        except OSError as error:
            raise InputError(
                f"cannot write to {self.path}: {error.strerror}. Give another --out."
            ) from None
        ours = (SETTINGS, SUMMARY, SOLUTION, METRICS, NETWORK, CHECKPOINT, WIRE)
        held = [name for name in ours if (self.path / name).exists()]
        if held and not (resume and SETTINGS in held):
            self.release()
            raise InputError(
                f"{self.path} already holds a run ({held[0]}). Give another --out"
                f"{', or --resume to continue it' if SETTINGS in held else ''}."
            )

    def release(self) -> None:
        """A job that never began leaves nothing behind."""
        with suppress(OSError), self.lock:
            if not (self.path / SETTINGS).exists():
                if self.made:
                    (self.path / START).unlink(missing_ok=True)
                (self.path / LOCK).unlink()
                self.lock.close()  # on NFS, an open file keeps its folder from being removed
                for path in self.made:
                    path.rmdir()

    def _wait_for_lock(self) -> None:
        deadline = time.monotonic() + LOCK_SECONDS
        while time.monotonic() < deadline:
            self.path.mkdir(parents=True, exist_ok=True)
            self.lock = (self.path / LOCK).open("a")  # NFS locks only a file open for writing
            with suppress(BlockingIOError):
                lock(self.lock, fcntl.LOCK_NB)
                if os.fstat(self.lock.fileno()).st_nlink:  # or its last holder removed it
                    return
            self.lock.close()
            time.sleep(0.1)
        raise InputError(f"another job is writing to {self.path}. Wait, or give another --out.")


def lock(file: IO[str], flags: int = 0) -> None:
    """Hold `file` alone until it is closed, where its file system can."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | flags)
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise
        print(
            f"note: {file.name} cannot be locked ({error.strerror}), so nothing keeps a second "
            "job out of that folder.",
            file=sys.stderr,
        )


def _new_folder(parent: Path) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    stamp = time.strftime("%Y%m%d-%H%M%S")
    for name in itertools.chain([stamp], (f"{stamp}-{n}" for n in itertools.count(2))):
        with suppress(FileExistsError):
            (parent / name).mkdir()
            break
    return parent / name


def write_solution(
    path: Path, shape: tuple[int, int], blocks: Iterator[tuple[Array, Array]]
) -> str:
    """Write each block's rows in their agents' places. Returns the SHA-256 of all the numbers."""
    with replacing(path) as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        origin = file.tell()
        for agents, rows in blocks:
            for first, last in _runs(agents, most=max(1, 2**17 // shape[1])):
                file.seek(origin + 8 * shape[1] * int(agents[first]))
                file.write(np.ascontiguousarray(rows[first:last], "<f8").data)
        file.seek(origin)
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def _runs(agents: Array, most: int) -> Iterator[tuple[int, int]]:
    """Where each run of at most `most` consecutive agents begins and ends."""
    begins = (np.diff(agents, prepend=-2) != 1) | (np.arange(len(agents)) % most == 0)
    return pairwise([*np.flatnonzero(begins).tolist(), len(agents)])


def write_network(path: Path, network: Network) -> None:
    arrays: dict[str, Any] = {
        "names": np.array(network.names, str),
        "sources": network.sources,
        "targets": network.targets,
    }
    if network.positions is not None:
        arrays["positions"] = network.positions
    with replacing(path) as file:
        np.savez(file, **arrays)


def read_network(folder: Path) -> dict[str, Array]:
    """What `write_network` wrote there."""
    path = folder / NETWORK
    with (
        opening(f"{path}, which is missing or damaged"),
        np.load(path, allow_pickle=False) as saved,
    ):
        names = ["names", "sources", "targets"] + ["positions"] * ("positions" in saved)
        return {name: saved[name] for name in names}
