"""Network files as people save them, real ones, and fuzzed ones."""

import contextlib
import datetime
import gzip
import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from mpiqdcsg.errors import InputError
from mpiqdcsg.network import build, readers

KITE = nx.Graph([(0, 1), (1, 2), (2, 3), (3, 0), (0, 2), (3, 4), (4, 5)])
PAW = {("1", "2"), ("2", "3"), ("1", "3"), ("3", "4")}


def read(content, name="network.txt", **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return build(name, **options)


def arrows(network):
    ends = zip(network.sources, network.targets, strict=True)
    return {(network.names[j], network.names[i]) for j, i in ends}


def edges(network):
    return {tuple(sorted(arrow)) for arrow in arrows(network)}


WRITERS = {
    "a.gml": nx.write_gml,
    "a.edges.gz": nx.write_edgelist,
    "swapped.csv": lambda g, to: nx.to_pandas_edgelist(g).iloc[:, ::-1].to_csv(to, index=False),
    "no-corner.csv": lambda g, to: nx.to_pandas_adjacency(g).to_csv(to, index_label=False),
}
NUMBERED_WRITERS = {
    "floats.txt": lambda g, to: np.savetxt(to, list(g.edges)),
    "matrix.txt": lambda g, to: np.savetxt(to, nx.to_numpy_array(g)),
    "matrix.npy": lambda g, to: np.save(to, nx.to_numpy_array(g)),
    "no-index.csv": lambda g, to: nx.to_pandas_adjacency(g).to_csv(to, index=False),
    "truths.csv": lambda g, to: (nx.to_pandas_adjacency(g) > 0).to_csv(to),
    "german.csv": lambda g, to: nx.to_pandas_adjacency(g).to_csv(to, sep=";", decimal=","),
}


@pytest.mark.parametrize("name", WRITERS | NUMBERED_WRITERS)
def test_what_libraries_write_is_read_back(name):
    weighted = nx.Graph(KITE)
    nx.set_edge_attributes(weighted, 2.5, "weight")
    (WRITERS | NUMBERED_WRITERS)[name](weighted, name)
    assert arrows(build(name)) == {(str(i), str(j)) for i, j in KITE.to_directed().edges}


@pytest.mark.parametrize("name", WRITERS)
def test_names_and_directions_survive(name):
    graph = nx.DiGraph([("Zürich", "R&D"), ("R&D", "x"), ("x", "Zürich"), ("x", "R&D")])
    WRITERS[name](graph, name)
    assert arrows(build(name, directed=True)) == set(graph.edges)


def test_arrays_and_frames():
    a = nx.to_numpy_array(KITE)
    for graph in a, a > 0, a.tolist(), scipy.sparse.csr_array(a), pd.DataFrame(a), [a], a[None]:
        assert build(graph).fingerprint == build(KITE).fingerprint


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff1 2\r\n2 3\r\n\r\n1 3\r\n3 4",
        "1\t2\r2  3\r 1 3 # a comment, with a comma\r3\t4\t\r",
        "% graph [v2]\n01 2\n2.0 3\n1 3\n3 4\n4 4\n2 1\n",
        "Our lab\n\nsep=;\nVon;Nach;;\n1;2;;\n2;3;;\n;;;\n1;3;;\n3;4;;\n",
        'Length (km),"To",From\n"1,5",2,1\n2,3,2\n,3,1\n4,4,3\n',
        ",1,2\n,2,3\n,1,3\n,3,4\n",
        "1 2 0.5\n2 3\n1 3\n3 4 2\n",
        "a,b,start_day,end_day\n1,2,5,6\n2,3,5,7\n1,3,6,8\n3,4,7,9\n3,4,8,9\n",
        "1 -> 2\n2 -> 3\n1 -> 3\n3 -> 4\n",
        "1,2 # backbone\n2,3\n1,3\n3,4 # spare\n",
        "line,from_bus,to_bus,r\n1,1,2,0.5\n2,2,3,0.5\n3,1,3,0.5\n4,3,4,0.5\n",
        ",3,1,2,4\n3,,1,1,1\n1,1,,1,\n2,1,1,,\n4,1,,,\n",
        "1 2\n2 3\n1 3\n3 4\n".encode("utf-16"),
        "Länge,von,nach\nsource,target,km\n,,km\n1,2,5\n2,3,5\n1,3,7\n3,4,9\n".encode("cp1252"),
        "*Network x\n%\n*Vertices 4\n1 1\n2 2\n3 3\n4 4\n*Arcs\n*Edges\n1 2\n2 3\n1 3\n3 4\n",
        "Links of our lab\n1\t2\t5\n2\t3\t5\n1\t3\t5\n3\t4\t5\n",
        "1, 2, 0.5\n2, 3, 0.5\n1, 3, 0.5\n3, 4, 0.5\n",
        "from,to\n1,2\n2,3\n1,3\n3,4\n\nSource: our lab\n",
        "Station,Oslo\nHeight,4\n\nsource,target\n1,2\n2,3\n1,3\n3,4\n",
        "１|2\n2|3\n1|3\n3|4\n",
        "node,4,1,2,3\n1,0,0,1,1\n2,0,1,0,1\n3,1,1,1,0\n4,0,0,0,1\n",
        "Creator x\ngraph\n[ # no ids from 0\n"
        + "".join(f"node [ id {i} graphics [ w 1 ] ]" for i in (4, 2, 3, 1))
        + "".join(f"edge [ source {i} target {j} weight 1e5 ]" for i, j in PAW)
        + "]",
    ],
)
def test_ordinary_forms_of_one_network(text):
    network = read(text)
    assert network.names == ["1", "2", "3", "4"]
    assert edges(network) == PAW


def test_agents_ascend_if_numbered_and_otherwise_come_as_met():
    assert read("10 9\n9 -1\n").names == ["-1", "9", "10"]
    assert read('b "New York"\n"New York" 10\n').names == ["b", "New York", "10"]
    assert read("u v\nv w\n").names == ["u", "v", "w"]
    assert read("b,a,1\na,c,5\nc,b,\nc,d,\nd,e,\n").names == [*"bacde"]
    nx.write_gml(nx.Graph([(5, 3), (3, 4)]), "a.gml")
    assert build("a.gml").names == ["3", "4", "5"]


def test_labels_name_the_agents_and_are_made_distinct():
    graph = nx.path_graph(3)
    nx.set_node_attributes(graph, {0: "Oslo", 1: "None", 2: "None"}, "label")
    nx.write_graphml(graph, "a.graphml")
    assert build("a.graphml").names == ["Oslo", "None-1", "None-2"]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("0,1,1\n1,0,1\n0,0,0\n", "made 2 one-way entries two-way"),
        ("1 2\n2 1\n2 3\n3 2\n3 4\n", "made 1 one-way entry two-way"),
        ("1 2\n1 2\n2 3\n", "merged 1 repeated link"),
        ("1 2\n2 2\n2 3\n", "left out 1 self-loop"),
        ("a,Bo\nbo,a\n", "'Bo' and 'bo' are different nodes"),
        ("1,2\n2,3\n3,l\n", "'l' is a node too"),
        ("a,b\n#red,b\nb,c\n", "took line 2, '#red,b', for a comment"),
        ("My links\n1,2\n2,3\n", "took 'My links' for a heading"),
        ("0,5,7\n5,0,0\n7,0,0\n", "every positive entry is a link"),
    ],
)
def test_what_was_changed_is_said(text, note):
    [said] = read(text).notes
    assert note in said


def test_a_clean_file_has_no_notes():
    assert read("source,target\n1,2\n2,3\n").notes == []


@pytest.mark.parametrize("header", ["", "id x y\n", "sensor east north\n"])
def test_positions_link_nodes_within_the_radius(header):
    points = np.random.default_rng(0).random((30, 2))
    rows = "".join(f"{i} {x} {y}\n" for i, (x, y) in reversed(list(enumerate(points))))
    network = read(header + rows, radius=0.4)
    expected = nx.random_geometric_graph(30, 0.4, pos=dict(enumerate(points)))
    assert network.fingerprint == build(expected).fingerprint
    assert network.fingerprint == build(points, radius=0.4).fingerprint
    assert np.array_equal(network.positions, points)
    assert np.array_equal(build(expected).positions, points)


def test_nodes_exactly_a_radius_apart_are_linked():
    assert len(edges(read("name;lat;lon\na;0;0,1\nb;0;0,4\nc;0;0,7\n", radius=0.3))) == 2


@pytest.mark.parametrize("header", ["id,x,y,z", "id,x (m),y (m),z (m)", "id,x_m,y_m,z_m"])
def test_height_counts_towards_the_distance(header):
    assert len(edges(read(f"{header}\na,0,0,0\nb,0,0,1\nc,0,0,2\n", radius=1.5))) == 2


def test_positions_or_edges_is_never_guessed():
    text = "1 2 1\n2 3 1\n3 4 1\n4 1 1\n"
    with pytest.raises(InputError, match=r"--graph-format edges or with --radius"):
        read(text)
    assert len(edges(read(text, graph_format="edges"))) == 4
    assert len(edges(read(text, radius=1.0))) == 3


def test_components_are_named_and_the_largest_can_be_taken():
    text = "x,z\na,b\nb,c\n"
    with pytest.raises(
        InputError, match=r"2 connected components: 3 nodes \(a, b, c\); 2 nodes \(x, z\)"
    ):
        read(text)
    assert edges(read(text, largest_component=True, agents=3)) == {("a", "b"), ("b", "c")}


LAUGHS = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(10))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("source,target\n", "is empty"),
        ("1 2\n2 3\n".encode("utf-16-le"), "unknown format.*save it as UTF-8"),
        ("digraph G {\n a -> b;\n b -> c;\n}\n", "unknown format"),
        ('{"a": ["b"], "b": ["a"]}', "unknown format"),
        ("1 2 3 4 5 6 7\n" * 30, "unknown format"),
        ("ana ben cai\nben ana dev\ncai ana dev\ndev ben cai\n", "--graph-format adjlist"),
        ("0 1 2\n1 3\n2 3\n", "--graph-format adjlist"),
        ("a b c d\nb c\nc d\nd\n", "--graph-format adjlist"),
        ("a b 1\nb New York 2\nb c 3\n", "line 2: .* Quote names"),
        ("Room 1 Room 2 {}\nRoom 2 Room 3 {}\n", "line 1: .* Quote names"),
        ("[0, 0] [0, 1]\n[0, 1] [1, 1]\n[0, 1] [1, 2]\n", "line 1: .* part of a name"),
        ('"from" "to"\n"1" "a" "b"\n"2" "b" "c"\n', "line 2: the rows may be numbered"),
        ("*Vertices 3\n1 a\n2 b\n3 c\n*Edgeslist\n1 2 3\n", "one of .Edges"),
        ("*Vertices 2\n1 a\n2 b\n*Edges\n1 3\n", "each vertex"),
        ('{"nodes": [{"id": "a"}], "links": [{"source": 0, "target": 1}]}', "its own id"),
        (">>sparse6<<:~~~~~~~~", "the limit is 1,000,000"),
        ("%%MatrixMarket matrix array real general\n90000 90000\n", "the limit"),
        ("Station,Oslo\nHeight,2\n\n1,2\n2,3\n1,3\n", "line 1 .* # before .* --graph-format"),
        ("1 2\n2 3\n3\n", "line 3: a link needs two nodes"),
        (",2\n2,3\n3,4\n", "line 1: a link needs two nodes"),
        ("1,2\n2,NA\n2,3\n", "line 2: 'NA' is not"),
        ("1,2\n#REF!,3\n2,3\n", "line 2: '#REF!' is not"),
        ("a b\nb New York\nb c\n", "line 2: .* Quote names"),
        ('a,b\n"b\nc",a\n', "line 2: a quotation mark"),
        ("4 6\n1 2\n1 3\n1 4\n2 3\n2 4\n3 4\n", "counts of nodes and links"),
        ("p edge 3 3\ne 1 2\ne 2 3\ne 3 1\n", "line 2: .* which two columns"),
        ("a binds b\nb binds c\nc blocks a\nc binds d\n", "which two columns"),
        ("1 0.5 0.25\n2 1.5 0.5\n", "Give --radius"),
        ("0 1 5\n1 2 5\n0 2 7\n", "--graph-format matrix"),
        ("0 1 1 0\n1 0 1 0\n1 1 0 1\n", "3 rows and 4 columns"),
        ("a,b,c,\n0.0,1.0,1.0,a\n1.0,0.0,0.0,b\n1.0,0.0,0.0,c\n", "a matrix is square"),
        ("0 1 1\n1 0\n1 1 0\n", "line 2: this row has 2 entries"),
        ("0 1 1\n1 0 x\n1 1 0\n", "--graph-format matrix"),
        (",a,b\na,0,?\nb,1,0\n", "line 2: column 3 needs a number"),
        ("graph [\nnode [ id 0 ]\nnode [ id 1", "never closed"),
        ("graph [ node [ id 0 ]\nedge [ source 0 ] ]", "lacks 'target'"),
        ("graph [ node [ id 0 ] edge [ source 0 target 9 ] ]", "goes to '9'"),
        ("graph [ node [ id 0 ] node [ id 0 ] ]", "2 nodes have the id"),
        ("graph [ node [ id 0 ]\n] ]", "line 2 needs a key"),
        ('<graphml><graph><node id="0"/><edge source="0" target="9"/></graph></graphml>', "to '9'"),
        ('<graphml><graph><node id="0"/><node id="0"/></graph></graphml>', "2 nodes have the id"),
        ("<graphml><graph>", "not valid XML"),
        ("<graphml><graph><node/></graph></graphml>", "has no id"),
        (f'<!DOCTYPE a [<!ENTITY e0 "ha">{LAUGHS}]><graphml>&e10;</graphml>', "not valid XML"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_bad_files_are_refused_with_their_cause(content, message):
    with pytest.raises(InputError, match=f"network.txt.*{message}"):
        read(content)


def test_limits_hold_before_memory_is_spent(monkeypatch):
    with pytest.raises(InputError, match="limit is 30,000,000"):
        build(np.random.default_rng(0).random((20_000, 2)), radius=2.0)
    with pytest.raises(InputError, match="over 2,500,000 lines"):
        read("1 2\n" * 3_000_000)
    monkeypatch.setattr(readers, "MAX_BYTES", 2**20)
    with pytest.raises(InputError, match="over 1 MB"):
        read(gzip.compress(b"1 2\n" * 2**20), "a.gz")


def test_a_pickle_is_never_loaded():
    np.save("a.npy", np.array([[{}]], dtype=object))
    with pytest.raises(InputError, match=r"cannot read a\.npy"):
        build("a.npy")


@pytest.mark.parametrize(
    ("name", "nodes", "links"),
    [("AttMpls", 25, 56), ("Agis", 25, 30), ("Geant2012", 40, 61)],
)
def test_the_topology_zoo(shared, name, nodes, links):
    expected = nx.read_graphml(shared / "topologies" / f"{name}.graphml")
    label = dict(expected.nodes(data="label"))
    for path in (shared / "topologies").glob(f"{name}.*"):
        network = build(path)
        assert network.positions.shape == (nodes, 2)
        assert len(edges(network)) == links
        assert edges(network) == {tuple(sorted((label[i], label[j]))) for i, j in expected.edges()}


@pytest.mark.parametrize(
    ("name", "sizes"), [("Bandcon.graphml", (21, 1)), ("sz_adj.csv", (150, 6))]
)
def test_real_networks_in_components(shared, name, sizes):
    path = shared / "topologies" / name
    with pytest.raises(
        InputError, match="2 connected components: {} nodes .*; {} node".format(*sizes)
    ):
        build(path)
    network = build(path, largest_component=True)
    assert len(network.names) == sizes[0]
    assert any("2 one-way entries" in note for note in network.notes) == (name == "sz_adj.csv")


def test_the_internet(shared):
    network = build(shared / "topologies" / "as20graph.txt")
    assert (len(network.names), np.bincount(network.sources).max()) == (6474, 1458)
    assert "1,323 self-loops" in network.notes[0]


SEEDS = [
    "\n".join(nx.generate_gml(KITE)),
    "\n".join(nx.generate_graphml(KITE)),
    "source,target,weight\n1,2,0.5\n2,3,1\n3,1,2\n",
    "a b\nb c\n",
    "\n".join(nx.generate_pajek(KITE)),
    "\n".join(nx.generate_gexf(KITE))[:2000].replace(str(datetime.date.today()), ""),
    json.dumps(nx.node_link_data(KITE, edges="links")),
    "%%MatrixMarket matrix coordinate real general\n3 3 2\n1 2 1.5\n2 3 1\n",
    "#\n# GMT \n(0, 1) 2\nb {}\nc {}\n",
    ",a,b,c\na,0.5,0.5,0\nb,0.5,0,0.5\nc,0,0.5,0.5\n",
    "0.5 0.5\n0.5 0.5\n",
    "id;x;y\n1;0,5;0\n2;1;0\n3;1;1\n",
]
WORDS = [
    *("0", "1", "2", "-1", "0.5", "1e999", "1e308", "1e-320", "nan", *"axyz", "id", "source"),
    *("target", *',;|"#{}[]<>&', "graph", "node", "edge", "label", "directed", "pos"),
    *("&#99999999;", "<node/>", "<graph/>", *"²٣\x00 \t\n\n\r", "9" * 5000),
]


@st.composite
def damaged(draw):
    text = draw(st.sampled_from(SEEDS))
    for _ in range(draw(st.integers(1, 4))):
        at = draw(st.integers(0, len(text)))
        text = (
            text[:at] + draw(st.sampled_from(["", *WORDS])) + text[at + draw(st.integers(0, 6)) :]
        )
    return text.encode()


CELLS = st.sampled_from(["", "0", "1", "2", "01", "0.5", "a", "b", "x", "y", "from", "to", '""'])
CONTENTS = st.one_of(
    damaged(),
    st.binary(),
    st.lists(st.sampled_from(WORDS)).map(lambda words: "".join(words).encode()),
    st.lists(st.lists(CELLS, max_size=5).map(",".join), max_size=5).map("\n".join).map(str.encode),
)
OPTIONS = st.sampled_from(
    [{}, {"directed": True}, {"radius": 1.0}, {"graph": "random", "weights": "fuzz"}]
    + [{"graph_format": name} for name in readers.FORMATS]
)


@pytest.mark.filterwarnings("error")
def test_any_file_gives_a_network_or_an_input_error(full):
    @settings(max_examples=20_000 if full else 600)
    @given(CONTENTS, OPTIONS)
    def check(content, options):
        Path("fuzz").write_bytes(content)
        with contextlib.suppress(InputError):
            network = build(**{"graph": "fuzz", "largest_component": True} | options)
            assert len(set(network.names)) == network.weights(0).own.size
            assert network.constants["gap"] > 0

    check()


@pytest.mark.parametrize("name", ["a.npy", "a.gz"])
@given(at=st.integers(0, 140), patch=st.binary(max_size=4), cut=st.integers(0, 4))
def test_any_damaged_binary_file_gives_a_network_or_an_input_error(name, at, patch, cut):
    np.save("a.npy", nx.to_numpy_array(KITE))
    nx.write_edgelist(KITE, "a.gz")
    content = Path(name).read_bytes()
    with contextlib.suppress(InputError):
        assert read(content[:at] + patch + content[at + cut :], name).constants["gap"] > 0
