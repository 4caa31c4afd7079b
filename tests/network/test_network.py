"""Named graphs, weights, constants and placement, against networkx and closed forms."""

import math
import pickle
from pathlib import Path

import launching
import networkx as nx
import numpy as np
import pytest
import scipy.linalg

from mpiqdcsg.errors import InputError
from mpiqdcsg.network import build

FIXED = ["random", "ring", "path", "star", "tree", "complete", "grid", "torus", "exponential"]


def matrix(network, k=0):
    link, own = network.weights(k)
    dense = np.diag(own)
    dense[network.targets, network.sources] = link
    return dense


def graph_of(network, kind=nx.Graph):
    graph = nx.empty_graph(len(network.names), kind)
    graph.add_edges_from(zip(network.sources.tolist(), network.targets.tolist(), strict=True))
    return graph


def mean_matrix(network, rounds):
    return sum(matrix(network, k) for k in range(rounds)) / rounds


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("name", [*FIXED, "matchings", "one-peer", "ring,star,random"])
def test_every_family_keeps_the_contract_at_every_small_size(name, directed):
    for n in [*range(1, 14), 25, 31]:
        network = build(name, agents=n, directed=directed)
        links = list(zip(network.targets.tolist(), network.sources.tolist(), strict=True))
        assert links == sorted(set(links))
        assert all(i != j for i, j in links)
        assert network.sources.dtype == network.targets.dtype == np.int64
        assert nx.is_strongly_connected(graph_of(network, nx.DiGraph))
        assert sorted(network.order) == list(range(n))
        assert 0 < network.constants["gap"] <= 1
        rounds = [matrix(network, k) for k in range(6)]
        assert network.symmetric == all(np.array_equal(a, a.T) for a in rounds)
        for a in rounds:
            assert a.min() >= 0
            assert np.allclose(a.sum(axis=0), 1, rtol=0, atol=1e-14)
            assert directed or np.allclose(a.sum(axis=1), 1, rtol=0, atol=1e-14)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ring", nx.cycle_graph(7)),
        ("path", nx.path_graph(7)),
        ("star", nx.star_graph(6)),
        ("tree", nx.balanced_tree(2, 3)),
        ("complete", nx.complete_graph(8)),
        ("grid", nx.grid_2d_graph(4, 6)),
        ("grid:8", nx.grid_2d_graph(3, 8)),
        ("torus", nx.grid_2d_graph(5, 5, periodic=True)),
        ("hypercube", nx.hypercube_graph(4)),
        ("exponential", nx.circulant_graph(20, [1, 2, 4, 8, 16])),
    ],
)
def test_families_are_the_graphs_that_they_name(name, expected):
    assert nx.is_isomorphic(graph_of(build(name, agents=len(expected))), expected)


@pytest.mark.parametrize(("n", "k"), [(1, 0), (2, 1), (9, 2), (6, 3), (25, 4), (12, 11), (30, 27)])
def test_regular_graphs_are_regular_and_connected(n, k):
    for seed in range(5):
        graph = graph_of(build(f"regular:{k}", agents=n, seed=seed))
        assert {degree for _, degree in graph.degree} == {k}
        assert nx.is_connected(graph)


def test_a_regular_graph_mixes_like_a_random_one():
    # Friedman's theorem: the adjacency matrix has λ₂ near 2√(K − 1).
    found = build("regular:4", agents=1000).constants["connectivity"]
    assert found == pytest.approx(4 - 2 * math.sqrt(3), abs=0.04)


def test_the_random_graph_follows_the_seed_and_has_the_stated_degree():
    assert build(seed=1).fingerprint == build(seed=1).fingerprint != build(seed=2).fingerprint
    assert build(agents=1000).sources.size / 1000 == pytest.approx(2 * math.log(1000), rel=0.04)


def test_metropolis_and_lazy_weights():
    graph = nx.karate_club_graph()
    a = matrix(build(graph))
    for i, j in graph.edges:
        assert a[i, j] == a[j, i] == 1 / (1 + max(graph.degree[i], graph.degree[j]))
    assert np.allclose(matrix(build(graph, weights="lazy")), (np.eye(34) + a) / 2)


def test_the_best_constant_on_three_nodes_is_a_half_with_rate_a_half():
    network = build("path", agents=3, weights="best-constant")
    assert set(network.weights(0).link) == {0.5}
    assert network.constants["gap"] == 0.5


def test_directed_weights_share_each_column_equally():
    a = matrix(build(nx.DiGraph([(0, 1), (1, 2), (2, 0), (0, 2)]), directed=True))
    assert np.allclose(a, [[1 / 3, 0, 1 / 2], [1 / 3, 1 / 2, 0], [1 / 3, 1 / 2, 1 / 2]])


def test_a_users_matrix_is_used_as_given():
    a = np.array([[0.7, 0.3, 0], [0.3, 0.3, 0.4], [0, 0.4, 0.6]])
    np.savetxt("w.txt", a)
    for network in build(weights=a), build("path", weights="w.txt"), build("ring", weights=a):
        assert np.allclose(matrix(network), a, rtol=0, atol=1e-15)
        assert network.symmetric
        assert network.sources.size == 4


def test_a_users_matrix_may_be_one_way_and_is_matched_by_name():
    Path("w.csv").write_text(",c,a,b\nc,0.5,0.5,0\na,0,0.5,0.5\nb,0.5,0,0.5\n")
    network = build(nx.cycle_graph("abc"), weights="w.csv")
    assert np.array_equal(matrix(network), [[0.5, 0.5, 0], [0, 0.5, 0.5], [0.5, 0, 0.5]])
    assert not network.symmetric
    columns_only = [[0.5, 0.25], [0.5, 0.75]]
    assert np.array_equal(matrix(build(weights=columns_only, directed=True)), columns_only)


def test_rounded_weights_are_made_exact():
    a = matrix(build(weights=np.full((3, 3), 0.333333)))
    assert np.abs(a.sum(axis=0) - 1).max() < 1e-15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"graph": "rign"}, "Did you mean 'ring'"),
        ({"graph": "ring,strr"}, "Did you mean 'star'"),
        ({"graph": "ring:5"}, "--agents sets the size"),
        ({"graph": "regular"}, "regular:K"),
        ({"graph": "regular:3"}, "is even"),
        ({"graph": "grid:0"}, "columns"),
        ({"graph": "hypercube"}, "power of two"),
        ({"graph": "lost.gml"}, "cannot read lost.gml"),
        ({"graph": []}, "from 1 to"),
        ({"graph": None}, "real numbers"),
        ({"graph": [(0, 1), (1, 2), (2, 3)]}, "networkx.Graph"),
        ({"graph": nx.Graph()}, "no nodes"),
        ({"graph": nx.path_graph(3), "agents": 4}, "has 3 nodes"),
        ({"graph": nx.DiGraph([(0, 1)]), "directed": True}, "along its one-way links"),
        ({"graph": "complete", "agents": 50_000}, "limit"),
        ({"graph": "regular:5000", "agents": 50_000}, "limit"),
        ({"graph": "ring", "radius": 1.0}, "--radius"),
        ({"graph": "one-peer", "drop": 0.1}, "needs symmetric weights"),
        ({"graph": "matchings,ring"}, "alone"),
        ({"graph": "matchings:one-peer"}, "fixed graph"),
        ({"graph": "ring,star", "weights": "best-constant"}, "metropolis or lazy"),
        ({"agents": 0}, "--agents"),
        ({"agents": 10**12}, "--agents"),
        ({"drop": 1.0}, "--drop"),
        ({"drop": math.nan}, "--drop"),
        ({"weights": "lazzy"}, "Did you mean 'lazy'"),
        ({"weights": "best-constant", "directed": True}, "two-way"),
        ({"weights": [[0.5, 0.25], [0.5, 0.75]]}, "row of agent . sums to"),
        ({"weights": np.full((3, 3), 0.333)}, "more digits"),
        ({"weights": [[1.5, -0.5], [-0.5, 1.5]]}, "row 1, column 2 is -0.5"),
        ({"weights": [[0, 1], [1, 0]]}, "never agree"),
        ({"weights": np.eye(2)}, "not connected"),
        ({"weights": np.full((3, 3), 1 / 3), "graph": "path"}, "no link from 2 to 0"),
        ({"weights": np.eye(2), "graph": "ring", "agents": 5}, "2 × 2"),
    ],
)
def test_bad_requests_are_refused_with_their_cause(options, message):
    with pytest.raises(InputError, match=message):
        build(**options)


@pytest.mark.parametrize("n", [7, 299, 301, 5000])
def test_constants_of_rings_and_paths_in_closed_form(n):
    angle = 2 * math.pi / n
    top = -math.cos(n // 2 * angle)
    expected = {
        "gap": 4 / 3 * math.sin(angle / 2) ** 2,
        "lambda_min": (1 - 2 * top) / 3,
        "connectivity": 4 * math.sin(angle / 2) ** 2,
    }
    assert build("ring", agents=n).constants == pytest.approx(expected, rel=1e-4, abs=0)
    one_way = build("ring", agents=n, directed=True).constants["gap"]
    assert one_way == pytest.approx(1 - math.cos(angle / 2), rel=1e-4)
    best = build("path", agents=n, weights="best-constant").constants["gap"]
    assert best == pytest.approx(1 - math.cos(angle / 2), rel=1e-4)


@pytest.mark.parametrize(
    ("name", "connectivity", "lambda_min", "excess"),
    [
        ("ring", 4 * math.sin(math.pi / 2**15) ** 2, -1 / 3, 0),
        ("torus:256", 4 * math.sin(math.pi / 256) ** 2, -3 / 5, 0.81),
        ("grid:256", 4 * math.sin(math.pi / 512) ** 2, -3 / 5, 0.81),
        ("hypercube", 2, -7 / 8, 0),
    ],
)
def test_constants_of_large_graphs_are_near_upper_bounds(name, connectivity, lambda_min, excess):
    found = build(name, agents=2**15).constants
    assert -1e-4 < found["connectivity"] / connectivity - 1 < excess + 1e-4
    assert found["lambda_min"] == pytest.approx(lambda_min, abs=0.01)


@pytest.mark.parametrize("weights", ["metropolis", "best-constant"])
@pytest.mark.parametrize(
    "graph",
    [
        nx.karate_club_graph(),
        nx.lollipop_graph(60, 500),
        nx.barabasi_albert_graph(500, 1, seed=1),
        nx.connected_watts_strogatz_graph(500, 4, 0.05, seed=1),
        nx.complete_bipartite_graph(150, 170),
        nx.star_graph(400),
    ],
)
def test_constants_match_a_dense_solver(graph, weights):
    network = build(graph, weights=weights)
    a = matrix(network)
    expected = {
        "gap": 1 - scipy.linalg.svdvals(a)[1],
        "lambda_min": scipy.linalg.eigvalsh(a)[0],
        "connectivity": nx.laplacian_spectrum(graph, weight=None)[1],
    }
    assert network.constants == pytest.approx(expected, rel=1e-4, abs=1e-10)


@pytest.mark.parametrize(("name", "n"), [("random", 30), ("random", 400), ("path", 400)])
def test_the_gap_of_a_directed_graph_is_in_the_norm_of_its_fixed_vector(name, n):
    network = build(name, agents=n, directed=True)
    a = matrix(network)
    root = np.sqrt(np.abs(scipy.linalg.null_space(np.eye(n) - a, 1e-10)[:, 0]))
    expected = 1 - scipy.linalg.svdvals(a * root / root[:, None])[1]
    assert network.constants["gap"] == pytest.approx(expected, rel=1e-4)


def test_one_peer_averages_exactly_in_log_n_rounds():
    network = build("one-peer", agents=16)
    assert (network.period, network.uptime, network.symmetric) == (4, 0.25, False)
    rounds = [matrix(network, k) for k in range(4)]
    assert all(np.count_nonzero(a) == 32 for a in rounds)
    assert np.array_equal(np.linalg.multi_dot(rounds), np.full((16, 16), 1 / 16))


def test_a_cycle_needs_only_its_union_connected_and_matches_nodes_by_id():
    Path("a.txt").write_text("0 1\n2 3\n")
    Path("b.txt").write_text("2 1\n")
    for graph in "a.txt,b.txt", [Path("a.txt"), nx.Graph([(2, 1)])]:
        network = build(graph)
        assert network.period == 2
        assert network.weights(2).link.tolist() == [0.5, 0.5, 0, 0, 0.5, 0.5]
        assert network.weights(3).own.tolist() == [1, 0.5, 0.5, 1]
    assert np.array_equal(matrix(build("a.txt,ring"), 1), matrix(build("ring", agents=4)))


def test_matchings_are_maximal_and_their_mean_is_known():
    network = build("matchings:complete", agents=6)
    for k in range(20):
        pairs = set(zip(*np.nonzero(np.triu(matrix(network, k), 1)), strict=True))
        assert nx.is_perfect_matching(nx.complete_graph(6), pairs)
    assert network.period is None
    assert network.uptime == pytest.approx(1 / 5)
    assert network.constants["gap"] == pytest.approx(6 / 10, rel=0.05)


@pytest.mark.parametrize(
    "options", [{}, {"graph": "matchings"}, {"graph": "ring,star"}, {"directed": True}]
)
def test_dropped_links_give_their_weight_back(options):
    whole, network = build(**options), build(**options, drop=0.3)
    offered = lost = 0
    for k in range(200):
        a, b = matrix(whole, k), matrix(network, k)
        failed = (a > 0) & (b == 0)
        assert np.array_equal(failed & (a.T > 0), failed.T & (a > 0))
        assert np.allclose(b, a * ~failed + np.diag((a * failed).sum(axis=0)), rtol=0, atol=1e-15)
        offered, lost = offered + np.count_nonzero(whole.weights(k).link), lost + failed.sum()
    assert lost / offered == pytest.approx(0.3, abs=0.03)
    assert network.period is None
    assert network.uptime == pytest.approx(0.7 * whole.uptime, rel=1e-5)
    assert network.fingerprint != whole.fingerprint


def test_constants_of_a_changing_network_are_those_of_its_mean():
    network = build("ring,star", agents=8, drop=0.4)
    expected = 1 - scipy.linalg.svdvals(mean_matrix(network, 4000))[1]
    assert network.constants["gap"] == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("name", FIXED)
def test_the_tree_is_breadth_first_from_the_centre(name):
    network = build(name, agents=38)
    graph = graph_of(network)
    [root] = np.flatnonzero(network.parents < 0)
    assert root in nx.center(graph)
    depth = nx.shortest_path_length(graph, root)
    for agent, parent in enumerate(network.parents):
        assert agent == root or (parent in graph[agent] and depth[parent] == depth[agent] - 1)


@pytest.mark.parametrize(
    ("graph", "ranks", "most"),
    [
        (nx.cycle_graph(600), 5, 5),
        (nx.path_graph(600), 7, 6),
        (nx.grid_2d_graph(32, 32), 16, 192),  # as square tiles do
        (nx.balanced_tree(3, 5), 6, 40),
        (nx.ring_of_cliques(12, 10), 4, 60),
    ],
)
def test_the_order_cuts_few_links_however_the_nodes_were_numbered(graph, ranks, most):
    numbers = np.random.default_rng(0).permutation(len(graph)).tolist()
    network = build(nx.relabel_nodes(graph, dict(zip(graph, numbers, strict=True))))
    rank = np.argsort(network.order) * ranks // len(graph)
    assert np.count_nonzero(rank[network.sources] != rank[network.targets]) // 2 <= most


def test_a_large_random_graph_is_not_halved_like_a_mesh(monkeypatch):
    monkeypatch.delattr("mpiqdcsg.network.placement._halved")
    assert sorted(build("random", agents=2000).order) == list(range(2000))


def test_another_process_gets_the_same_weights_without_heavy_imports():
    network = build("matchings", drop=0.2)
    Path("network.pickle").write_bytes(pickle.dumps(network))
    script = (
        "import pickle, sys; from mpiqdcsg.network import build; build();"
        "network = pickle.load(open('network.pickle', 'rb'));"
        "print(network.weights(10**9).link.tolist());"
        "assert not {'mpiqdcsg.network.lanczos', 'networkx'} & set(sys.modules)"
    )
    assert launching.python("-c", script).stdout == f"{network.weights(10**9).link.tolist()}\n"
