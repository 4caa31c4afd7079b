"""Signals, deaths, hangs, full disks and mismatched launchers, on real ranks of both MPIs."""

import os
import re
import signal
import sys
import time
from pathlib import Path

import hosts
import pytest
from folders import (
    FAULTY,
    FAULTY_PATH,
    contents,
    one_message,
    python_with,
    snapshot,
    summary,
    wait_for,
)
from launching import cli, finish, launcher, python, run, start

ENDLESS = ("--iterations", 10**9)
ROUNDS = ("--iterations", 40)


@pytest.fixture(params=["mpich", "openmpi"])
def mpi(request):
    return python_with(request.param)


def faulty(python, *options, ranks=2, **faults):
    """Start a job in the folder `run`."""
    command = [*launcher(ranks, python), "-m", "mpiqdcsg", *FAULTY, "--agents", ranks or 2]
    return start([*command, "--out", "run", *options], env=FAULTY_PATH | faults)


def pids():
    return [int(path.read_text()) for path in sorted(Path().glob("pid-*"))]


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def seconds_since_the_fault():
    return time.time() - Path("fault").stat().st_mtime


@pytest.mark.parametrize("receiver", ["launcher", "one rank"])
@pytest.mark.slow(sample=1)
def test_sigusr1_pauses(mpi, receiver):
    job = faulty(mpi, *ENDLESS, "--monitor", 5, ROUND_SECONDS="0.01")
    wait_for(Path("fault").exists, process=job)
    os.kill(job.pid if receiver == "launcher" else pids()[1], signal.SIGUSR1)
    assert finish(job).stdout.count("UNFINISHED") == 1
    assert summary("run")["stop_reason"] == "signal"
    rounds = ("--iterations", summary("run")["iterations"] + 10)
    cli("--resume", "--out", "run", *rounds, env=FAULTY_PATH)
    cli(*FAULTY, "--agents", 2, "--out", "unbroken", "--monitor", 5, *rounds, env=FAULTY_PATH)
    assert contents("run") == contents("unbroken")


@pytest.mark.parametrize("moment", ["mpi4py", "faulty"])
@pytest.mark.slow
def test_sigusr1_before_the_first_round_and_after_the_last(moment):
    """It comes while the named module is imported, and again as Python exits."""
    Path("early.py").write_text(f"""
import atexit, os, runpy, signal, sys
warn = lambda: os.kill(os.getpid(), signal.SIGUSR1)
sys.addaudithook(lambda event, about: event == "exec" and {moment!r} in str(about[0]) and warn())
atexit.register(warn)
runpy.run_module("mpiqdcsg", run_name="__main__")
""")
    run([*launcher(2), "early.py", *FAULTY, *ENDLESS, "--out", "run"], env=FAULTY_PATH)
    assert (summary("run")["stop_reason"], summary("run")["iterations"]) == ("signal", 1)


@pytest.mark.slow
def test_the_time_limit_pauses_even_with_the_monitor_off():
    done = cli(*ENDLESS, "--monitor", "off", "--time-limit", 2, "--out", "run", ranks=2)
    assert "UNFINISHED" in done.stdout
    assert "\r" not in done.stderr and "\x1b" not in done.stderr
    assert summary("run")["stop_reason"] == "time_limit"


@pytest.mark.parametrize(
    "death",
    [
        "os.kill(os.getpid(), signal.SIGKILL)",
        pytest.param("os._exit(3)", marks=pytest.mark.full),
        pytest.param("raise SystemExit(0)", marks=pytest.mark.full),
    ],
)
@pytest.mark.slow(sample=1)
def test_a_rank_that_dies_ends_the_job(mpi, death):
    assert finish(faulty(mpi, *ENDLESS, FAULT=death), status=None).returncode != 0
    wait_for(lambda: not any(map(alive, pids())), seconds=10)
    assert seconds_since_the_fault() < 10


@pytest.mark.slow(sample=1)
def test_an_error_on_one_rank_is_one_message_and_status_1(mpi):
    done = finish(faulty(mpi, *ENDLESS, FAULT="1 / 0"), status=1)
    assert done.stderr.count("mpiqdcsg: error:") == done.stderr.count("Traceback") == 1
    assert re.search(r"agent 1 in round \d+ raised ZeroDivisionError", done.stderr)
    assert seconds_since_the_fault() < 10


@pytest.mark.slow
def test_an_error_after_gossip_is_closed_still_ends_the_job():
    script = """
import mpiqdcsg, time
gossip = mpiqdcsg.Gossip(dim=2)
gossip.close()
1 / 0 if gossip.agents == [1] else time.sleep(999)
"""
    done = run([*launcher(2), "-c", script], status=1, timeout=60)
    assert done.stderr.count("Traceback") == 1 and "ZeroDivisionError" in done.stderr


def test_bad_input_is_one_message_and_status_2(mpi):
    assert "--drop" in one_message(finish(faulty(mpi, "--drop", 2), status=2))
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        ({"FAULT": "time.sleep(999)"}, "rank 1 on"),
        pytest.param(
            {"FAULT": "os.kill(os.getpid(), signal.SIGSTOP)"},
            "waiting for a rank that is stopped",
            marks=pytest.mark.full,
        ),
        pytest.param({"FAULT": "while True: pass"}, "rank 1 on", marks=pytest.mark.full),
        pytest.param({"FAULT_AT_START": "time.sleep(999)"}, "rank 1 on", marks=pytest.mark.full),
    ],
)
@pytest.mark.slow
def test_a_rank_that_hangs_ends_the_job(mpi, fault, told):
    job = faulty(mpi, *ENDLESS, "--stall-timeout", 2, ranks=3, **fault)
    done = finish(job, status=1, timeout=90)
    assert told in one_message(done) and "--stall-timeout" in done.stderr
    wait_for(lambda: not any(map(alive, pids())), seconds=10)


def test_a_lone_process_that_hangs_ends_too():
    job = faulty(sys.executable, "--stall-timeout", 1, ranks=None, FAULT="time.sleep(999)")
    assert "faulty.py" in one_message(finish(job, status=1))


@pytest.mark.full
def test_a_rank_that_works_alone_for_long_is_no_stall(mpi):
    """The others wait for three times the limit, in which it makes one short call after another."""
    Path("slow.py").write_text("""
import time, mpiqdcsg
def local(agent, agents):
    pauses = [0.25] * 12 * (agent == 1)
    gradient = lambda x: time.sleep(pauses.pop() if pauses else 0) or x - agent
    return mpiqdcsg.Objective(2, gradient, mu=1.0)
""")
    options = ["--objective", "slow:local", "--algorithm", "nids", "--stall-timeout", 1, *ROUNDS]
    run([*launcher(2, mpi), "-m", "mpiqdcsg", *options])


@pytest.mark.slow
def test_compiling_is_no_stall():
    cli(*ROUNDS, "--stall-timeout", 1, ranks=2, env={"NUMBA_CACHE_DIR": str(Path.cwd())})
    assert list(Path().rglob("*.kernel"))


@pytest.mark.full
def test_a_suspended_job_is_no_stall():
    job = faulty(sys.executable, "--iterations", 99, "--stall-timeout", 1, ROUND_SECONDS="0.02")
    wait_for(Path("fault").exists, process=job)
    for sent, pause in ((signal.SIGSTOP, 4), (signal.SIGCONT, 0)):
        for pid in pids():
            os.kill(pid, sent)
        time.sleep(pause)
    finish(job)


@pytest.mark.slow
def test_two_jobs_cannot_write_one_folder():
    first = faulty(sys.executable, *ENDLESS, ranks=None, ROUND_SECONDS="0.05")
    try:
        wait_for(Path("fault").exists, process=first)
        second = cli("--resume", "--out", "run", status=2)
        assert "another job is writing to run" in one_message(second)
    finally:
        first.send_signal(signal.SIGUSR1)
        finish(first)


@pytest.mark.parametrize(
    "options",
    [["--dim", 5000], ["--dim", 5000, "--capture"], ["--monitor", 1]],
    ids=["checkpoint", "capture", "metrics"],
)
@pytest.mark.slow
def test_a_full_disk_keeps_what_was_saved(options):
    if reason := hosts.obstacle():
        pytest.skip(reason)
    Path("disk").mkdir()
    with hosts.cluster(1) as (host,):
        host.shell("mount -t tmpfs -o size=32m tmpfs disk")
        disk = Path(f"/proc/{host.pid}/root{Path.cwd()}/disk")
        options = ["--agents", 4, *options]
        command = [*host.enter, *launcher(2), "-m", "mpiqdcsg", *options, "--out", "disk/run"]
        run([*command, "--iterations", 10, "--resume"])
        saved = snapshot(disk)[disk / "run/checkpoint.npz"]
        host.shell("head -c 16k /dev/zero >disk/gap; cat /dev/zero >disk/fill || rm disk/gap")
        message = one_message(run([*command, "--iterations", 300, "--resume"], status=1))
        assert "No space left on device" in message and "disk/run/" in message
        assert snapshot(disk)[disk / "run/checkpoint.npz"] == saved
        assert not list(disk.rglob("*.partial"))
        (disk / "fill").unlink()
        run([*command, "--iterations", 300, "--resume"])
        cli(*options, "--iterations", 300, "--out", "unbroken")
        assert contents(disk / "run") == contents("unbroken")


@pytest.mark.parametrize(("starter", "library"), [("mpich", "openmpi"), ("openmpi", "mpich")])
def test_another_mpis_launcher_is_refused(starter, library):
    command = [*launcher(2, python_with(starter))[:-1], python_with(library), "-m", "mpiqdcsg"]
    assert "Use the mpirun that came with" in one_message(run(command, status=2))
    assert not Path("runs").exists()


def test_the_shell_of_srun_pty_is_no_launcher():
    step = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"}
    assert "srun --mpi=pmi2" in one_message(cli(*ROUNDS, env=step, status=2))
    cli(*ROUNDS, env=step | {"SLURM_PTY_PORT": "1"})


def test_a_machine_of_the_other_byte_order_is_refused():
    script = "import sys, mpiqdcsg; sys.byteorder = 'big'; mpiqdcsg.solve(iterations=1)"
    assert "this machine is big-endian" in python("-c", script, status=1).stderr


OTHER_RELEASE = "import mpiqdcsg.version as v, runpy; v.__version__ = '0'; "
OTHER_RELEASE += "runpy.run_module('mpiqdcsg', run_name='__main__')"


@pytest.mark.parametrize(
    ("second", "named"),
    [(["-m", "mpiqdcsg", "--bits", 3], "--bits"), (["-c", OTHER_RELEASE], "version")],
)
@pytest.mark.slow(sample=1)
def test_ranks_that_disagree_are_refused(second, named):
    command = [*launcher(1), "-m", "mpiqdcsg", ":", *launcher(1)[1:], *second]
    assert f"the ranks disagree on {named}" in one_message(run(command, status=2))
