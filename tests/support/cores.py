"""Tests run side by side, but one that starts ranks runs alone: waiting ranks keep cores busy."""

import fcntl
from contextlib import contextmanager

_locks = []


@contextmanager
def shared(folder):
    """Around one test. The gate keeps new tests out while another waits for all the cores."""
    with (folder / "gate").open("a") as gate, (folder / "cores").open("a") as cores:
        fcntl.flock(gate, fcntl.LOCK_EX)
        fcntl.flock(cores, fcntl.LOCK_SH)
        fcntl.flock(gate, fcntl.LOCK_UN)
        _locks[:] = gate, cores
        try:
            yield
        finally:
            _locks.clear()


def take_all():
    """Until this test ends."""
    if _locks:
        (gate, cores), _locks[:] = _locks, []
        fcntl.flock(cores, fcntl.LOCK_UN)
        fcntl.flock(gate, fcntl.LOCK_EX)
        fcntl.flock(cores, fcntl.LOCK_EX)
