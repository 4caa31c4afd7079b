"""primal-dual, against optima from linear algebra and scikit-learn."""

import json
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from launching import cli
from scipy import optimize
from sklearn import datasets, linear_model

import mpiqdcsg
from mpiqdcsg import Objective, codecs
from mpiqdcsg.algorithms.primal_dual import PrimalDual
from mpiqdcsg.algorithms.primal_dual.backoff import BackOff
from mpiqdcsg.algorithms.primal_dual.edge_weights import Geometry
from mpiqdcsg.errors import RunError
from mpiqdcsg.gossip import Channels
from mpiqdcsg.interfaces import Problem, Setup
from mpiqdcsg.monitor import Evaluator
from mpiqdcsg.network import build
from mpiqdcsg.transport import Comm, Partition


class Quadratics(Problem):
    """fᵢ = ½(x − cᵢ)ᵀHᵢ(x − cᵢ). All agents at once, since `Objective` would be slow."""

    def __init__(self, H, centres):
        self.H, self.centres, self.dim = H, centres, H.shape[1]
        self.mu = np.linalg.eigvalsh(H.mean(axis=0))[0]
        self.best = np.linalg.solve(H.sum(axis=0), np.einsum("ijk,ik->j", H, centres))

    def exact_gradient(self, X):
        return np.matmul(self.H, (X - self.centres)[:, :, None])[:, :, 0]

    def smoothness(self, x):
        return np.linalg.eigvalsh(self.H)[:, -1]


def start(problem, graph, bits=1, codec="zoom", **options):
    network = build(graph, **options)
    partition = Partition(Comm.alone(), network.order)
    channels = Channels(partition, network, problem.dim, 0, codecs.ALL[codec], {0: bits}, {})
    return PrimalDual(
        Setup(
            problem,
            network,
            partition,
            np.zeros(problem.dim),
            {},
            channels.open,
            0,
            channels.sweeps,
            channels.sweep_codec,
            lambda k: bits,
        )
    )


def rounds_to_certify(method, most, tolerance=1e-6):
    problem, k = method.problem, 0
    evaluator = Evaluator(method.setup.partition, problem, np.zeros(problem.dim))
    while not evaluator.measure(method.answer()).error <= tolerance:
        assert k < most
        for now in range(k, k := k + 32 + k // 8):
            method.step(now)
    errors = np.linalg.norm(method.answer() - problem.best, axis=1)
    assert errors.max() <= 1.01 * tolerance * np.linalg.norm(problem.best)
    return k


def random_graph(random):
    n, seed = int(random.integers(2, 41)), int(random.integers(10**6))
    return [
        nx.star_graph(n - 1),
        nx.path_graph(n),
        nx.cycle_graph(max(n, 3)),
        nx.complete_graph(min(n, 12)),
        nx.random_labeled_tree(n, seed=seed),
        nx.convert_node_labels_to_integers(nx.grid_2d_graph(2 + n % 4, 2 + n // 6)),
        nx.barbell_graph(3 + n // 6, n % 5),
        nx.connected_watts_strogatz_graph(max(n, 6), 4, 0.3, seed=seed),
    ][random.integers(8)]


def random_quadratics(random, agents, condition):
    dim = int(random.choice([1, 2, 3, 5, 8, 12, 20]))
    spectrum = np.geomspace(1, 1 / condition, dim)

    def rotation():
        return np.linalg.qr(random.normal(size=(dim, dim)))[0]

    axes = rotation() if random.random() < 0.7 else np.eye(dim)

    def few_rows():
        rows = random.normal(size=(random.integers(1, 2 * dim + 1), dim)) * spectrum**0.5 @ axes.T
        return rows.T @ rows / len(rows) + np.eye(dim) / condition

    def mostly_relays(agent):
        informed = agent in (0, agents - 1) or random.random() < 0.2
        return informed * (axes * spectrum * random.uniform(0.2, 1, dim)) @ axes.T

    hessian = [
        lambda _: (axes * spectrum) @ axes.T,
        lambda _: ((own := rotation()) * spectrum) @ own.T,
        lambda _: few_rows(),
        lambda _: few_rows() * 10 ** random.uniform(-1.5, 1.5),
        mostly_relays,
    ][random.integers(5)]
    H = np.array([hessian(agent) for agent in range(agents)]) * 10 ** random.uniform(-9, 9)
    centres = random.normal(size=(agents, dim)) * 10 ** random.uniform(-2, 1)
    centres = (centres + random.normal(size=dim)) * 10 ** random.uniform(-9, 9)
    return Quadratics(H, centres * 10 ** random.uniform(-3 * (random.random() < 0.3), 0, dim))


def random_case(seed, decades=5):
    random = np.random.default_rng(seed)
    graph = random_graph(random)
    problem = random_quadratics(random, len(graph), 10 ** random.uniform(0, decades))
    return problem, graph, int(random.choice([1, random.integers(1, 9)]))


def worst_error(result, optimum):
    return np.linalg.norm(result.solution - optimum, axis=1).max() / np.linalg.norm(optimum)


def with_ones(X):
    return np.column_stack([X, np.ones(len(X))])


def raw_table(rows=240):
    """Correlated columns on scales from 0.01 to 1,000, far from 0, of which two matter."""
    random = np.random.default_rng(1)
    X = random.normal(size=(rows, 6)) + random.normal(size=(rows, 1))
    y = 3 * X[:, 1] - X[:, 4] + random.normal(size=rows) + 20
    return (X + 5) * np.logspace(-2, 3, 6), y


solve = partial(mpiqdcsg.solve, algorithm="primal-dual")


def ridge(X, y, l2):
    model = linear_model.Ridge(l2 * len(y)).fit(X, y)
    return np.append(model.coef_, model.intercept_)


def logistic(X, y, l2):
    model = linear_model.LogisticRegression(alpha=l2 * len(y), solver="newton-cholesky", tol=1e-13)
    model.fit(X, y)
    return np.column_stack([model.coef_, model.intercept_]).ravel()


@pytest.mark.parametrize("batch", range(10))
def test_random_problems_reach_the_certificate(batch, full):
    for seed in range(batch, 400 if full else 60, 10):
        problem, graph, bits = random_case(seed)
        rounds_to_certify(start(problem, graph, bits), most=300_000)


@pytest.mark.parametrize("drop", [0.2, 0.6])
def test_random_problems_survive_dropped_links(drop, full):
    for seed in range(100 if full else 10):
        problem, graph, bits = random_case(seed, decades=3)
        rounds_to_certify(start(problem, graph, bits, drop=drop), most=100_000)


@pytest.mark.parametrize("graph", ["matchings", "matchings:ring", "ring,star", "path,complete"])
def test_graphs_that_change(graph):
    problem = random_quadratics(np.random.default_rng(3), 12, condition=30)
    rounds_to_certify(start(problem, graph, agents=12), most=10_000)


@pytest.mark.parametrize(("codec", "bits"), [("zoom", 32), ("float32", 0), ("float64", 0)])
def test_precise_codecs_go_beyond_their_own_precision(codec, bits):
    problem = random_quadratics(np.random.default_rng(3), 12, condition=30)
    rounds_to_certify(start(problem, "ring", bits, codec, agents=12), most=3000, tolerance=1e-11)


def test_rounds_grow_as_the_roots_of_both_conditions():
    def rounds(agents, condition):
        H = np.tile(np.diag(np.geomspace(1, 1 / condition, 8)), (agents, 1, 1))
        centres = np.random.default_rng(0).normal(size=(agents, 8)) + 1
        return rounds_to_certify(start(Quadratics(H, centres), "ring", agents=agents), 10**5)

    usual = rounds(10, 10)
    assert rounds(10, 1000) < 20 * usual  # with no acceleration, 100 times
    assert rounds(80, 10) < 16 * usual  # and 64 times


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_backing_off_saves_a_run_that_would_blow_up(monkeypatch):
    rounds_to_certify(start(*random_case(69)), most=30_000)
    monkeypatch.setattr(BackOff, "update", lambda *_: None)
    reckless = start(*random_case(69))
    for k in range(30_000):
        reckless.step(k)
    assert not abs(reckless.answer()).max() < 1e6 * abs(reckless.problem.best).max()


@pytest.mark.parametrize("agents", [1, 2, 7])
def test_an_objective_with_nothing_but_a_gradient(agents):
    """Poisson regression, whose curvature changes a hundredfold along the way."""
    random = np.random.default_rng(2)
    A = with_ones(random.normal(size=(70, 3)))
    counts = random.poisson(np.exp(A @ [1, -0.5, 0.3, 4]))

    def gradient(x, rows=slice(None)):
        return A[rows].T @ (np.exp(A[rows] @ x) - counts[rows])

    def local(agent, agents):
        return Objective(dim=4, gradient=lambda x: gradient(x, slice(agent, None, agents)))

    result = solve(objective=local, agents=agents, graph="path", tolerance=1e-9)
    assert not result.summary["certified"]
    assert worst_error(result, optimize.root(gradient, [1, -0.5, 0.3, 4], tol=1e-14).x) < 1e-7


def test_raw_columns_need_the_preconditioner_and_keep_their_objective():
    X, y = raw_table()
    settings = {"data": (X, y), "standardize": False, "l2": 0.01, "agents": 8, "split": "sorted"}
    result = solve(**settings, start=0.5)
    assert worst_error(result, ridge(X, y, 0.01)) <= 1e-6
    with pytest.raises(RunError, match="misses the tolerance"):
        rounds = 5 * result.summary["iterations"]
        solve(**settings, precondition=False, tolerance=1e-6, iterations=rounds)


@pytest.mark.parametrize("options", [{}, {"l1": 0.1}, {"batch": 1}])
def test_it_starts_where_it_is_told(options):
    x0 = np.arange(7) - 2.0
    result = solve(data=raw_table(), standardize=False, start=x0, iterations=0, **options)
    assert result.solution == pytest.approx(np.tile(x0, (25, 1)), abs=1e-9)


def test_softmax_on_raw_columns():
    X, y = datasets.load_wine(return_X_y=True)
    result = solve(data=(X, y), loss="softmax", standardize=False, l2=0.01, agents=6)
    assert worst_error(result, logistic(X, y, 0.01)) <= 1e-6
    assert result.summary["iterations"] < 5000


@pytest.mark.parametrize("options", [{}, {"precondition": False}, {"drop": 0.2}, {"bits": 4}])
def test_the_lasso_has_exact_zeros_at_every_agent(options):
    X, y = raw_table()
    X = (X - X.mean(axis=0)) / X.std(axis=0) + 1
    lasso = linear_model.Lasso(alpha=0.2, tol=1e-14, max_iter=10**5).fit(X, y)
    result = solve(
        data=(X, y), l1=0.2, standardize=False, agents=8, split="sorted", tolerance=1e-9, **options
    )
    optimum = np.append(lasso.coef_, lasso.intercept_)
    assert worst_error(result, optimum) < 1e-7
    assert (optimum == 0).any()
    assert ((result.solution == 0) == (optimum == 0)).all()


@pytest.mark.parametrize("options", [{}, {"drop": 0.2}, {"l2": 0}])
def test_with_samples_the_squared_error_falls_as_1_over_k(options):
    X, y = raw_table()
    settings = {"data": (X, y), "standardize": False, "agents": 8, "l2": 0.01, **options}
    optimum = ridge(X, y, settings["l2"])

    def error(rounds, seed):
        result = solve(**settings, split="sorted", batch=1, iterations=rounds, seed=seed)
        return np.square((result.solution - optimum) @ with_ones(X).T).mean()

    early, late = (np.mean([error(rounds, seed) for seed in range(4)]) for rounds in (500, 8000))
    assert 6 < early / late < 60
    # Least squares on that many rows has σ²d/n, with σ² = 1. Favouring late rounds costs 1.8.
    assert late < 4 * 1.8 * 7 / (8 * 8000)


@pytest.mark.parametrize("name", ["heart_scale", "mushrooms.txt"])
def test_real_data_with_no_options_agrees_with_scikit_learn(name, shared):
    X, y = datasets.load_svmlight_file(shared / "data" / name)
    result = solve(data=shared / "data" / name, graph=shared / "topologies" / "AttMpls.gml")
    assert worst_error(result, logistic(X.toarray(), y, 1 / len(y))) <= 1e-6


def test_the_tree_finds_the_mean_for_two_bytes_a_link():
    graph = nx.random_labeled_tree(30, seed=1)
    problem = random_quadratics(np.random.default_rng(0), 30, 1)
    mean, values = start(problem, graph).tuning.mean, np.zeros(30)
    values[[3, 17]] = 20, 50
    mean.begin(values)
    for k in range(mean.rounds):
        mean.advance(k, k)
    assert mean.levels == pytest.approx(np.full(30, values.mean()), rel=0.25)
    assert len(set(mean.link_levels())) == 1
    assert (mean.tree.up.sent[0] + mean.tree.down.sent[0]).max() == 2


def test_weights_follow_edge_betweenness():
    graph = nx.karate_club_graph()
    network, known = build(graph), nx.edge_betweenness_centrality(graph)
    ends = np.sort([network.sources, network.targets], axis=0).T.tolist()
    expected = np.array([known[i, j] for i, j in ends])
    expected += expected.mean() / 10
    assert Geometry.of(network).w == pytest.approx(expected * len(graph) / expected.sum())


@pytest.mark.parametrize(
    "options",
    [("--l1", 0.01), ("--drop", 0.3, "--bits", 2), ("--batch", 2, "--graph", "matchings")],
)
@pytest.mark.slow
def test_the_same_bits_on_any_layout_and_across_a_checkpoint(options, full):
    """The pause falls while a mean crosses the tree."""
    common = "--data", "sklearn:iris", "--agents", 7, "--graph", "path", *options
    cli(*common, "--iterations", 150, "--out", "whole")
    cli(*common, "--iterations", 21, "--out", "parts", "--checkpoint-every", 21, ranks=2 + full)
    cli("--resume", "--iterations", 150, "--out", "parts", ranks=1 + full)
    whole, parts = (json.loads(Path(out, "summary.json").read_text()) for out in ("whole", "parts"))
    assert whole["state_sha256"] == parts["state_sha256"]
    assert whole["bits_per_link"] == parts["bits_per_link"]
