"""What `plan` predicts, against real runs and closed forms. Its timings are for benchmarks/."""

import math
import tracemalloc

import numpy as np
import plain
import pytest
from launching import cli

from mpiqdcsg import InputError, Objective, plan, prox, quadratic, solve
from mpiqdcsg.experiments.plan import job
from mpiqdcsg.experiments.plan.advice import best_batch, best_local_steps
from mpiqdcsg.experiments.plan.forecast import INTERPRETER_BYTES
from mpiqdcsg.experiments.plan.pilot import Curve
from mpiqdcsg.settings.planning import duration, rate

WINE = {"data": "sklearn:wine", "loss": "softmax", "agents": 6, "graph": "ring", "split": "sorted"}
SLOW = {"bandwidth": "1Gbit/s", "latency": "1s"}
"""So slow that a round takes a second, on any machine."""


def quick(**settings):
    return plan(**settings, pilot=0)


@pytest.mark.parametrize(
    ("read", "typed", "value"),
    [
        *((rate, text, 1e7) for text in ("10Mbit/s", "10 Mbps", "10mbit", "10M", "1.25MB/s", 1e7)),
        (rate, "1e3 kbit/sec", 1e6),
        (rate, "9600bps", 9600),
        (rate, "1 GiB/s", 2**33),
        (rate, "2 Mbytes/s", 16e6),
        *((duration, text, 5e-5) for text in ("50us", "50 µs", "50μs", ".05ms", "5e-5s", 5e-5)),
        *((duration, text, 5400) for text in ("1h30m", "1:30:00", "90 min", "1.5 Hours")),
        (duration, "0", 0),
    ],
)
def test_units_are_read_as_people_type_them(read, typed, value):
    assert read(typed) == pytest.approx(value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(({"bandwidth": text}, "rate with its unit") for text in ("10", "fast", "1,5Mbps", "3ms")),
        *(({"latency": text}, "time with its unit") for text in ("5", "-1ms", "2,5ms", "1:30", "")),
        ({"bandwidth": "0Mbps"}, "--bandwidth must be a positive"),
        ({"latency": "1e999s"}, "--latency must be a number"),
        ({"ranks": 9, "agents": 4}, "only 4 agents"),
        ({"algorithm": "nids", "drop": 0.1}, "nids cannot cope"),
        ({"bandwith": "1G"}, "Did you mean 'bandwidth'"),
    ],
)
def test_bad_input_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        quick(**settings)


@pytest.mark.slow
def test_the_command_prints_one_plan_and_writes_nothing(tmp_path):
    (tmp_path / "job.toml").write_text('graph = "ring"\nbits = 3\n')
    link = ["--bandwidth", "10 Mbps", "--latency", "2ms", "--time-budget", "1min"]
    out = cli("plan", "job.toml", "--agents", 8, *link, ranks=2).stdout
    rows = dict(map(str.strip, line.split("  ", 1)) for line in out.splitlines() if "  " in line)
    assert out.count("spectral gap") == 1
    assert rows["network"].endswith(f"spectral gap {2 * (1 - math.cos(math.pi / 4)) / 3:.3g}")
    assert rows["size"] == "2 ranks, dimension 10"
    assert rows["frame"] == "4 bytes"
    assert rows["time"] == "60 s at 10 Mbit/s and 2 ms of latency"
    assert {"constants", "Theorem 1", "memory per rank", "best batch"} <= rows.keys()
    assert [path.name for path in tmp_path.iterdir()] == ["job.toml"]
    assert "with its unit" in cli("plan", "--latency", 5, "ms", status=2).stderr


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"dim": 40_000, "agents": 3, "bits": 5},
        {"bits": 2, "bit_schedule": {10: 7, 25: 12}},
        {"algorithm": "tracking"},
        {"algorithm": "choco", "codec": "top-k"},
        {"directed": True},
        {"graph": "path", "agents": 5, "average_every": 4},
        {**WINE, "algorithm": "qdcsg", "local_steps": 2},
    ],
)
def test_constants_and_bits_are_those_of_the_run(settings):
    found, summary = quick(**settings, iterations=40), solve(**settings, iterations=40).summary
    assert found.bits_per_link == summary["bits_per_link"]
    assert found.settings == summary["settings"]
    assert (found.rounds, found.gap) == (40, summary["graph_constants"]["gap"])


def test_dropped_links_carry_fewer_bits():
    found = quick(drop=0.4, iterations=2000)
    assert found.bits_per_link == pytest.approx(0.6 * 2000 * 160, rel=0.15)


def test_theorem_1_for_the_papers_problem():
    found = quick(graph="complete", range=(0, 3), bits=2, iterations=1000)
    c_beta = 17 * 26**3 * 25 * 16 / 3
    h = 16 * 26**2 * c_beta
    bound = h**2 * 10 / (1000 + h) ** 2 + (10**2 + 3 * 10 * 25) * c_beta**2 / (1000 + h)
    expected = {"c_alpha": 16 / 3, "c_beta": c_beta, "h": h, "bound": bound}
    assert found.theorem_1 == pytest.approx(expected, rel=0.02)
    assert quick(algorithm="dcsg").theorem_1 is None


class TestRounds:
    @pytest.mark.parametrize(
        "settings", [WINE, {"objective": plain.Quadratics(25, 4), "drop": 0.2}]
    )
    def test_a_pilot_finds_those_of_the_default_method(self, settings):
        found, summary = plan(**settings, pilot="6s"), solve(**settings).summary
        assert found.basis == "pilot"
        assert found.rounds == pytest.approx(summary["iterations"], rel=0.15)
        assert found.bits_per_link == pytest.approx(summary["bits_per_link"], rel=0.2)
        assert quick(**settings).basis == "formula"

    @pytest.mark.parametrize("geometric", [True, False])
    def test_a_curve_goes_on_as_it_began(self, geometric):
        law = (lambda k: 3 * 0.99**k) if geometric else (lambda k: 3 / np.sqrt(k))
        curve = Curve(rounds := np.arange(1, 200), law(rounds), geometric)
        assert curve.at(1500) == pytest.approx(law(1500))
        assert curve.rounds_to(law(1500)) == pytest.approx(1500)
        assert curve.rounds_to(law(50) * 1.0001) == 50

    def test_a_tolerance_out_of_reach_is_noted(self):
        found = plan(tolerance=1e-9, pilot="0.3s")
        assert found.rounds == 10**6
        assert "short of its tolerance" in found.notes[0]

    def test_divergence_is_foreseen(self):
        found = plan(algorithm="dcsg", step=3)
        assert "diverged" in found.notes[0]
        assert found.best_batch is None

    def test_a_time_budget_becomes_rounds(self):
        assert quick(**SLOW, time_budget="100.5s").rounds == 100
        capped = quick(**SLOW, time_budget="100.5s", iterations=7)
        assert (capped.rounds, capped.rounds_in_budget) == (7, 100)


class TestExchange:
    def test_a_hub_sends_its_frame_to_every_leaf_with_headers(self):
        found = quick(graph="star", agents=9, dim=100, bits=8, bandwidth="1Mbit/s", latency=0)
        assert found.cost.messages == 8
        assert found.cost.exchange == pytest.approx(8 * 8 * (100 + 40 + 66) / 1e6)

    def test_a_frame_goes_once_to_a_rank_and_never_within_one(self):
        settings = {"graph": "complete", "agents": 6, "dim": 100, "bits": 8}
        assert quick(**settings, ranks=2).cost.wire_bytes == pytest.approx(3 * 100 + 40 + 66)
        assert quick(**settings, ranks=1).cost.exchange == 0

    def test_global_averaging_waits_for_each_depth(self):
        found = quick(**SLOW, graph="path", agents=7, average_every=3)
        assert found.cost.exchange == pytest.approx(1 + 2 * 3 / 3, rel=1e-3)


class TestAdvice:
    def test_latency_calls_for_more_bits_and_bandwidth_for_fewer(self):
        job, thin = {"agents": 4, "graph": "ring", "dim": 500}, {"bandwidth": "10kbit/s"}
        assert plan(**job, **SLOW, bits=1, iterations=300, pilot="6s").best_bits >= 4
        planned = plan(**job, **thin, iterations=300, pilot="6s")
        assert 2 <= planned.best_bits <= 6

        job_as_advised = {**job, "bits": planned.best_bits}
        rounds = quick(**job_as_advised, **thin, time_budget=planned.seconds / 1.5).rounds
        advised = solve(**job_as_advised, iterations=rounds).summary["lyapunov"]
        assert advised < solve(**job, iterations=300).summary["lyapunov"]

    def test_the_best_batch_minimises_the_stylised_error(self):
        alpha, gamma, noise, seconds, c0, c1 = 10, 0.01, 0.5, 20, 0.01, 0.001
        B = np.arange(1, 201)
        errors = alpha * (1 - gamma) ** (seconds / (c0 + c1 * B)) + noise / B
        found = best_batch(
            lambda k: alpha * (1 - gamma) ** k, lambda k: noise, seconds, c0, c1, 200
        )
        assert 1 < found == B[errors.argmin()] < 200

    def test_a_pilot_finds_the_constants_of_that_error(self, monkeypatch):
        # A round takes c₀ = 1 s, and a sample is given the price c₁ = 0.1 s.
        monkeypatch.setattr(
            job.PlannedJob, "gradient_seconds", lambda self, batch: 0.1 * (batch or 1)
        )
        eta, dim, seconds = 0.02, 20, 600
        f = quadratic(np.eye(dim), covariance=np.eye(dim))
        settings = {"objective": f, "agents": 2, "algorithm": "dcsg", "step": eta, "start": 1}
        found = plan(**settings, **SLOW, time_budget=seconds, pilot="4s")
        B = np.arange(1, 1000)
        errors = (1 - eta) ** (2 * seconds / (1 + 0.1 * B)) + eta / (2 - eta) / (2 * B)
        assert found.best_batch == pytest.approx(B[errors.argmin()], rel=0.2)

    @pytest.mark.parametrize("D", [0.002, 0.02, 0.1])
    def test_the_best_local_steps_are_the_closed_form(self, D):
        A, C, eta, seconds, c_comp, c_comm = 4, 1.0, 0.1, 100, 0.01, 0.5
        errors = {
            tau: A / eta * (tau * c_comp + c_comm) / seconds + 0.3 + C / tau + D * tau
            for tau in (1, 2, 4, 8, 16, 32)
        }
        assert best_local_steps(errors) == round(math.sqrt(C / (A * c_comp / (eta * seconds) + D)))

    def test_unlike_agents_are_advised_fewer_local_steps(self):
        def job(spread):
            f = quadratic([[1]], 1 + spread * np.array([[1], [-1], [1], [-1]]))
            method = {"algorithm": "dcsg", "step": 0.005, "iterations": 100}
            return {"objective": f, "agents": 4, "graph": "ring", **method}

        alike, unlike = (plan(**job(s), **SLOW, pilot="4s").best_local_steps for s in (0, 2))
        errors = {tau: solve(**job(2), local_steps=tau).summary["error"] for tau in range(1, 33)}
        assert alike == 32
        assert errors[unlike] < 1.25 * min(errors.values()) < min(errors[1], errors[32])

    def test_a_pilot_within_the_first_h_rounds_gives_none(self):
        found = plan(h=1e7, iterations=10**9, pilot="0.2s")
        assert (found.best_bits, found.best_local_steps) == (None, None)
        assert "longer --pilot" in found.notes[-1]


class TestLargeJobs:
    def test_memory_is_that_of_a_real_run(self):
        settings = {"agents": 8, "dim": 100_000, "iterations": 2}
        found = quick(**settings, ranks=1)
        solve(**settings)
        tracemalloc.start()
        solve(**settings)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert found.memory_bytes - INTERPRETER_BYTES == pytest.approx(peak, rel=0.3)

    def test_a_job_of_terabytes_is_planned_from_a_part(self):
        found = quick(agents=2000, graph="ring", dim=10**8 - 1, bits=3)
        assert found.frame_bytes == math.ceil((10**8 - 1) * 3 / 8)
        assert found.bits_per_link == pytest.approx(8 * found.frame_bytes * 10_000)
        assert 3 * 8e8 < found.memory_bytes < 30 * 8e8

    def test_a_large_objective_is_built_for_one_agent(self):
        built = set()

        def local(agent, agents):
            built.add(agent)
            return Objective(100_000, lambda x: x - 1, mu=1.0, smoothness=1.0)

        found = plan(objective=local, agents=500, graph="ring")
        assert (built, found.frame_bytes, found.constants["mu"]) == ({0}, 62_502, 1)

    def test_private_sets_are_planned_by_a_pilot(self):
        def local(agent, agents):
            return Objective(2, lambda x: x - agent, prox=prox.box(0, 1 + agent))

        found = plan(objective=local, agents=4)
        assert (found.settings["algorithm"], found.basis) == ("admm", "pilot")
