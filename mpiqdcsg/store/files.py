"""Files that are either whole or absent, and errors that name them."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from mpiqdcsg.errors import InputError, writing

FORMAT = 1
"""The version of a run's folder, its checkpoint and its capture."""
START_AGAIN = "Restore it from a copy, or delete checkpoint.npz to run again from round 0."


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once all of it is on the disk."""
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        try:
            with partial.open("w+b") as file:
                yield file
                sync(file)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def sync(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


def write_json(path: Path, content: Mapping[str, object]) -> None:
    with replacing(path) as file:
        file.write(json.dumps(content, indent=2, allow_nan=False).encode() + b"\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        version = int(content["format"])
    except (OSError, ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} is missing or damaged: {error}") from None
    check_format(path, version)
    return content


def check_format(path: Path, version: int) -> None:
    if version != FORMAT:
        raise InputError(
            f"{path} has format {version}, and this release of mpiqdcsg reads format {FORMAT}. "
            "Use the release that wrote it."
        )


def plain(value: Any) -> Any:
    """The value as JSON holds it: no NumPy types, and null for a number that is not finite."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
