"""Machine code on disk. A file's name is a hash of all that it depends on, so hosts may share a
folder, and no race can put one kernel's code under another's name."""

import fcntl
import functools
import os
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from mpiqdcsg.launcher import is_first_rank

PAUSES, PAUSE_SECONDS = 6, 0.04
"""How long a rank leaves a kernel to another, not counting while that one compiles."""


def cached(name: str, compile: Callable[[], bytes]) -> bytes:
    """One process on each machine compiles what is missing, while the others sleep."""
    if (folder := _folder()) is None:
        return compile()
    path = folder / f"{name}.kernel"
    if code := _read(path):
        return code
    # Starting numba takes longer than compiling most kernels, so one rank should compile them all.
    for _ in range(0 if is_first_rank() or "numba" in sys.modules else PAUSES):
        time.sleep(PAUSE_SECONDS)
        with _machine_lock():
            if code := _read(path):
                return code
    with _machine_lock():
        if not (code := _read(path)):
            _write(path, code := compile())
    return code


@contextmanager
def _machine_lock() -> Iterator[None]:
    """It only saves time, so nothing is locked where that fails."""
    with ExitStack() as held:
        with suppress(OSError):
            fcntl.flock(held.enter_context((_private_folder() / "lock").open("a")), fcntl.LOCK_EX)
        yield


def _read(path: Path) -> bytes | None:
    with suppress(OSError, zlib.error):  # zlib's checksum tells a damaged file
        return zlib.decompress(path.read_bytes())
    return None


def _write(path: Path, code: bytes) -> None:
    draft = path.with_suffix(f".{os.urandom(8).hex()}")
    with suppress(OSError):  # such as a full disk: the kernel still runs
        try:
            draft.write_bytes(zlib.compress(code))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@functools.cache
def _folder() -> Path | None:
    """The first that can be written."""
    with suppress(OSError):
        for folder in _folders():
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                if os.access(folder, os.W_OK):
                    return folder
    return None


def _folders() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "mpiqdcsg").absolute()
    yield Path(__file__).with_name("__pycache__")
    with suppress(RuntimeError):  # a batch job may have no home
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mpiqdcsg")
    yield _private_folder()


def _private_folder() -> Path:
    """A temporary folder that is this user's alone, for what is loaded from it is run."""
    folder = Path(tempfile.gettempdir(), f"mpiqdcsg-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(f"{folder} is open to other users")
    return folder
