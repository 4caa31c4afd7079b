"""What a training script needs from its launcher. Importing this does not start MPI."""

import multiprocessing
import os
import signal
import socket
import sys
import time
from typing import TYPE_CHECKING, Any

import torch

from mpiqdcsg.errors import InputError
from mpiqdcsg.launcher import size_variable

if TYPE_CHECKING:
    from mpiqdcsg.transport import Comm


def connect(comm: Any = None) -> Comm:
    """Collective. Start MPI, which an import must not: a DataLoader's workers repeat imports."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        raise InputError(
            "torchrun started this script, so each process would train alone. "
            "Start it with MPI instead: mpirun -n 4 python train.py"
        )
    if size_variable() and getattr(multiprocessing.current_process(), "_inheriting", False):
        raise InputError(
            "a worker process, such as a DataLoader's, imports the script again, and must not "
            'start MPI. Put the training under `if __name__ == "__main__":`.'
        )
    from mpiqdcsg.transport import Comm
    from mpiqdcsg.transport.comm import end_job_on_uncaught_errors

    end_job_on_uncaught_errors(ranks := Comm(comm))
    return ranks


def share_cores(ranks: Comm) -> None:
    """Collective. PyTorch would give every rank of a host a thread for each of its cores."""
    sharing = ranks.allgather(host := socket.gethostname()).count(host)
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(
            max(1, min(torch.get_num_threads(), (os.cpu_count() or 1) // sharing))
        )


def end_job_on_early_errors() -> None:
    """For the time before `connect`. MPICH's launcher ignores a rank that exits before it has
    started MPI, so the others would wait for ever; but it ends the job if a signal kills one."""
    variable, before = size_variable(), sys.excepthook

    def hook(*exception: Any) -> None:
        if multiprocessing.current_process().name != "MainProcess":
            before(*exception)
            return
        sys.stderr = sys.__stderr__  # see `end_job_on_uncaught_errors`
        before(*exception)
        sys.stdout.flush()
        time.sleep(0.1)  # a launcher drops output that it has not yet forwarded
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)

    if variable and int(os.environ[variable]) > 1:
        sys.excepthook = hook


def export_ranks() -> None:
    """Collective. Set the variables that torchrun would, from which torch.distributed starts."""
    with connect() as ranks:
        if ranks.size == 1:
            return
        hosts = ranks.allgather(host := socket.gethostname())
        port = ranks.run_on_root(_free_port)
    os.environ.setdefault("MASTER_ADDR", hosts[0] if len(set(hosts)) > 1 else "127.0.0.1")
    os.environ.setdefault("MASTER_PORT", str(port))
    os.environ.update(
        RANK=str(ranks.rank),
        WORLD_SIZE=str(ranks.size),
        LOCAL_RANK=str(hosts[: ranks.rank].count(host)),
        LOCAL_WORLD_SIZE=str(hosts.count(host)),
    )


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("", 0))
        return probe.getsockname()[1]
