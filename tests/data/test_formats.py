"""Random tables, written by pandas and SciPy in each format and dialect, and read back."""

import csv
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
from fitting import notes, refused, whole
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from mpiqdcsg.data.matrix import dense
from mpiqdcsg.data.readers import columns

WORDS = ["Köln", "Le Mans", "Ayr, UK", 'a "b"', "x;y", "K-771", "R&D", "it's", "a_b", "+"]
NAMES = ["heat (°C)", "Weight, kg", "a", "b c", "n.º", "%", "x_1"]


@st.composite
def frames(draw):
    random, n = np.random.default_rng(draw(st.integers(0, 9999))), draw(st.integers(6, 30))
    kinds = {
        "real": lambda: random.normal(size=n) * 10.0 ** random.integers(-5, 6),
        "gaps": lambda: np.where(np.arange(n) == 2, np.nan, random.normal(size=n).round(2)),
        "whole": lambda: random.integers(-999, 9999, n),
        "truth": lambda: random.random(n) < 0.5,
        "words": lambda: random.choice(WORDS, n),
        "dates": lambda: pd.Timestamp("2020-01-25") + pd.to_timedelta(np.arange(n) * 37, "h"),
    }
    chosen = draw(st.lists(st.sampled_from(list(kinds)), min_size=1, max_size=5))
    named = zip(random.permutation(NAMES).tolist(), chosen, strict=False)
    return pd.DataFrame({name: kinds[kind]() for name, kind in named} | {"cost": kinds["real"]()})


def assert_as_pandas(problem, frame, target):
    frame, parts = frame.dropna(), []
    for name, column in frame.drop(columns=target).items():
        if column.dtype.kind == "M":
            column = (column - pd.Timestamp(0)) / pd.Timedelta(days=1)
        numeric = column.dtype.kind in "biuf"
        parts.append(column if numeric else pd.get_dummies(column, prefix=name, prefix_sep="="))
    expected = pd.concat(parts, axis=1).astype(float)
    assert list(problem.schema.names()) == list(map(str, expected.columns))
    np.testing.assert_allclose(dense(problem.rows.features), expected, rtol=1e-12)
    targets, classes = problem.rows.targets, problem.schema.classes
    if classes is None:
        np.testing.assert_allclose(targets, frame[target], rtol=1e-12)
    else:
        codes = targets > 0 if len(classes) == 2 else targets
        assert [classes[int(code)] for code in codes] == frame[target].tolist()


def write_arff(frame, name):
    def spelt(value):
        if isinstance(value, str | pd.Timestamp):
            return "'" + str(value).replace("'", "\\'") + "'"
        return "?" if pd.isna(value) else str(value)

    head = [f"@ATTRIBUTE {spelt(column)} string" for column in frame]
    rows = [",".join(map(spelt, row)) for row in frame.itertuples(index=False)]
    Path(name).write_text("\n".join(["% remark", "@relation r", *head, "", "@data", *rows]))


WRITERS = {
    "index.parquet": lambda frame, name: (
        frame.set_axis(frame.index**2).rename_axis("id").to_parquet(name)
    ),
    "a.parquet.gzip": lambda frame, name: frame.to_parquet(name, compression="gzip"),
    "a.xlsx": lambda frame, name: frame.to_excel(name, index=False),
    "placed.xlsx": lambda frame, name: frame.to_excel(name, startrow=3, startcol=2),
    "a.arff": write_arff,
    "in memory": lambda frame, name: None,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_random_table_is_read_back(name, full):
    @settings(max_examples=300 if full else 15)
    @given(frames())
    def check(frame):
        WRITERS[name](frame, name)
        assert_as_pandas(whole(frame if name == "in memory" else name), frame, "cost")

    check()


DIALECTS = st.fixed_dictionaries(
    {
        "sep": st.sampled_from(",;\t| "),
        "decimal": st.sampled_from(".,"),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
        "lineterminator": st.sampled_from(["\n", "\r\n", "\r"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "na_rep": st.sampled_from(["", "NA", "?"]),
        "date_format": st.sampled_from([None, "%d/%m/%Y %H:%M", "%b %d, %Y %I:%M %p"]),
        "index": st.booleans(),
    }
)


def test_a_random_table_is_read_back_in_any_dialect(full, monkeypatch):
    @settings(max_examples=4000 if full else 150)
    @given(frames(), DIALECTS, st.sampled_from(["", ".gz", ".bz2", ".xz"]), st.booleans())
    def check(frame, dialect, suffix, by_row):
        if dialect["sep"] == " ":  # between spaces, an empty cell would not show
            dialect["quoting"] = csv.QUOTE_ALL
        if dialect["encoding"] == "utf-16":  # Python leaves the byte-order mark out of a stream
            suffix = ""
        frame.to_csv(name := f"a.csv{suffix}", **dialect)
        monkeypatch.setattr(columns, "WIDEST", 0 if by_row else 1000)
        assert_as_pandas(whole(name), frame, "cost")

    check()


@pytest.mark.parametrize("dialect", [{}, {"sep": ";", "decimal": ",", "na_rep": "NA"}])
def test_a_regular_file_is_parsed_by_duckdb(dialect, monkeypatch):
    frame = pd.DataFrame({"a": [1.5, None, 3, 4], "b": ["x_1", "y", "y", "z"], "y": [1, 2, 3, 5]})
    frame.to_csv("a.csv", index=False, **dialect)
    monkeypatch.delattr(columns, "from_rows")
    assert_as_pandas(whole("a.csv"), frame, "y")


def test_the_widest_table():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(4, 20_000)).round(3)).add_prefix("c")
    frame.to_csv("wide.csv", index=False)
    assert np.array_equal(whole("wide.csv").rows.features, frame.iloc[:, :-1])


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "bsr", "dia"])
@pytest.mark.parametrize("container", ["array", "matrix"])
def test_every_archive_of_a_sparse_matrix(kind, container):
    X, y = np.triu(np.arange(24.0).reshape(6, 4)), np.arange(6.0)
    sparse.save_npz("X.npz", getattr(sparse, f"{kind}_{container}")(X))
    np.savez("both.npz", **np.load("X.npz"), y=y)
    rows = whole("both.npz").rows
    assert np.array_equal(dense(rows.features), X) and np.array_equal(rows.targets, y)
    refused("X.npz", "holds X (6, 4)", "needs one matrix and its targets")


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("names", [("X", "Y"), ("fea", "gnd")])
def test_matlab_files(form, names):
    X, y = np.triu(np.arange(24.0).reshape(6, 4)), np.arange(6.0)
    scipy.io.savemat("a.mat", {names[0]: form(X), names[1]: y[:, None], "n": 6, "by": "me"})
    rows = whole("a.mat").rows
    assert np.array_equal(dense(rows.features), X) and np.array_equal(rows.targets, y)
    Path("a.mat").write_bytes(Path("a.mat").read_bytes()[:200])
    refused("a.mat", "cannot read a.mat")


def test_a_matlab_file_cannot_crash_the_process_that_asks_for_it(monkeypatch):
    monkeypatch.delattr(scipy.io, "loadmat")  # what it does out of bounds varies between processes
    scipy.io.savemat("a.mat", {"X": np.eye(3), "y": [1.0, 0, 4]})
    assert whole("a.mat").rows.targets.tolist() == [1, 0, 4]
    content, nine_doubles = Path("a.mat").read_bytes(), np.uint32([9, 72]).tobytes()
    Path("a.mat").write_bytes(content.replace(nine_doubles, np.uint32([8, 72]).tobytes()))
    refused("a.mat", "cannot read a.mat")  # 8 is a reserved type
    Path("a.mat").write_bytes(content[:124] + b"\0\2IM")
    refused("a.mat", "Save it with -v7")


def test_matlab_cells_and_targets_in_any_shape():
    towns = np.array(["Oslo", "", "Rome", "Oslo"], object)
    scipy.io.savemat("a.mat", {"town": towns, "y": [1.0, 2, 4, 8]})
    assert whole("a.mat").rows.features.tolist() == [[1, 0], [0, 1], [1, 0]]
    scipy.io.savemat("a.mat", {"X": np.eye(3), "y": sparse.csc_array([[1.0, 0, 4]])})
    assert whole("a.mat").rows.targets.tolist() == [1, 0, 4]


def test_declared_categories_stay_categories():
    frame = pd.DataFrame({"shop": [3, 10, 3, 7], "x": [1.0, 2, 4, 3], "kind": [1, 2, 3, 1]})
    frame = frame.astype({"shop": "category", "kind": "category"})
    frame.to_parquet("a.parquet")
    head = "@attribute shop {3,7,10}\n@attribute x real\n@attribute kind{1,2,3}\n@data\n"
    Path("a.arff").write_text(head + frame.to_csv(index=False, header=False))
    for data in frame, (frame[["shop", "x"]], frame["kind"]), "a.parquet", "a.arff":
        schema = whole(data).schema
        assert list(schema.names()) == ["shop=10", "shop=3", "shop=7", "x"]
        assert (schema.loss, [*map(float, schema.classes)]) == ("softmax", [1, 2, 3])
    Path("a.arff").write_text(head + "02,1,1\n4,2,2\n5more,3,1\n")
    assert list(whole("a.arff").schema.names()) == ["shop=02", "shop=4", "shop=5more", "x"]
    Path("a.arff").write_text(head + "{0 3, 1 2, 2 1}\n")
    refused("a.arff", "line 5", "Sparse ARFF")
    Path("a.arff").write_text(head + "3,1,1\n@attribute late real\n3,2,2,2\n")
    refused("a.arff", "line 7 needs a value for each of the 3")


@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_a_workbook_names_its_sheet_and_its_rows():
    with pd.ExcelWriter("a.xlsx") as book:
        pd.DataFrame({"by": ["Ann"]}).to_excel(book, sheet_name="cover", header=False)
        pd.DataFrame(np.eye(5)).to_excel(book, sheet_name="draft")
        book.sheets["draft"].sheet_state = "hidden"
        frame = pd.DataFrame({"a": [1.234, 2, 3], "b": ["1,5", "2,5", "7"], "y": [1, 2, 4]})
        frame.assign(c=[1, 2, "oops"]).to_excel(book, sheet_name="data", index=False, startrow=2)
    refused("a.xlsx", "line 6, column 'c'", "'oops'")
    problem = whole("a.xlsx", ignore=["c"])
    assert problem.rows.features[0].tolist() == [1.234, 1.5] and "sheet 'data'" in notes(problem)


def test_a_damaged_gzip_file_is_refused():
    packed = gzip.compress(b"x,y\n" + b"1,2\n3,5\n" * 9000 + b"7,777\n", compresslevel=0)
    for content in packed.replace(b"777", b"778"), packed[:-30], packed[:-4]:
        Path("a.csv.gz").write_bytes(content)
        refused("a.csv.gz", "cannot read a.csv.gz")


@pytest.mark.parametrize(
    ("name", "target", "ignore", "options"),
    [
        ("titanic.csv", "Survived", ["Name", "Ticket", "Cabin", "PassengerId"], {}),
        ("penguins.csv", "species", [], {}),
        ("covtype.csv", "Cover_Type", ["Id"], {}),
        ("winequality-red.csv", "quality", [], {"sep": ";"}),
        ("ionosphere.data", "35", [], {"names": [str(k) for k in range(1, 36)]}),
    ],
)
def test_real_tables(shared, name, target, ignore, options):
    frame = pd.read_csv(path := shared / "data" / name, **options).drop(columns=ignore)
    assert_as_pandas(whole(path, target=target, ignore=ignore), frame, target)


@pytest.mark.parametrize("name", ["BASEHOCK.mat", "heart_scale", "mushrooms.txt"])
def test_real_matrices(shared, name):
    if (path := shared / "data" / name).suffix == ".mat":
        X, y = (scipy.io.loadmat(path, spmatrix=False)[key] for key in "XY")
    else:
        X, y = load_svmlight_file(path)
    rows = whole(path).rows
    assert np.array_equal(dense(rows.features), sparse.csr_array(X).toarray())
    assert np.array_equal(rows.targets > 0, y.ravel() == y.max())
