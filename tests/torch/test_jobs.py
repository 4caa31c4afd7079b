"""Whole training jobs: the example, and the ways in which a job must end."""

import importlib.util
import os
import re
import sys
from pathlib import Path

import launching
import pytest

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
full = pytest.mark.full
ONE_THREAD = {"OMP_NUM_THREADS": "1"}
START = """
import sys, time, torch, mpiqdcsg
model = torch.nn.Linear(1000, 1000)
optimizer = mpiqdcsg.torch.GossipOptimizer(torch.optim.SGD(model.parameters()), bits=2)
second = optimizer.agent == 1
optimizer.step()
"""


def script(ending):
    Path("train.py").write_text(START + ending)
    return "train.py"


@needs_torch
@pytest.mark.parametrize("ranks", [2, pytest.param(None, marks=full), pytest.param(4, marks=full)])
def test_the_example_learns(ranks):
    example = launching.ROOT / "examples/train_digits.py"
    out = launching.python(example, ranks=ranks, env=ONE_THREAD).stdout
    assert float(re.fullmatch(r"test accuracy ([\d.]+)%.*\n", out)[1]) > 95


@needs_torch
@pytest.mark.parametrize(
    ("ending", "message"),
    [
        (
            "if second: model.bias.data[3] = torch.nan\nfor _ in range(3): optimizer.step()",
            "parameter 1 of group 0 holds a NaN or an infinity on rank 1",
        ),
        ("while second: optimizer.step()", "rank 0 ended after round 1, but rank 1 went on"),
        pytest.param("if second: optimizer.step()", "rank 0 ended after round 1", marks=full),
        pytest.param(
            "if second: optimizer.averaged_model(model)",
            "rank 1 called averaged_model after round 1",
            marks=full,
        ),
        pytest.param(
            "if second: model.bias.data[3] = 1 / 0\nfor _ in range(3): optimizer.step()",
            "ZeroDivisionError",
            marks=full,
        ),
        (
            "from mpi4py import MPI\n"
            "other = mpiqdcsg.torch.GossipOptimizer(optimizer.optimizer, stall_timeout=5)\n"
            "for _ in range(4 + 4 * second): other.step()\n"
            "MPI.COMM_WORLD.Barrier()",
            "has waited 5 s for the others in round 5",
        ),
        (
            "store = torch.distributed.HashStore()\n"
            "torch.distributed.init_process_group('gloo', store=store, rank=0, world_size=1)\n"
            "1 / 0 if second else time.sleep(999)",
            "ZeroDivisionError",
        ),
        pytest.param(
            "with optimizer.join():\n    if second: optimizer.averaged_model(model)",
            "called averaged_model after round 1",
            marks=full,
        ),
    ],
    ids=[
        *("nan", "uneven steps", "one more step", "averaged alone", "exception"),
        *("stall", "under torch.distributed", "averaged in join"),
    ],
)
def test_one_ranks_fault_ends_the_job(ending, message):
    done = launching.python(script(ending), ranks=2, status=None, env=ONE_THREAD, timeout=90)
    assert done.returncode != 0 and done.stderr.count(message) == 1, done.stderr


@needs_torch
@pytest.mark.parametrize("mpi", ["mpich", pytest.param("openmpi", marks=full)])
def test_an_exception_before_the_optimizer_ends_the_job(mpi):
    Path("train.py").write_text(
        "import os, mpiqdcsg.torch\n"
        "1 / int(os.environ.get('PMI_RANK') or os.environ['OMPI_COMM_WORLD_RANK'])\n" + START
    )
    command = [*launching.launcher(2, Path(sys.prefix, mpi, "bin/python")), "train.py"]
    done = launching.run(command, status=None, env=ONE_THREAD, timeout=90)
    assert done.returncode != 0 and done.stderr.count("ZeroDivisionError") == 1, done.stderr


WORKERS = """
import torch
from mpiqdcsg.torch import GossipOptimizer

if __name__ == "__main__":
    optimizer = GossipOptimizer(torch.optim.SGD(torch.nn.Linear(1, 1).parameters()))
    loader = torch.utils.data.DataLoader(range(4), num_workers=1, multiprocessing_context="{}")
    assert sum(optimizer.step() or row for row in loader) == 6
"""


@needs_torch
@pytest.mark.parametrize("method", ["spawn", pytest.param("forkserver", marks=full)])
def test_a_data_loaders_workers_may_import_the_script(method):
    Path("train.py").write_text(WORKERS.format(method))
    launching.python("train.py", ranks=2, env=ONE_THREAD)


@needs_torch
@pytest.mark.slow
def test_a_script_that_workers_would_run_again_is_refused():
    Path("train.py").write_text(WORKERS.format("forkserver").replace('== "__main__"', ""))
    done = launching.python("train.py", ranks=2, env=ONE_THREAD, status=None)
    assert done.returncode and "Put the training under" in done.stderr, done.stderr


@needs_torch
@full
def test_a_script_may_finalize_mpi_itself():
    launching.python(script("from mpi4py import MPI\nMPI.Finalize()"), ranks=2, env=ONE_THREAD)


@needs_torch
def test_torchrun_is_refused():
    local = ["--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1"]
    done = launching.run([sys.executable, "-m", "torch.distributed.run", *local, script("")], 1)
    assert "Start it with MPI instead" in done.stderr


def test_without_pytorch_the_package_imports_and_names_the_extra():
    hidden = "import sys; sys.modules['torch'] = None; import mpiqdcsg; mpiqdcsg.Gossip"
    done = launching.python("-c", f"{hidden}; print('fine'); mpiqdcsg.torch", status=1)
    assert done.stdout == "fine\n" and "mpiqdcsg[torch]" in done.stderr


@needs_torch
def test_one_process_refuses_what_ranks_would():
    import torch

    from mpiqdcsg import InputError
    from mpiqdcsg.torch import GossipOptimizer

    sgd = torch.optim.SGD(torch.nn.Linear(2, 1).parameters(), 0.1)
    assert GossipOptimizer(sgd, graph="regular:3", bits=12).agents == 1
    for wrong, message in [
        ({"grpah": "ring"}, "Did you mean 'graph'"),
        ({"bits": 99}, "from 1 to 32"),
        ({"graph": "rnig"}, "Did you mean 'ring'"),
        ({"codec": "bucket", "bits": 9}, "takes 1 to 8 bits"),
    ]:
        with pytest.raises(InputError, match=message):
            GossipOptimizer(sgd, **wrong)


@needs_torch
def test_ranks_share_their_hosts_cores(monkeypatch):
    monkeypatch.delitem(launching.ENVIRONMENT, "OMP_NUM_THREADS", raising=False)
    script = (
        "import torch; from mpiqdcsg.torch import GossipOptimizer\n"
        "GossipOptimizer(torch.optim.SGD(torch.nn.Linear(1, 1).parameters()))\n"
        "print(f'{torch.get_num_threads()} ', end='')"  # one write, so that ranks cannot interleave
    )
    threads = launching.python("-c", script, ranks=2).stdout.split()
    assert len(threads) == 2 and sum(map(int, threads)) <= max(2, os.cpu_count())
