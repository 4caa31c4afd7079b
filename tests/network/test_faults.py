"""Agents that sleep, outages that last, and frames that are late."""

import numpy as np
import plain
import pytest

from mpiqdcsg import Algorithm, Gossip, InputError, build_network, solve

FAULTS = [
    {"sleep": 0.3},
    {"delay": 10},
    {"drop": 0.3, "burst": 20},
    {"sleep": 0.2, "delay": 2, "drop": 0.2, "burst": 5},
]


def test_sleepers_have_idle_links_and_the_weights_stay_doubly_stochastic():
    network = build_network("ring", agents=40, sleep=0.25)
    for k in range(50):
        awake, (link, own) = network.awake(k), network.weights(k)
        assert ((link > 0) == (awake[network.sources] & awake[network.targets])).all()
        np.testing.assert_allclose(own + np.bincount(network.targets, link), 1)
    assert np.mean([network.awake(k) for k in range(500)]) == pytest.approx(0.75, abs=0.01)


def test_outages_have_the_given_share_and_mean_length():
    network = build_network("ring", agents=60, drop=0.3, burst=12)
    down = np.array([network.weights(k).link == 0 for k in range(3000)])
    assert down.mean() == pytest.approx(0.3, abs=0.02)
    assert down.sum() / (down[1:] & ~down[:-1]).sum() == pytest.approx(12, rel=0.06)


def test_a_receiver_sees_only_frames_that_have_arrived_and_in_order():
    seen = []

    class Clock(Algorithm):
        name, tolerates = "clock", frozenset({"changing", "delay"})

        def __init__(self, setup):
            super().__init__(setup)
            self.channel = setup.open("time")

        def step(self, k):
            self.channel.send(np.full_like(self.X, k + 1), k)
            seen.append(self.channel.receive()[self.channel.neighbours.theirs, 0].copy())

    plain.after(300, algorithm=Clock, delay=3, agents=6)
    ages = np.arange(1, 301)[:, None] - seen
    assert set(ages.ravel()) == {0, 1, 2, 3} and (np.diff(seen, axis=0) >= 0).all()


@pytest.mark.parametrize("algorithm", ["primal-dual", "admm"])
def test_a_sleeper_keeps_its_answer(algorithm):
    job = plain.job(objective=plain.Quadratics(6, 3), agents=6, sleep=0.4, algorithm=algorithm)
    for k in range(15):
        before = job.algorithm.answer().copy()
        job.algorithm.step(k)
        asleep = ~job.network.awake(k)
        assert (job.algorithm.answer()[asleep] == before[asleep]).all()
    assert job.algorithm.answer().all()


@pytest.mark.parametrize("faults", FAULTS, ids=str)
@pytest.mark.parametrize("algorithm", [None, "admm"])
def test_the_tolerance_is_reached(algorithm, faults):
    problem = plain.Quadratics(8, 5)
    result = solve(objective=problem, agents=8, graph="ring", algorithm=algorithm, **faults)
    assert problem.error(result.solution) <= 1e-6 and result.summary["certified"]


@pytest.mark.parametrize("faults", FAULTS, ids=str)
def test_the_default_fits_heterogeneous_data(faults):
    data = {"data": "sklearn:breast_cancer", "split": "sorted", "agents": 8}
    found, exact = solve(**data, **faults), solve(**data, tolerance=1e-9).mean
    assert np.linalg.norm(found.solution - exact, axis=1).max() <= 1e-6 * np.linalg.norm(exact)


@pytest.mark.parametrize("faults", FAULTS[:2], ids=str)
@pytest.mark.parametrize("algorithm", ["quasi-newton", "nids", "tracking", "qdcsg", "pg-extra"])
def test_a_method_that_cannot_cope_is_refused(algorithm, faults):
    with pytest.raises(InputError, match=r"cannot cope with.*Choose from: admm, primal-dual"):
        solve(algorithm=algorithm, batch="full", **faults)
    with pytest.raises(InputError, match=r"Choose from: primal-dual\."):
        solve(algorithm=algorithm, batch=2, **faults)


def test_options_that_would_do_nothing_are_refused():
    with pytest.raises(InputError, match="--burst is the length of --drop's outages"):
        solve(burst=5)
    with pytest.raises(InputError, match="delay"):
        Gossip(dim=2, delay=1)


def test_sampled_gradients_settle_under_a_long_delay():
    assert solve(agents=5, delay=10).summary["optimality_error"] < 5e-3


def test_long_outages_on_one_way_links_are_refused():
    with pytest.raises(InputError, match="push-sum cannot cope with long outages"):
        solve(graph="ring", directed=True, drop=0.3, burst=10)
