"""kill -9 at random moments, each followed by --resume on some number of ranks."""

import json
import os
import random
import signal
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from folders import contents, python_with, wait_for
from launching import cli, finish, launcher, start

# Checkpoints are so frequent that most kills land in the middle of one.
OPTIONS = ["--algorithm", "primal-dual", "--agents", 6, "--dim", 300, "--drop", 0.2, "--capture"]


def saved_rounds():
    with suppress(FileNotFoundError), zipfile.ZipFile("run/checkpoint.npz") as archive:
        assert archive.testzip() is None
        return json.loads(archive.read("manifest.json"))["iterations"]
    return 0


def family(pid):
    """A process and its descendants."""
    parents, found = {}, [pid]
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parents[int(path.parent.name)] = int(path.read_text().rpartition(")")[2].split()[1])
    for member in found:
        found += [child for child, parent in parents.items() if parent == member]
    return found


@pytest.mark.slow
def test_nothing_is_lost(full):
    chance, saved = random.Random(5), 0
    pythons = [python_with("mpich"), python_with("openmpi")]
    for kill in range(60 if full else 5):
        command = launcher(chance.choice([None, 2, 3]), chance.choice(pythons))
        options = ["--iterations", 10**9, "--checkpoint-every", 3, "--out", "run", "--resume"]
        job = start([*command, "-m", "mpiqdcsg", *OPTIONS, *options])
        if kill % 5:
            wait_for(lambda before=saved: saved_rounds() > before, process=job)
            time.sleep(chance.uniform(0, 0.3))
        else:
            time.sleep(chance.uniform(0.2, 2))  # somewhere in the start, or the restore
        everyone = family(job.pid)
        # All at once, as when a host fails; or one rank, and the launcher does the rest.
        for pid in everyone if kill % 2 == 0 else everyone[-1:]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        assert "mpiqdcsg: error" not in finish(job, status=None).stderr
        assert saved_rounds() >= saved
        saved = saved_rounds()
    rounds = ["--iterations", saved + 10]
    cli("--resume", "--out", "run", *rounds, ranks=2)
    cli(*OPTIONS, "--out", "unbroken", *rounds)
    assert contents("run") == contents("unbroken")
