"""`TreeReduce`, and an algorithm that uses it to stop."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import plain
import pytest
from launching import cli

from mpiqdcsg import InputError, RunError, TreeReduce, solve

CENTRAL = '''
import numpy as np, mpiqdcsg

class Central(mpiqdcsg.Algorithm):
    """Gradient descent. The root sends the step down, and with it whether to stop."""

    name = "central"

    def __init__(self, setup):
        super().__init__(setup)
        up, down = setup.open("up"), setup.open("down", dim=self.problem.dim + 1)
        self.tree = mpiqdcsg.TreeReduce(setup, up, down)
        self.done = self.state["done"] = np.zeros(len(self.X))

    def step(self, k):
        G = self.problem.gradient(self.X, k) / len(self.tree.depths)
        self.tree.reduce(G, k)
        order = np.column_stack([G / 2, np.abs(G).max(axis=1) < 1e-4])
        self.tree.broadcast(order, k)
        self.X -= order[:, :-1]
        self.done[:] = order[:, -1]

    def should_stop(self):
        return bool(self.done[0])
'''
STORED = {"agents": 7, "graph": "tree", "samples": 2, "batch": "full"}


@pytest.fixture
def central():
    exec(CENTRAL, names := {})
    return names["Central"]


def tree_on(graph, codec, **settings):
    setup = plain.job(graph=graph, dim=6, algorithm="dcsg", **settings).algorithm.setup
    return TreeReduce(setup, *(setup.open(name, codec=codec) for name in ("up", "down")))


@pytest.mark.parametrize("graph", [nx.path_graph(1), nx.path_graph(6), nx.karate_club_graph()])
def test_each_agent_gets_the_sum_of_its_subtree_and_then_the_roots(graph):
    tree, X = tree_on(graph, "float64"), np.random.default_rng(0).normal(size=(len(graph), 6))
    X[:, 0], total = 1, X.sum(axis=0)
    tree.reduce(X, 0)
    (root,) = tree.root
    assert tree.height == nx.radius(graph)
    assert np.array_equal(X[:, 0], tree.sizes) and X[root, 0] == len(graph)
    assert X[root, 1:] == pytest.approx(total[1:])
    tree.broadcast(X, 0)
    assert (X[root] == X).all()


def test_a_few_bit_codec_is_counted_and_its_sum_is_unbiased():
    tree, X = tree_on(nx.path_graph(5), "qsgd"), np.random.default_rng(0).normal(size=(5, 6))
    sums = [tree.reduce(Y := X.copy(), k) or Y[2] for k in range(2000)]
    assert np.mean(sums, axis=0) == pytest.approx(X.sum(axis=0), abs=0.02)
    assert tree.up.sent[0].max() == 2000 * (4 + 3)


def test_links_that_drop_are_refused():
    with pytest.raises(InputError, match="always be up"):
        tree_on("ring", "float64", drop=0.1)


def test_an_algorithm_stops_the_run(central):
    summary = solve(algorithm=central, **STORED).summary
    assert summary["stop_reason"] == "algorithm"
    assert summary["iterations"] == 15  # the gradient halves from about 1.5 to under 10⁻⁴
    assert summary["optimality_error"] < 1e-7


def test_its_stop_does_not_overrule_a_tolerance(central):
    assert solve(algorithm=central, tolerance=1e-3, **STORED).summary["error"] <= 1e-3
    with pytest.raises(RunError, match="misses the tolerance"):
        solve(algorithm=central, tolerance=1e-9, **STORED)


@pytest.mark.slow
def test_it_stops_in_the_same_round_on_ranks_and_when_resumed():
    Path("central.py").write_text(CENTRAL)
    options = [f"--{name}={value}" for name, value in STORED.items()]
    options += ["--algorithm", "central:Central", "--resume", "--out"]
    assert "stopped by the algorithm after 15 rounds" in cli(*options, "whole").stdout
    cli(*options, "parts", "--iterations", 6, ranks=3)
    cli(*options, "parts", "--iterations", 99, ranks=2)
    Path("parts/summary.json").unlink()  # as if it was killed after its last checkpoint
    cli(*options, "parts")
    whole, parts = (json.loads(Path(out, "summary.json").read_text()) for out in ("whole", "parts"))
    for name in ("iterations", "stop_reason", "state_sha256", "bits_per_link"):
        assert whole[name] == parts[name]
