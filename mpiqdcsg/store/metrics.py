"""metrics.csv: a row for each reading, written as the run goes."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array
from mpiqdcsg.store.files import settle, writing

COLUMNS = (
    "iteration",
    "consensus_error",
    "optimality_error",
    "lyapunov",
    "objective",
    "gradient_norm",
    "bits",
    "seconds",
    "clipped",
)


class MetricsFile:
    def __init__(self, path: Path, keep: int) -> None:
        """Continue after the first `keep` bytes, which a checkpoint vouches for."""
        self.path = path
        with writing(path):
            self.file = path.open("ab", buffering=0)
            if self.file.seek(0, os.SEEK_END) < keep:
                raise InputError(f"{path} is shorter than when the checkpoint was saved")
            self.file.truncate(keep)
        if not keep:
            self._write(COLUMNS)

    def append(self, row: Mapping[str, float | None]) -> None:
        self._write(tuple("" if row[name] is None else repr(row[name]) for name in COLUMNS))

    def settle(self) -> int:
        """Put every row on the disk, and return the file's length."""
        with writing(self.path):
            settle(self.file)
            return self.file.seek(0, os.SEEK_END)

    def _write(self, cells: tuple[str, ...]) -> None:
        line = f"{','.join(cells)}\n".encode()
        with writing(self.path):
            while line:
                line = line[self.file.write(line) :]


def read_metrics(path: Path) -> dict[str, Array]:
    """The columns by name, with NaN for an empty cell."""
    try:
        with path.open() as file:
            names = file.readline().strip().split(",")
            # A row without its line end was cut short by a kill.
            rows = (line.strip().split(",") for line in file if line.endswith("\n"))
            cells = np.fromiter((float(cell or "nan") for row in rows for cell in row), float)
        return dict(zip(names, cells.reshape(-1, len(names)).T, strict=True))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is missing or damaged: {error}") from None
