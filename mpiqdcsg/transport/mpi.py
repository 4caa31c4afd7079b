"""Starts MPI, and checks that the launcher belongs to the library."""

import os

from mpiqdcsg.errors import InputError

try:
    from mpi4py import MPI
except (ImportError, RuntimeError) as error:
    raise InputError(
        "no MPI library could be loaded. Load your cluster's MPI module, or `pip install mpich`. "
        f"mpi4py said: {str(error).splitlines()[0]}"
    ) from None

__all__ = ["MPI", "check_launcher", "library"]

# How each launcher tells a process the job's size, and its rank. The innermost comes first.
LAUNCHERS = {
    "OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_RANK",
    "PMI_SIZE": "PMI_RANK",
    "SLURM_STEP_NUM_TASKS": "SLURM_PROCID",
}


def library() -> str:
    name, version = MPI.get_vendor()
    return f"{name} {'.'.join(map(str, version))}"


def check_launcher() -> None:
    """Refuse to be one of N jobs that each believe they are alone."""
    variable = next((name for name in LAUNCHERS if name in os.environ), None)
    if MPI.COMM_WORLD.size > 1 or variable is None or int(os.environ[variable]) == 1:
        return
    if variable.startswith("SLURM") and "SLURM_PTY_PORT" in os.environ:
        return  # typed into the shell of `srun --pty`, which is task 0 of its step
    if os.environ.get(LAUNCHERS[variable], "0") != "0":
        # Process 0 speaks for all. A failure here would let the launcher kill it first.
        raise SystemExit(0)
    raise InputError(
        f"the launcher started {os.environ[variable]} processes ({variable}), but "
        f"{library()} sees only one, so the two do not belong together. Use the mpirun "
        "that came with this MPI library (beside `python`, if it came from a wheel). Under Slurm, "
        "try `srun --mpi=pmi2` for MPICH or `srun --mpi=pmix` for Open MPI, or set SLURM_MPI_TYPE."
    )
