"""The command line, as a user meets it."""

import hashlib
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from folders import summary
from launching import ENVIRONMENT, cli, launcher, python

from mpiqdcsg.cli import COMMANDS


def test_no_arguments_give_a_table_and_a_folder():
    shown = cli(ranks=2).stdout
    (folder,) = Path("runs").iterdir()
    for line in ("consensus error", "optimality error", "slope", "x in float64", str(folder)):
        assert shown.count(line) == 1
    facts, solution = summary(folder), np.load(folder / "solution.npy")
    assert (facts["agents"], facts["ranks"], facts["dim"]) == (2, 2, 10)
    assert (facts["iterations"], facts["stop_reason"]) == (10_000, "iterations")
    assert facts["bits_per_link"] == 10_000 * 160
    assert facts["state_sha256"] == hashlib.sha256(solution.tobytes()).hexdigest()
    assert facts["setup_bytes"] > 0
    assert facts["monitor_bytes"] > 0
    last = np.genfromtxt(folder / "metrics.csv", delimiter=",", names=True)[-1]
    mean = solution.mean(axis=0)
    assert last["iteration"] == 10_000
    assert last["consensus_error"] == pytest.approx(np.square(solution - mean).sum())
    assert last["optimality_error"] == pytest.approx(np.square(mean - 1).sum())
    assert last["lyapunov"] == pytest.approx(last["consensus_error"] + last["optimality_error"])


def test_options_override_the_file():
    Path("job").mkdir()
    Path("job/links.txt").write_text("a b\nb c\n")
    lines = [
        'graph = "links.txt"',
        "Bits = 3",
        "c-alpha = 1",
        "range = [-4, 4]",
        "iterations = 1e3",
    ]
    Path("job/run.toml").write_text("\r\n".join(lines), "utf-8-sig")
    cli("run", "job/run.toml", "--bits", 5, "--start", "-1e-1", "--c_beta=4", "--out", "run")
    settings = summary("run")["settings"]
    chosen = [settings[name] for name in ("agents", "bits", "c_alpha", "c_beta", "range")]
    assert chosen == [3, 5, 1, 4, [-4, 4]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--bitz 3", "Did you mean '--bits'"),
        ("--bits 33", "--bits must be a whole number from 1 to 32"),
        ("--bits", "--bits: expected one argument"),
        ("--range 2 1", "the lower one first"),
        ("--algorithm leed", "Did you mean 'lead'"),
        ("--algorithm dcsg --bits 4", "has no --bits"),
        ("--algorithm nids --c-beta 4", "It is for: qdcsg"),
        ("--algorithm nids --drop 0.1", "cannot cope with links that drop"),
        ("--l2 1", "give --data"),
        ("--data missing.csv", "missing.csv"),
        ("--graph missing.graphml", "missing.graphml"),
        ("--graph apart.txt", "connected components"),
        ("--objective nowhere:local", "cannot import 'nowhere'"),
        ("--agents 1", "2 ranks but only 1"),
        ("--start 1,2,3", "the dimension is 10"),
        ("--out apart.txt/run", "cannot write to"),
        ("--out taken", "already holds a run"),
        ("--resume", "needs --out"),
        ("typo.toml", "Did you mean 'iterations'"),
        ("missing.toml", "missing.toml"),
        ("apart.txt", "give data as --data PATH"),
        ("swep", "Did you mean 'sweep'"),
    ],
)
@pytest.mark.slow(sample=3)
def test_bad_input_is_one_message_and_leaves_nothing(options, message):
    Path("apart.txt").write_text("0 1\n2 3\n")
    Path("typo.toml").write_text("iteratons = 5")
    Path("taken").mkdir()
    Path("taken/summary.json").write_text("precious")
    before = sorted(Path().rglob("*"))
    refusal = cli(*options.split(), ranks=2, status=2)
    assert refusal.stderr.count("mpiqdcsg: error:") == 1
    assert message in refusal.stderr
    assert "Traceback" not in refusal.stderr
    assert sorted(Path().rglob("*")) == before
    assert Path("taken/summary.json").read_text() == "precious"


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--algorithm dcsg --step 3 --iterations 5000", "diverged"),
        ("--range -1 0.5 --iterations 500", "saturated"),
        ("--tolerance 1e-9 --iterations 500", "not_converged"),
    ],
)
@pytest.mark.slow(sample=1)
def test_a_failed_run_is_no_result(options, reason):
    failed = cli(*options.split(), "--out", "run", ranks=2, status=1)
    assert summary("run")["stop_reason"] == reason
    assert failed.stderr.count("mpiqdcsg: error:") == 1
    assert "consensus error" not in failed.stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_import_start_neither_mpi_nor_numba(command):
    asked = python("-X", "importtime", "-m", "mpiqdcsg", command, "--help")
    assert f"usage: mpiqdcsg {command}" in asked.stdout
    assert "numba" not in asked.stderr
    assert "mpi4py" not in asked.stderr


def test_a_repeated_list_option_adds_to_the_list():
    Path("t.csv").write_text("a,b,c,y\n1,2,3,4\n2,1,5,5\n4,4,4,1\n")
    cli(*["--data", "t.csv", "--agents", "2", "--ignore", "a", "--ignore", "b", "--out", "run"])
    assert summary("run")["dim"] == 2


@pytest.mark.parametrize("command", ["run", "sweep", "plan"])
def test_the_help_lists_the_constants_of_a_users_algorithm(command):
    Path("own.py").write_text(
        "import mpiqdcsg\nclass Own(mpiqdcsg.Algorithm):\n    name = 'own'\n"
        "    constants = {'inertia': mpiqdcsg.Option('how much it coasts', float, 'I')}"
    )
    assert "--inertia I" in cli(command, "--algorithm", "own:Own", "--help").stdout
    assert "usage:" in cli(command, "--help", "--algorithm", "missing:Own", "--bits").stdout


def test_only_one_rank_prints_the_help():
    assert cli("--help", ranks=3).stdout.count("usage:") == 1


SLOW = """
import time, mpiqdcsg
def local(agent, agents):
    return mpiqdcsg.Objective(1, lambda x: time.sleep(0.002) or x - 1, mu=1, smoothness=1)
"""
SLOW_RUN = "-m mpiqdcsg --objective slow:local --algorithm dcsg --agents 2 --iterations 1200"


@pytest.mark.parametrize("ranks", [None, 2])
@pytest.mark.slow
def test_a_terminal_gets_a_bar(ranks):
    Path("slow.py").write_text(SLOW)
    ours, theirs = pty.openpty()
    streams = {"stdin": subprocess.DEVNULL, "stdout": theirs, "stderr": theirs}
    command = ["timeout", "120", *launcher(ranks), *SLOW_RUN.split()]
    with subprocess.Popen(command, env={**ENVIRONMENT, "TERM": "xterm"}, **streams) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how Linux reports the end of a terminal
            while more := os.read(ours, 4096):
                shown += more
    assert process.returncode == 0
    assert b"of 1,200" in shown
    assert b"\x1b[" in shown or (ranks and sys.platform != "linux")


@pytest.mark.slow
def test_a_log_gets_plain_lines():
    Path("slow.py").write_text(SLOW)
    log = python(*SLOW_RUN.split(), ranks=2).stderr
    assert 1 <= log.count("of 1,200") <= 6
    assert "\x1b" not in log
