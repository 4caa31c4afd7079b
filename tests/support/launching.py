"""Runs commands as a user would, on real ranks and under a time-out."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import cores

ROOT = Path(__file__).resolve().parents[2]

# Taken at import: once MPI starts in this process, it adds variables that confuse a new job.
ENVIRONMENT = {
    **os.environ,
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def launcher(ranks, python=sys.executable):
    """The start of a command that runs `python` on this many ranks; None means no mpirun."""
    if ranks is None:
        return [str(python)]
    cores.take_all()
    path = f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"
    return [shutil.which("mpirun", path=path), "-n", str(ranks), str(python)]


def start(command, env=None, **options):
    """Start a command in a process group of its own, with its output piped."""
    if command[0] != sys.executable:  # such as a script that calls mpirun
        cores.take_all()
    return subprocess.Popen(
        [str(word) for word in command],
        env={**ENVIRONMENT, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **options,
    )


def finish(process, status=0, timeout=180):
    """Wait for a started command, and check its exit status unless `status` is None."""
    try:
        out, err = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGTERM)  # a launcher passes this on to its ranks
        out, err = process.communicate(timeout=30)
        raise AssertionError(f"no end within {timeout} s: {process.args}\n{out}\n{err}") from None
    assert status in (None, process.returncode), f"status {process.returncode}\n{out}\n{err}"
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def run(command, status=0, timeout=180, **options):
    return finish(start(command, **options), status, timeout)


def python(*arguments, ranks=None, **options):
    return run([*launcher(ranks), *arguments], **options)


def cli(*arguments, **options):
    """`[mpirun -n RANKS] python -m mpiqdcsg ARGUMENTS`."""
    return python("-m", "mpiqdcsg", *arguments, **options)
