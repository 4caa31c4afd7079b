"""LIBSVM, Parquet, archives, bundled sets and data in memory; and that no input breaks a reader."""

import bz2
import gzip
import lzma
from compression import zstd
from contextlib import suppress
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from fitting import loaded, notes, refused
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import datasets

from mpiqdcsg.data.matrix import dense
from mpiqdcsg.errors import InputError

X = np.array([[0.5, 0, 2], [0, -1, 0], [3, 0, 0], [0, 0, 0], [0, 0, 7]])
Y = np.array([1, -1, 1, -1, 1])
LIBSVM = "+1 1:0.5 3:2\n-1 2:-1\n+1 1:3\n-1\n+1 3:7\n"


def assert_read(data, **options):
    rows = loaded(data, 1, standardize=False, **options).rows
    assert np.array_equal(dense(rows.features), X) and np.array_equal(rows.targets, Y)


@pytest.mark.parametrize(
    "text",
    [
        LIBSVM,
        "\ufeff" + LIBSVM.replace("\n", " \r\n"),
        LIBSVM.replace("\n", "\r"),
        "# a comment\n\n" + LIBSVM.replace(" ", "\t").replace("\n", " # more\n"),
        LIBSVM.replace("1:", "0:").replace("2:", "1:").replace("3:", "2:"),
        LIBSVM.replace("+1 ", "2 qid:4 ").replace("\n-1", "\n1"),
    ],
    ids=range(6),
)
def test_libsvm_under_any_name(text):
    Path("data.csv").write_bytes(text.encode())
    assert_read("data.csv")
    assert not loaded("data.csv").describe()["standardize"]


@pytest.mark.parametrize(
    ("suffix", "module"), [(".gz", gzip), (".bz2", bz2), (".xz", lzma), (".zst", zstd)]
)
def test_compressed_libsvm(suffix, module):
    Path("data" + suffix).write_bytes(module.compress(LIBSVM.encode()))
    assert_read(Path("data" + suffix))


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("1 1000000000000:1", "beyond the limit"),
        ("1 2000000000:1", "beyond the limit"),
        ("1 3:1 2:1", "out of place"),
        ("1 -2:1", "out of place"),
        ("1 2:x", "'2:x'"),
        ("cat 2:1", "'cat'"),
        ("1 2:inf", "finite"),
    ],
)
def test_a_bad_libsvm_line_is_named(line, phrase):
    Path("data").write_text(f"# title\n{LIBSVM}{line}\n")
    refused("data", "data, line 7", phrase)


def test_ids_in_a_data_frame_are_refused():
    refused({"id": [f"user{k}" for k in range(5000)], "y": range(5000)}, "--ignore 'id'")


def test_a_model_too_large_for_a_rank_is_refused_before_it_is_made():
    Path("data").write_text(LIBSVM * 10 + "1 15000000:1\n")
    refused("data", "Use more ranks", agents=25)


def test_parquet_and_data_frames_of_any_types():
    frame = pd.DataFrame(
        {
            "a": X[:, 0].astype("f4"),
            "b": pd.array(X[:, 1], "Int8"),
            "y": pd.Categorical(np.where(Y > 0, "up", "down")),
            "c": X[:, 2].astype(str),
        }
    )
    frame.loc[5] = [1, pd.NA, "up", "2"]
    frame.to_parquet("data.parquet", index=False)
    for data in ("data.parquet", frame, (frame[["a", "b", "c"]], frame["y"])):
        assert_read(data)
        assert "Dropped 1 of 6" in notes(loaded(data))
    duckdb.sql("SELECT [i] AS parts, i AS x, i > 2 AS y FROM range(6) t(i)").write_parquet("n.pq")
    refused("n.pq", "'parts' holds a list")
    assert loaded("n.pq", ignore=["parts"]).describe()["loss"] == "logistic"
    Path("cut.parquet").write_bytes(Path("data.parquet").read_bytes()[:-9])
    refused("cut.parquet", "cannot read cut.parquet")


def test_archives():
    np.savez("named.npz", X=X, y=Y)
    np.savez_compressed("unnamed.npz", X, Y)
    np.savez("columns.npz", a=X[:, 0], b=X[:, 1], label=Y, c=X[:, 2])
    sparse.save_npz("matrix.npz", sparse.csc_array(X))
    parts = dict(np.load("matrix.npz"))
    np.savez("sparse.npz", **parts, y=Y)
    for name in ("named", "unnamed", "columns", "sparse"):
        assert_read(f"{name}.npz")
    refused("matrix.npz", "needs one matrix and its targets")
    np.savez("outside.npz", **{**parts, "indices": parts["indices"] + 99}, y=Y)
    refused("outside.npz", "cannot read")
    np.savez("pickled.npz", X=X.astype(object), y=Y)
    refused("pickled.npz", "cannot read")


@pytest.mark.parametrize(
    "form", [np.asfortranarray, np.ndarray.tolist, sparse.coo_matrix, sparse.dok_array]
)
def test_arrays(form):
    assert_read((form(X), Y > 0))
    holes = np.vstack([X, [1, np.nan, 1]])
    assert_read((form(holes), [*Y, 1]))
    refused((form(np.nan_to_num(holes, nan=np.inf)), [*Y, 1]), "row 6, column '1'", "finite")
    refused((form(X), Y[:4]), "5 rows", "(4,)")


def test_what_is_not_data_is_refused():
    refused(X, "a pair (X, y)")
    refused((X[:, 0], Y), "reshape")
    refused((X * 1j, Y), "real numbers")
    refused("absent.csv", "cannot read absent.csv", "No such file")
    refused(".", "not a regular file")
    Path("book.xlsx").write_bytes(b"PK")
    refused("book.xlsx", "cannot read book.xlsx")
    refused("sklearn:irs", "Did you mean 'iris'")


@pytest.mark.parametrize(
    ("name", "loss"), [("iris", "softmax"), ("breast_cancer", "logistic"), ("diabetes", "squared")]
)
def test_bundled_sets(name, loss):
    problem, bunch = loaded(f"sklearn:{name}", 1), getattr(datasets, f"load_{name}")()
    assert problem.describe()["loss"] == loss
    assert list(problem.schema.names()) == list(bunch.feature_names)
    np.testing.assert_allclose(problem.units.centres, bunch.data.mean(axis=0), atol=1e-12)


PIECES = [*',,,;\t "#:.-\n\n\n\r\0', "1", "2", "30", "1e999", "NA", "a", "y", "é", "\ufeff", "²"]
STARTS = [b"", b"a,b,y\n1,u,3\n2,v,4\n5.5,u,1\n", LIBSVM.encode(), b"1;2,5\n3;4\n7;1\n"]


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    start=st.sampled_from(STARTS),
    at=st.integers(0, 40),
    noise=st.lists(st.sampled_from(PIECES), max_size=30).map("".join).map(str.encode) | st.binary(),
    name=st.sampled_from(["data", "data", "data", "data", "data.gz", "data.npz", "data.parquet"]),
)
def test_any_file_gives_a_problem_or_a_message(start, at, noise, name):
    Path(name).write_bytes(start[:at] + noise + start[at:])
    with suppress(InputError):
        problem = loaded(name, 2)
        assert np.isfinite(problem.exact_gradient(np.zeros((2, problem.dim)))).all()
