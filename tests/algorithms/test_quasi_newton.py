"""quasi-newton: its answers, the bounds that its frames carry, and where its frames go."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import plain
import pytest
from folders import TIMELESS, summary
from launching import cli, python
from scipy import sparse
from sklearn import datasets, linear_model

from mpiqdcsg import InputError, Objective, RunError, audit, plan, solve, triangular
from mpiqdcsg.algorithms.quasi_newton import factors
from mpiqdcsg.rotation import rotate

CANCER = {"data": "sklearn:breast_cancer", "split": "sorted", "agents": 9}


def distance(x, optimum):
    return np.linalg.norm(x - optimum) / np.linalg.norm(optimum)


@pytest.mark.parametrize("dim", [1, 2, 7, 64, 100])
def test_the_rotation_is_orthogonal_and_spreads_each_coordinate(dim):
    rotate(Q := np.eye(dim), 5, False)
    assert np.allclose(Q @ Q.T, np.eye(dim)) and np.abs(Q).max() <= 5 / dim**0.5
    rotate(Q, 5, True)
    assert np.allclose(Q, np.eye(dim))


@pytest.mark.parametrize("bits", [3, 8])
def test_each_frame_of_curvature_fits_the_hessian_better(bits):
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(40, 40)))[0]
    H, R, conditions = basis * np.geomspace(1e-8, 1, 40) @ basis.T, np.eye(40), []
    for _ in range(12 if bits == 3 else 3):
        codes = [np.zeros((1, field.codewords), np.uint32) for field in factors.fields(40, bits)]
        triangular.whiten(R, whitened := H.copy())
        factors.encode(whitened, bits, codes)
        assert all(
            c.max() < 2**f.bits for c, f in zip(codes, factors.fields(40, bits), strict=True)
        )
        triangular.product(C := factors.decode(40, bits, codes), R)
        R, inverse = C, np.linalg.inv(C)
        conditions.append(np.linalg.cond(inverse.T @ H @ inverse))
    assert conditions[0] < 1e8 / 2**bits and conditions[-1] < 3


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", ["free", "none"])
@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax", "huber", "squared-hinge"])
def test_an_agents_hessian_is_its_gradients_derivative(loss, intercept, form):
    random = np.random.default_rng(1)
    X = random.normal(1, 1, (45, 12)) * (random.random((45, 12)) < 0.2)
    y = random.integers(3 if loss in ("squared", "softmax", "huber") else 2, size=45)
    problem = plain.job(data=(form(X), y), loss=loss, intercept=intercept, agents=4).problem
    points, move = random.normal(size=(2, 4, problem.dim)) / 3
    ends = [problem.exact_gradient(points + side * move).copy() for side in (1e-6, -1e-6)]
    found = np.einsum("ijk,ik->ij", problem.hessians(points), move)
    assert np.allclose(found, (ends[0] - ends[1]) / 2e-6, atol=1e-6)


@pytest.mark.parametrize("bits", [3, 5, 12])
@pytest.mark.parametrize("graph", ["path", "star"])
def test_the_slope_that_it_reports_is_a_bound_and_no_kept_step_climbs(graph, bits):
    job = plain.job(**CANCER, graph=graph, bits=bits, standardize=False, l2=1e-3)
    last = np.inf
    for k in range(80):
        job.algorithm.step(k)
        X = job.algorithm.answer().copy()
        slope = np.linalg.norm(job.problem.exact_gradient(X).mean(axis=0))
        assert (X[0] == X).all() and slope <= job.algorithm.report().slope + 1e-12
        value = job.problem.value(X).mean()
        assert value <= last + 1e-15
        last = value
    assert slope < 1e-8


def test_a_polynomial_of_degree_6_takes_few_sweeps():
    t = np.random.default_rng(0).uniform(0, 1, 1000)
    result = solve(data=(np.vander(t, 7)[:, :-1], np.sin(9 * t)), l2=0, split="sorted")
    assert distance(result.mean, np.polyfit(t, np.sin(9 * t), 6)) <= 1e-6
    assert result.summary["certified"] and result.summary["iterations"] < 40


def test_raw_columns_with_almost_no_penalty_take_few_sweeps():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    result = solve(data=(X, y), l2=1e-8, split="sorted")
    model = linear_model.LogisticRegression(
        alpha=1e-8 * len(y), solver="newton-cholesky", tol=1e-14
    )
    model.fit((X - X.mean(axis=0)), y)
    assert distance(result.mean[:-1], model.coef_[0]) <= 2e-6
    assert result.summary["certified"] and result.summary["iterations"] < 100


def test_a_deep_tree_takes_no_more_sweeps():
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 5))
    data = X, X.sum(axis=1) + random.logistic(size=2000) > 0
    deep, flat = (solve(data=data, agents=500, graph=g, split="sorted") for g in ("path", "star"))
    assert deep.summary["iterations"] < 2 * flat.summary["iterations"] < 50


def test_a_slow_link_gets_fewer_sweeps_for_more_bits():
    plain_run, steered = (solve(**CANCER, **link).summary for link in ({}, {"latency": "20ms"}))
    assert steered["iterations"] < plain_run["iterations"]
    assert steered["bits_per_link"] > plain_run["bits_per_link"]


@pytest.mark.parametrize("width", [40, 700])
def test_the_lasso_has_exact_zeros_after_few_sweeps(width):
    random = np.random.default_rng(0)
    X = random.normal(size=(300, width)) + random.normal(size=(300, 1))
    y = X[:, :8].sum(axis=1) + random.normal(size=300)
    result = solve(data=(X, y), l1=0.1, agents=6, split="sorted")
    expected = linear_model.Lasso(0.1, tol=1e-14, max_iter=10**5).fit(X, y)
    assert distance(result.mean, np.append(expected.coef_, expected.intercept_)) <= 1e-6
    assert np.array_equal(result.mean[:-1] == 0, expected.coef_ == 0)
    assert result.summary["iterations"] < (30 if width < 100 else 200)


def test_a_wide_problem_sends_no_curvature():
    random = np.random.default_rng(0)
    X, y = sparse.random_array((300, 3000), density=0.01, rng=random), random.normal(size=300)
    result = solve(data=(X, y), agents=5)
    expected = linear_model.Ridge().fit(X.toarray(), y)
    assert distance(result.mean, np.append(expected.coef_, expected.intercept_)) <= 1e-6
    assert result.summary["bits_per_link"] < 8 * 3001 * result.summary["iterations"]


@pytest.mark.parametrize("start", [0, -50, 50])
def test_an_objective_with_only_a_gradient_from_flat_and_steep_starts(start):
    def local(agent, agents):
        return Objective(3, lambda x: (agent + 1) * np.exp(x) - 5 * np.arange(1, 4))

    result = solve(objective=local, agents=4, start=start)
    assert result.summary["settings"]["algorithm"] == "quasi-newton"
    assert distance(result.mean, np.log([2, 4, 6])) < 2e-6


def test_a_gradient_that_stays_broken_is_blamed():
    calls = []

    def gradient(x):
        calls.append(x)
        return x - 1 if len(calls) < 6 else x * np.nan

    with pytest.raises(RunError, match="holds a NaN"):
        solve(objective=Objective(2, gradient), agents=3)


@pytest.mark.parametrize("directed", [False, True])
def test_only_the_links_of_the_tree_carry_frames(directed):
    graph = nx.cycle_graph(9, nx.DiGraph) if directed else nx.complete_graph(9)
    job = plain.job(**CANCER, graph=graph, directed=directed)
    for k in range(30):
        job.algorithm.step(k)
    assert np.count_nonzero(job.channels.sent[0]) == (9 if directed else 16)
    assert job.channels.busiest()[0] == job.channels.most_bits
    assert job.algorithm.report().slope < 1e-8


@pytest.mark.parametrize(
    ("options", "algorithm"),
    [
        ({}, "quasi-newton"),
        ({"bits": 4, "personalise": 2}, "quasi-newton"),
        ({"graph": "exponential", "directed": True}, "quasi-newton"),
        ({"bits": 1}, "primal-dual"),
        ({"codec": "zoom"}, "primal-dual"),
        ({"batch": 4}, "primal-dual"),
        ({"drop": 0.1}, "primal-dual"),
        ({"graph": "matchings"}, "primal-dual"),
        ({"l1": 0.01}, "quasi-newton"),
        ({"graph": "exponential", "directed": True, "batch": 4}, "push-sum"),
    ],
)
def test_it_is_the_default_unless_something_rules_it_out(options, algorithm):
    assert solve(**CANCER, **options, iterations=2).summary["settings"]["algorithm"] == algorithm
    assert plan(**CANCER, **options, iterations=2, pilot=0).settings["algorithm"] == algorithm


def test_sampled_gradients_rule_it_out():
    noisy = Objective(2, lambda x: x, lambda x, random: x + random.normal(size=2))
    assert solve(objective=noisy, iterations=2).summary["settings"]["algorithm"] == "primal-dual"
    with pytest.raises(InputError, match="needs exact gradients"):
        solve(objective=noisy, algorithm="quasi-newton")


@pytest.mark.slow
def test_a_sweep_over_bits_keeps_to_one_algorithm():
    cli("sweep", "--data", "sklearn:iris", "--bits", 1, 4, "--iterations", 5, "--out", "sweep")
    found = [summary(run)["settings"]["algorithm"] for run in Path("sweep/runs").iterdir()]
    assert found == ["primal-dual"] * 2


def test_the_plan_is_near_the_run():
    ran, planned = solve(**CANCER).summary, plan(**CANCER)
    assert planned.rounds == pytest.approx(ran["iterations"], rel=0.3)
    assert planned.bits_per_link == pytest.approx(ran["bits_per_link"], rel=0.4)


SCRIPT = """
import json, sys, mpiqdcsg
for n, settings in enumerate(json.loads(sys.argv[2])):
    out = f"{sys.argv[1]}/{n}"
    paused = mpiqdcsg.solve(**settings, capture=True, out=out, time_limit=1e-9)
    assert paused.summary["stop_reason"] == "time_limit"
    mpiqdcsg.solve(out=out, checkpoint_every=9, callback=lambda now: now.iteration > 8, resume=True)
    mpiqdcsg.solve(out=out, resume=True)
"""


@pytest.mark.slow
def test_any_layout_and_a_break_give_the_same_frames_and_the_same_stop(full):
    runs = [CANCER | {"graph": graph} for graph in ("path", "star", "random")]
    runs += [CANCER | {"graph": "exponential", "directed": True}, CANCER | {"monitor": "off"}]
    runs += [
        {"data": "sklearn:wine", "agents": 9},
        {"data": "sklearn:diabetes", "agents": 9, "l2": 0},
        CANCER | {"l1": 0.01},
        CANCER | {"algorithm": "primal-dual", "l2": 0.01},
        CANCER | {"graph": "matchings", "l1": 0.02},
    ]
    Path("script.py").write_text(SCRIPT)
    for ranks in (layouts := (2, 5, 9) if full else (2,)):
        python("script.py", ranks, json.dumps(runs), ranks=ranks, timeout=600)
    for n, settings in enumerate(runs):
        alone = solve(**settings, capture=True)
        for folder in (Path(f"{ranks}/{n}") for ranks in layouts):
            for name in (*TIMELESS, "messages_per_link", "setup_bits_per_link", "certified"):
                assert summary(folder)[name] == alone.summary[name], (folder, name)
            assert audit(folder).bytes == audit(alone.folder).bytes


@pytest.mark.slow
def test_on_several_ranks_measuring_costs_little_beside_the_frames():
    cli("--data", "sklearn:digits", "--loss", "squared", "--capture", "--out", "run", ranks=4)
    assert summary("run")["monitor_bytes"] < 0.05 * audit("run").bytes
    header, *rows = (line.split(",") for line in Path("run/metrics.csv").read_text().split())
    assert float(rows[-1][header.index("gradient_norm")]) == summary("run")["gradient_norm"] < 1e-6
