"""Splits, shards, and the same bits on any number of ranks."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fitting import loaded, mean_gradient, refused
from launching import python

from mpiqdcsg.data import shard_names
from mpiqdcsg.data.splits import divide

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "a": RANDOM.normal(5, 2, 60),
        "colour": ["red"] * 10 + list(RANDOM.choice(["red", "blue", "green"], 50)),
        "b": RANDOM.normal(size=60),
        "label": ["x"] * 10 + list(RANDOM.choice(["x", "y", "z"], 50)),
    }
)


def write_shards(names):
    for name, rows in zip(names, np.split(np.arange(60), [10, 45]), strict=True):
        order = slice(None, None, -1 if rows[0] else 1)
        FRAME.iloc[rows, order].to_csv(f"shard-{name}.csv", index=False)
    return "shard-{agent}.csv"


def test_the_splits():
    y = RANDOM.integers(3, size=1000).astype(float)
    for split in ("iid", "sorted", "dirichlet:0.001", "dirichlet:100"):
        for classes in (True, False):
            parts = divide(split, y, classes, 7, seed=0)
            assert sorted(np.concatenate(parts)) == list(range(1000)) and min(map(len, parts)) > 0
    expected = np.array_split(np.argsort(y, kind="stable"), 7)
    assert list(map(set, divide("sorted", y, True, 7, 0))) == list(map(set, expected))
    assert list(map(len, divide("iid", y, True, 7, 0))) == list(map(len, expected))
    assert set(divide("iid", y, True, 7, 0)[0]) != set(divide("iid", y, True, 7, 1)[0])

    def purity(split):
        return sum(np.bincount(y[part].astype(int)).max() for part in divide(split, y, True, 20, 0))

    assert purity("dirichlet:100") < 500 < 800 < purity("dirichlet:0.05")


@pytest.mark.parametrize(
    ("files", "agents"),
    [
        (["0", "1", "2"], ["Oslo", "Rome", "Bern"]),
        (["001", "002", "003"], ["0", "1", "2"]),
        (["Oslo", "Rome", "Bern"], ["Oslo", "Rome", "Bern"]),
        (["07", "10", "300"], ["7", "10", "300"]),
    ],
)
def test_heterogeneous_shards_line_up_and_give_the_whole_tables_optimum(files, agents):
    problem, whole = loaded(write_shards(files), names=agents), loaded(FRAME)
    assert sorted(shard_names("./shard-{agent}.csv")) == sorted(files)
    assert problem.rows.counts.tolist() == [10, 35, 15] and problem.optimum() is None
    assert list(problem.schema.names()) == ["a", "colour=blue", "colour=green", "colour=red", "b"]
    assert np.abs(mean_gradient(problem, whole.optimum())).max() < 1e-13


def test_libsvm_shards_may_lack_a_class_and_features():
    texts = ["1 1:1\n1 2:2\n", "-1 0:4 5:1\n1 1:1\n", "-1 3:1\n"]
    for agent, text in enumerate(texts):
        Path(f"site{agent}").mkdir()
        Path(f"site{agent}/part{agent}").write_text(text)
    Path("all").write_text("".join(texts))
    problem = loaded("site{agent}/part{agent}")
    assert problem.dim == 7
    assert np.abs(mean_gradient(problem, loaded("all").optimum())).max() < 1e-14


def test_shards_that_do_not_fit_are_named():
    refused("shard-{agent}.csv", "no file matches")
    pattern = write_shards([0, 1, 2])
    refused(pattern, "agent 3 has no shard shard-3.csv", agents=4)
    refused(pattern, "no agent would read shard-2.csv", agents=2)
    refused(pattern, "--split", split="sorted")
    for frame, phrase in [
        (FRAME.drop(columns="b"), "column 'b'"),
        (FRAME[:1].assign(b="oops"), "'oops'"),
        (FRAME[:0], "no rows"),
    ]:
        frame.to_csv("shard-1.csv", index=False)
        refused(pattern, "shard-1.csv", phrase)
    Path("shard-01.csv").touch()
    refused(pattern, "shard-01.csv and shard-1.csv")


SCRIPT = """
import hashlib, json, os, pathlib, sys
from dataclasses import replace
import numpy as np
from mpiqdcsg import InputError, build_network
from mpiqdcsg.gossip import TreeSums
from mpiqdcsg.problems.linear import load
from mpiqdcsg.transport import Partition, Comm

network = replace(build_network("path", agents=3), order=np.array([2, 0, 1]))
partition = TreeSums(Partition(Comm(), network.order), network)
if partition.comm.size > 1:  # as on machines that share no disk
    os.chdir(f"rank{partition.comm.rank}")

def digest(**options):
    try:
        problem = load(partition, list("012"), **options)
    except InputError as error:
        return partition.comm.allgather(str(error))[-1]
    X = np.sin(np.arange(problem.dim) + partition.agents[:, None])
    found = [problem.gradient(X, 3), problem.value(X), problem.smoothness(X[0]), problem.to_user(X)]
    found += [np.tile(problem.columns.variances, (len(X), 1)), np.array(problem.fingerprints())]
    own = [b"".join(array[i].tobytes() for array in found) for i in range(len(X))]
    scores = problem.conclude(partition, X, np.ones(problem.dim), pathlib.Path())
    scores = partition.comm.run_on_root(lambda: scores)
    optimum = partition.comm.run_on_root(problem.optimum)
    common = [problem.mu, problem.describe(), scores, optimum is None or optimum.tolist()]
    assert partition.comm.allgather(common) == [common] * partition.comm.size
    return [hashlib.sha256(b"".join(partition.allgather(own))).hexdigest(), common]

results = [
    digest(data="all.csv", holdout=0.2, batch=2, importance=True, split="dirichlet:1"),
    digest(data="all.csv", target="a", ignore=["colour", "label"], test="all.csv"),
    digest(data="sparse", standardize=True),
    digest(data="absent.csv"),
]
assert partition.comm.rank == 0 or not {"duckdb", "sklearn", "scipy.sparse"} & set(sys.modules)
results += [digest(data="shard-{agent}.csv", holdout=0.2), digest(data="bad-{agent}.csv")]
if partition.comm.rank == 0:
    print(json.dumps(results))
"""


@pytest.mark.slow
def test_ranks_that_see_only_their_own_files_give_the_same_bits():
    write_shards([0, 1, 2])
    for agent in range(3):
        Path(f"bad-{agent}.csv").write_text(f"a,y\n1,2\n3,4\n{'x' if agent == 1 else 5},6\n")
    FRAME.to_csv("all.csv", index=False)
    Path("sparse").write_text("".join(f"{k % 2} {k % 7 + 1}:{k} {k + 9}:0.3\n" for k in range(30)))
    for rank, names in enumerate([["*-[02].csv", "all.csv", "sparse"], ["*-1.csv"]]):
        Path(f"rank{rank}").mkdir()
        for path in (path for name in names for path in Path().glob(name)):
            Path(f"rank{rank}", path).write_bytes(path.read_bytes())
    Path("script.py").write_text(SCRIPT)
    alone, apart = (json.loads(python("script.py", ranks=ranks).stdout) for ranks in (None, 2))
    assert alone == apart
    assert "absent.csv" in alone[3] and "bad-1.csv, line 4" in alone[5]
    assert [isinstance(result, list) for result in alone] == [True, True, True, False, True, False]
