"""The stop test travels in counted frames, and the observer has no say in it."""

from pathlib import Path

import numpy as np
import plain
import pytest
from folders import TIMELESS, summary
from launching import cli

from mpiqdcsg import RunError, audit, solve

CANCER = {"data": "sklearn:breast_cancer", "split": "sorted", "agents": 9, "graph": "ring"}


@pytest.mark.parametrize("algorithm", ["primal-dual", "nids", "lead", "quasi-newton"])
def test_the_stop_is_the_same_whoever_watches(algorithm):
    problem = plain.Quadratics(5, 6)
    runs = [
        solve(objective=problem, agents=5, algorithm=algorithm, monitor=monitor)
        for monitor in (None, "off", 3)
    ]
    assert len({tuple(run.summary[name] for name in TIMELESS) for run in runs}) == 1
    assert problem.error(runs[0].solution) <= 1.02 * runs[0].summary["error"] <= 1.02e-6


def test_the_stop_test_of_primal_dual_adds_few_bits():
    stopped = solve(**CANCER, algorithm="primal-dual").summary
    fixed = solve(**CANCER, algorithm="primal-dual", iterations=stopped["iterations"]).summary
    assert fixed["state_sha256"] == stopped["state_sha256"]
    assert fixed["bits_per_link"] < stopped["bits_per_link"] < 1.15 * fixed["bits_per_link"]


def test_the_bill_is_the_capture():
    run = solve(**CANCER | {"agents": 2}, algorithm="primal-dual", capture=True)
    sent = [
        sum(path.stat().st_size for path in run.folder.glob(f"wire/*-{agent}.bin"))
        for agent in range(2)
    ]
    assert 8 * max(sent) == run.summary["bits_per_link"] and sum(sent) == audit(run.folder).bytes
    assert 0 < run.summary["setup_bits_per_link"] <= 31 * 128 + 400
    damaged = bytearray((path := run.folder / "wire/sums-1.bin").read_bytes())
    damaged[-1] ^= 128
    path.write_bytes(damaged)
    with pytest.raises(RunError, match="agent 1 differs"):
        audit(run.folder)


@pytest.mark.parametrize(
    ("network", "messages"), [({}, 60), ({"graph": "one-peer"}, 30), ({"drop": 0.5}, 60)]
)
def test_only_random_links_carry_empty_messages(network, messages):
    settings = {"graph": "ring", "agents": 4, "iterations": 60} | network
    assert solve(**settings).summary["messages_per_link"] == messages


@pytest.mark.slow
def test_on_several_ranks_gossip_sends_next_to_nothing_between_rounds():
    options = ("--data", "sklearn:breast_cancer", "--algorithm", "primal-dual", "--capture")
    cli(*options, "--out", "run", ranks=3)
    assert summary("run")["monitor_bytes"] < 0.05 * audit("run").bytes
    last = Path("run/metrics.csv").read_text().split()[-1].split(",")
    assert np.isfinite([float(cell) for cell in last]).all()


def test_an_overflow_ends_a_run_that_nobody_observes():
    with pytest.raises(RunError, match="diverged") as caught:
        solve(algorithm="dcsg", step=2.2, iterations=10**9, monitor="off", time_limit=100, agents=4)
    assert caught.value.result.summary["iterations"] < 10**7
