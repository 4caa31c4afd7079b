"""What the environment says about the launcher that started this process. It needs no MPI."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

LAUNCHERS = {
    "OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_RANK",
    "PMI_SIZE": "PMI_RANK",
    "SLURM_STEP_NUM_TASKS": "SLURM_PROCID",
}
"""How each launcher tells a process the job's size, and its rank. The innermost comes first."""
RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK")
"""Where a process finds its MPI rank before MPI starts."""
NETWORK_DRIVERS = {"btl": "^ofi,openib,uct,usnic", "pml": "^cm,ucx"}
"""For two layers of Open MPI, the setting that leaves out what one machine does not need."""


def is_first_rank() -> bool:
    """Whether this process is rank 0, or is on its own."""
    return all(os.environ.get(variable, "0") == "0" for variable in RANK_VARIABLES)


def size_variable() -> str | None:
    """The variable that holds the job's size, if a launcher started this process."""
    variable = next((name for name in LAUNCHERS if name in os.environ), None)
    return None if variable == "SLURM_STEP_NUM_TASKS" and _typed_into_a_step() else variable


@contextmanager
def without_network_drivers(*layers: str) -> Iterator[None]:
    """Open MPI, if it starts within this on one machine, leaves out these layers' network drivers.

    Trying them takes over a second. A user's own choice for any layer stands.
    """
    chosen = any(f"OMPI_MCA_{layer}" in os.environ for layer in ("btl", "mtl", "pml"))
    added = [] if chosen or not _is_on_one_machine() else layers
    os.environ.update({f"OMPI_MCA_{layer}": NETWORK_DRIVERS[layer] for layer in added})
    try:
        yield
    finally:  # a job that this process launches may need them
        for layer in added:
            del os.environ[f"OMPI_MCA_{layer}"]


def _is_on_one_machine() -> bool:
    if size := os.environ.get("OMPI_COMM_WORLD_SIZE"):
        return size == os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE")
    return not any(variable in os.environ for variable in (*LAUNCHERS, *RANK_VARIABLES))


def _typed_into_a_step() -> bool:
    """A command in the shell of `srun --pty` has that step's variables, but is on its own.

    The tasks of a further `srun` inherit SLURM_PTY_PORT too, but they have no terminal.
    """
    if "SLURM_PTY_PORT" not in os.environ or os.environ.get("SLURM_PROCID", "0") != "0":
        return False
    if (task := os.environ.get("SLURM_TASK_PID")) is None:
        return True
    terminal = os.path.realpath(Path("/proc", task, "fd/0")).startswith("/dev/pts/")
    return terminal and task != str(os.getpid())
