"""Stop rules, and no quiet wrong answers."""

import tracemalloc

import numpy as np
import plain
import pytest

import mpiqdcsg
from mpiqdcsg import Objective, RunError, solve


def failure(**settings):
    with pytest.raises(RunError) as caught:
        solve(**settings)
    return caught.value.result.summary


@pytest.mark.parametrize("tolerance", [1e-2, 1e-6, 1e-11])
@pytest.mark.parametrize("dim", [4, 6000])
def test_a_converged_run_is_within_its_tolerance_and_not_far_beyond(tolerance, dim):
    problem = plain.Quadratics(6, dim)
    result = solve(objective=problem, agents=6, graph="path", algorithm="nids", tolerance=tolerance)
    assert result.summary["certified"]
    assert problem.error(result.solution) <= result.summary["error"] * 1.02 <= tolerance * 1.02
    assert result.summary["error"] > tolerance / 100


def test_long_vectors_are_read_only_for_the_last_stop_tests():
    result = solve(objective=plain.Quadratics(4, 6000), agents=4, algorithm="nids")
    assert len(result.metrics["iteration"]) <= 3


@pytest.mark.parametrize("dim", [3, 5000])
def test_monitoring_and_capture_change_nothing(dim):
    ways = ({}, {"monitor": "off"}, {"monitor": 1}, {"monitor": 7, "capture": True})
    results = [solve(dim=dim, agents=4, iterations=60, **way) for way in ways]
    assert len({result.summary["state_sha256"] for result in results}) == 1
    assert results[1].metrics["iteration"].tolist() == [60]
    assert results[3].metrics["iteration"].tolist() == [*range(0, 60, 7), 60]


@pytest.mark.parametrize("mu", [1.0, None])
@pytest.mark.parametrize("start", [0, 5])
@pytest.mark.parametrize("spread", [0, 0.1])
def test_an_optimum_at_zero_stops(mu, start, spread):
    def local(agent, agents):
        return Objective(2, lambda x: x - spread * (agent - 2), mu=mu)

    result = solve(objective=local, agents=5, start=start, algorithm="nids")
    assert result.summary["stop_reason"] == "tolerance"
    assert abs(result.solution).max() < 1e-5


def test_a_tiny_optimum_is_not_taken_for_zero():
    def local(agent, agents):
        return Objective(1, lambda x: x - (agent - 2) - 1e-7, mu=1.0)

    result = solve(objective=local, agents=5, algorithm="nids", tolerance=1e-3)
    np.testing.assert_allclose(result.solution, 1e-7, rtol=1e-3)


def test_without_mu_the_stop_is_no_certificate():
    result = solve(objective=lambda i, n: Objective(2, lambda x: x - i), agents=5, algorithm="nids")
    assert not result.summary["certified"]
    assert "not a certificate" in result.summary["notes"][0]
    np.testing.assert_allclose(result.solution, 2, rtol=1e-5)


def test_without_mu_a_shallow_valley_is_not_taken_for_the_optimum():
    def local(agent, agents):
        return Objective(2, lambda x: np.array([1, 1e-3]) * (x - agent))

    result = solve(objective=local, agents=4, algorithm="nids", tolerance=2e-3)
    np.testing.assert_allclose(result.solution, 1.5, rtol=0.05)


@pytest.mark.parametrize("mu", [None, 0.1])
def test_an_objective_need_not_be_defined_at_the_origin(mu):
    def local(agent, agents):
        return Objective(3, lambda x: 2 + agent / 3 - 1 / x, mu=mu)

    result = solve(objective=local, agents=4, start=0.5)
    np.testing.assert_allclose(result.solution, 0.4, rtol=1e-5)


@pytest.mark.parametrize("monitor", [None, "off"])
@pytest.mark.parametrize("rounds", [30, 100_000])
def test_divergence_is_a_failure_before_and_after_overflow(monitor, rounds):
    summary = failure(algorithm="dcsg", step=2.2, iterations=rounds, monitor=monitor, agents=4)
    assert summary["stop_reason"] == "diverged"
    assert monitor or summary["iterations"] < 200


@pytest.mark.parametrize("settings", [{"algorithm": "dcsg"}, {"algorithm": "nids", "l2": 0}])
def test_divergence_with_bounded_gradients(settings):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(200, 5)), rng.integers(2, size=200)
    assert failure(data=data, step=300, iterations=2000, **settings)["stop_reason"] == "diverged"


def test_a_run_that_ends_worse_than_it_began_says_so():
    result = solve(data="sklearn:diabetes", algorithm="qdcsg", bits=4, iterations=300)
    assert "worse than the start" in result.summary["notes"][0]


@pytest.mark.parametrize("bits", [1, 16])
@pytest.mark.parametrize("monitor", [None, "off"])
def test_an_optimum_outside_the_range_is_saturation(bits, monitor):
    summary = failure(bits=bits, range=(-1, 0.95), iterations=3000, monitor=monitor)
    assert summary["stop_reason"] == "saturated"


def test_early_clipping_is_counted_and_forgiven():
    result = solve(start=9, range=(0, 2), iterations=3000)
    assert result.summary["clipped"] >= 250
    assert result.summary["lyapunov"] < 0.1


@pytest.mark.parametrize("dim", [1, 10, 100_000])
@pytest.mark.parametrize("rounds", [0, 1, 3, 20])
@pytest.mark.parametrize("bits", [1, 16])
def test_short_default_runs_are_not_failures(dim, rounds, bits):
    assert solve(agents=2, dim=dim, iterations=rounds, bits=bits).summary["iterations"] == rounds


def test_a_tolerance_out_of_reach_fails_with_advice():
    with pytest.raises(RunError, match="stopped improving") as caught:
        solve(samples=3, batch="full", agents=4, algorithm="nids", codec="float32", tolerance=1e-12)
    assert caught.value.result.summary["iterations"] < 50_000


def test_a_callback_sees_each_reading_and_may_stop_the_run():
    seen = []
    result = solve(monitor=10, callback=lambda now: seen.append(now) or now.iteration == 30)
    assert [now.iteration for now in seen] == [0, 10, 20, 30]
    assert result.summary["stop_reason"] == "callback"
    assert np.array_equal(seen[-1].X, result.solution)
    assert not seen[0].X.any()


@pytest.mark.parametrize("settings", [{}, {"drop": 0.2}])
@pytest.mark.slow
def test_memory_does_not_grow_with_the_rounds(settings):
    def peak(rounds):
        tracemalloc.start()
        mpiqdcsg.solve(iterations=rounds, agents=4, **settings)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(10)
    assert peak(10_000) < peak(1000) + 100_000
