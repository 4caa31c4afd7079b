"""Starts MPI, and checks that the launcher belongs to the library."""

import os
from typing import NoReturn

import mpi4py

from mpiqdcsg.errors import InputError
from mpiqdcsg.launcher import LAUNCHERS, size_variable, without_network_drivers

# Over TCP, Open MPI imitates remote writes for long messages. On a slow link their handshakes
# queue behind other frames, and a round takes almost twice as long.
os.environ.setdefault("OMPI_MCA_btl_tcp_flags", "send,inplace")

# MPICH would abort as it starts under Open MPI's launcher, before anything could say why.
_LOOK_FIRST = "OMPI_COMM_WORLD_SIZE" in os.environ
if _LOOK_FIRST and mpi4py.rc.initialize:
    mpi4py.rc(initialize=False, finalize=True)
try:
    with without_network_drivers("btl"):
        from mpi4py import MPI
    from mpi4py.util import pkl5
except (ImportError, RuntimeError) as error:
    raise InputError(
        "no MPI library could be loaded. Load your cluster's MPI module, or `pip install mpich`. "
        f"mpi4py said: {str(error).splitlines()[0]}"
    ) from None

__all__ = ["MPI", "check_launcher", "library", "pkl5"]


def library() -> str:
    name, version = MPI.get_vendor()
    return f"{name} {'.'.join(map(str, version))}"


def check_launcher() -> None:
    """Refuse to be one of N jobs that each believe they are alone."""
    variable = size_variable()
    if MPI.COMM_WORLD.size == 1 and variable and int(os.environ[variable]) > 1:
        _refuse(variable, "sees only one")


def _refuse(variable: str, symptom: str) -> NoReturn:
    if os.environ.get(LAUNCHERS[variable], "0") != "0":
        # Process 0 speaks for all. A failure here would let the launcher kill it first.
        raise SystemExit(0)
    raise InputError(
        f"the launcher started {os.environ[variable]} processes ({variable}), but {library()} "
        f"{symptom}, so the two do not belong together. Use the mpirun that came with this MPI "
        "library (beside `python`, if it came from a wheel). Under Slurm, try `srun --mpi=pmi2` "
        "for MPICH or `srun --mpi=pmix` for Open MPI, or set SLURM_MPI_TYPE to the same."
    )


if _LOOK_FIRST and not MPI.Is_initialized():
    if library().startswith("MPICH") and "--with-pmix" not in MPI.Get_library_version():
        _refuse("OMPI_COMM_WORLD_SIZE", "cannot join them")
    with without_network_drivers("btl"):
        MPI.Init_thread()
