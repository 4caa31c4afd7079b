"""The paper's method against equation (15), its predicted limit, its rate and scikit-learn."""

import networkx as nx
import numpy as np
import plain
import pytest
from launching import cli
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression

import mpiqdcsg
from mpiqdcsg.interfaces import CHUNK

GRAPH = nx.connected_watts_strogatz_graph(25, 6, 0.5, seed=1)


def lyapunov(X):
    mean = X.mean(axis=0)
    return np.square(X - mean).sum() + np.square(mean - 1).sum()


def mean_lyapunov(rounds, seeds, **settings):
    total = np.zeros(len(rounds))
    for seed in range(seeds):
        algorithm = plain.job(seed=seed, **settings).algorithm
        for n, (first, last) in enumerate(zip([0, *rounds], rounds, strict=False)):
            for k in range(first, last):
                algorithm.step(k)
            total[n] += lyapunov(algorithm.answer())
    return total / seeds


@pytest.mark.parametrize(("bits", "dim"), [(1, 10), (5, 3), (16, 10), (32, 40), (3, CHUNK + 9)])
def test_the_engine_is_equation_15(bits, dim):
    graph, rounds = nx.lollipop_graph(3, 2), 30 if dim < 100 else 3
    problem = plain.Quadratics(5, dim)
    result = mpiqdcsg.solve(
        objective=problem, graph=graph, algorithm="qdcsg", bits=bits, range=(-8, 9),
        c_alpha=0.7, c_beta=2, h=3, iterations=rounds, capture=True,
    )  # fmt: skip
    length, delta = (dim * bits + 7) // 8, 17 / (2**bits - 1)
    captured = [(result.folder / f"wire/agent-{i}.bin").read_bytes() for i in range(5)]
    assert {len(frames) for frames in captured} == {rounds * length}
    assert result.summary["bits_per_link"] == 8 * rounds * length + 64  # and L, in set-up

    A, X = plain.metropolis(graph), np.zeros((5, dim))
    for k in range(rounds):
        frames = [sent[k * length : (k + 1) * length] for sent in captured]
        Q = -8 + delta * np.array([plain.unpack(frame, dim, bits) for frame in frames])
        assert abs(Q - X.clip(-8, 9)).max() <= delta * 1.0001
        alpha, beta = 0.7 / (4 + k), 2 / (4 + k)
        X = (1 - beta) * X + beta * A @ Q - alpha * problem.gradients(X)
    np.testing.assert_allclose(result.solution, X, rtol=0, atol=1e-12)


@pytest.mark.parametrize("bits", [1, 16])
def test_the_predicted_limit_of_k_times_v(bits):
    eigenvalues = np.linalg.eigvalsh(plain.metropolis(GRAPH))
    c_alpha, c_beta = 2, 2 / (1 - eigenvalues[-2])
    delta = 5 / (2**bits - 1)
    p = 3 / delta % 1
    weights = np.append(np.ones(24), 1 / 25)
    noise = c_alpha**2 + c_beta**2 * eigenvalues**2 * p * (1 - p) * delta**2
    oracle = 10 * (weights * noise / (2 * (c_alpha + c_beta * (1 - eigenvalues)) - 1)).sum()
    rounds = [2000, 3000, 4000]
    V = mean_lyapunov(rounds, 10, graph=GRAPH, bits=bits, range=(-2, 3))
    assert np.mean(V * rounds) == pytest.approx(oracle, rel=0.1)


@pytest.mark.parametrize("bits", [1, 4, 16])
def test_v_falls_as_one_over_k(bits, full):
    seeds, last = (20, 100_000) if full else (8, 10_000)
    rounds = np.geomspace(last / 100, last, 9).astype(int)
    V = mean_lyapunov(rounds, seeds, bits=bits)
    assert -1.1 < np.polyfit(np.log(rounds), np.log(V), 1)[0] < -0.9


@pytest.mark.parametrize(
    "network", [{"drop": 0.3}, {"graph": "matchings"}, {"graph": "one-peer"}], ids=str
)
def test_the_rate_holds_on_changing_networks(network):
    rounds = np.geomspace(500, 8000, 5).astype(int)
    V = mean_lyapunov(rounds, 3, bits=4, agents=12, **network)
    assert -1.2 < np.polyfit(np.log(rounds), np.log(V), 1)[0] < -0.8


def test_section_five_constants_give_the_slower_rate():
    result = mpiqdcsg.solve(c_alpha=0.15, c_beta=0.5, h=5, iterations=20_000)
    assert result.summary["slope"] == pytest.approx(-0.3, abs=0.03)


def test_stored_observations_have_their_own_mean_as_optimum():
    exact = mpiqdcsg.solve(samples=4, agents=6, algorithm="nids", batch="full", tolerance=1e-9)
    sampled = mpiqdcsg.solve(samples=4, agents=6, algorithm="dcsg", iterations=20_000)
    assert exact.summary["optimality_error"] < 1e-15
    assert 0.05 < np.std(exact.mean - 1) < 0.5  # 1/√24 is expected
    np.testing.assert_allclose(sampled.mean, exact.mean, atol=0.02)


@pytest.mark.parametrize("ranks", [None, pytest.param(25, marks=pytest.mark.full)])
def test_heart_scale_on_a_real_backbone(shared, ranks):
    data, graph = shared / "data/heart_scale", shared / "topologies/AttMpls.graphml"
    options = "--algorithm qdcsg --split sorted --l2 0.1 --iterations 100000 --out run"
    options += " --intercept penalized"
    cli(*options.split(), "--data", data, "--graph", graph, ranks=ranks, timeout=600)
    X, y = load_svmlight_file(data)
    X = np.column_stack([X.toarray(), np.ones(len(y))])
    model = LogisticRegression(alpha=0.1 * len(y), fit_intercept=False, tol=1e-12).fit(X, y)
    errors = np.linalg.norm(np.load("run/solution.npy") - model.coef_, axis=1)
    assert np.sqrt(np.mean(errors**2)) / np.linalg.norm(model.coef_) < 0.06
