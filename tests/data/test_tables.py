"""Tables as people save them: every ordinary form gives the numbers of the clean one."""

import bz2
import gzip
import lzma
import zipfile
from compression import zstd
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fitting import loaded, notes, refused, whole

from mpiqdcsg.tables.numbers import number

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "income": RANDOM.uniform(500, 9000, 40).round(2),
        "change": RANDOM.normal(size=40).round(2),
        "town": RANDOM.choice(["Åre", "Le Mans", "Ayr, UK"], 40),
        "age": RANDOM.integers(18, 80, 40),
        "bought": RANDOM.choice(["yes", "no"], 40),
    }
)
CLEAN = FRAME.to_csv(index=False)
HEADER, *ROWS = CLEAN.splitlines()


def saved(text, name="table.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def lines(*parts):
    return "\n".join(parts) + "\n"


def written(form, sep=",", **options):
    frame = FRAME.assign(income=FRAME["income"].map(form), change=FRAME["change"].map(form))
    return frame.to_csv(index=False, sep=sep, **options)


def swapped(text):
    return text.translate(str.maketrans(".,", ",."))


FORMS = {
    "clean": CLEAN,
    "semicolons": FRAME.to_csv(index=False, sep=";"),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "decimal commas, no header": FRAME.to_csv(index=False, sep=";", decimal=",", header=False),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "bars": FRAME.to_csv(index=False, sep="|"),
    "aligned with spaces": FRAME.to_csv(index=False, sep=" ", quoting=2).replace('" ', '"   '),
    "all quoted": FRAME.to_csv(index=False, quoting=1),
    "space after commas": FRAME.to_csv(index=False, sep="|").replace("|", ", "),
    "thousands": written("{:,.2f}".format),
    "continental thousands": written(lambda x: swapped(f"{x:,.2f}"), ";"),
    "spaced thousands": written(lambda x: swapped(f"{x:,.2f}").replace(".", "\u00a0"), ";"),
    "currency": written(lambda x: f"${x:,.2f}" if x >= 0 else f"(${-x:,.2f})"),
    "percent": written("{:.0%}".format),
    "exponents": written("{:.8E}".format),
    "minus sign": CLEAN.replace("-", "−"),
    "byte-order mark": "\ufeff" + CLEAN,
    "byte-order mark, no header": "\ufeff" + lines(*ROWS),
    "Windows-1252": CLEAN.encode("cp1252"),
    "Excel's Unicode text": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "two spaces before quotes": CLEAN.replace(',"', ',  "'),
    "stray commas": lines(
        *(
            row + ";;" + "," * (k % 3)
            for k, row in enumerate(FRAME.to_csv(index=False, sep=";").splitlines())
        )
    ),
    "title, no header, set apart": lines("Sales, by town", "", *ROWS),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "Python's csv module on Windows": CLEAN.replace("\n", "\r\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 7),
    "no header": lines(*ROWS),
    "title": lines("Sales, by town", "", HEADER, *ROWS),
    "title with a time": lines("Exported 12:30", HEADER, *ROWS),
    "padded title": lines("Sales,,,,", ",,,,", HEADER, *ROWS),
    "title with quotes": lines('Screens of 24" or more', HEADER, *ROWS),
    "title as wide as the table": lines("a,b,c,d,e", "", HEADER, *ROWS),
    "facts above the table": lines("Shop,Oslo,Year,2020", "Staff,3,Tills,2", "", HEADER, *ROWS),
    "facts as wide as the table": lines("a,b,c,d,e", "Staff,3,Tills,2,x", "", HEADER, *ROWS),
    "wide title with a number": lines("Sales,2024,by,our,shops", HEADER, *ROWS),
    "more facts than rows": lines(*(f"Setting {k},{k}" for k in range(50)), "", HEADER, *ROWS),
    "a blank line under the header": lines(HEADER, "", *ROWS),
    "a blank line under the first row": lines(HEADER, ROWS[0], "", *ROWS[1:]),
    "a rule under the header": lines(HEADER, "---,---,---,---,---", *ROWS),
    "two rows of units": lines(HEADER, "[EUR],[%],[-],[a],[-]", "sum,mean,,last,", *ROWS),
    "a comment as wide as the table": lines(HEADER, *ROWS, "# one, two, three, four, five"),
    "a note in two cells": lines(HEADER, *ROWS, "Source,,the tills,,"),
    "full-width digits": CLEAN.replace("1", "１"),
    "units under the header": lines(HEADER, "EUR,%,,years,", *ROWS),
    "notes under the table": lines(HEADER, *ROWS, "", "Source: the tills,,,,", "(40 rows)", ""),
    "title, no header": lines("Sales", *ROWS),
    "comments": lines("# one, two, three, four, five", HEADER, *ROWS[:5], "# more", *ROWS[5:]),
    "separator line": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "header on two lines": lines(HEADER.replace("income", '"net\nincome"'), *ROWS),
    "blank rows": lines("", HEADER, "", *ROWS[:5], "", "  ", ",,,,", *ROWS[5:], "", ",,,,"),
    "trailing columns": CLEAN.replace("\n", ",,\n"),
    "trailing commas on rows only": lines(HEADER, *(row + "," for row in ROWS)),
    "trailing comma on the header only": lines(HEADER + ",", *ROWS),
    "pandas's index": FRAME.to_csv(),
    "R's row names": FRAME.to_csv(index_label=False),
    "pandas's numbered columns": FRAME.set_axis(range(5), axis=1).to_csv(index=False),
    "years as names": lines("2019,2020,town,2021,bought", *ROWS),
    "target first": FRAME.rename(columns={"bought": "Label"}).iloc[:, [4, 0, 1, 2, 3]].to_csv(),
}


def assert_clean(problem):
    towns = pd.get_dummies(FRAME["town"])
    X = np.column_stack([FRAME["income"], FRAME["change"], towns, FRAME["age"]])
    np.testing.assert_allclose(problem.rows.features, X, rtol=1e-14)
    assert np.array_equal(problem.rows.targets > 0, FRAME["bought"] == "yes")
    assert "Dropped" not in notes(problem)


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms(form):
    text = FORMS[form].replace("Ayr, UK", "Ayr") if form == "space after commas" else FORMS[form]
    assert_clean(whole(saved(text)))


@pytest.mark.parametrize(
    ("suffix", "module"), [(".gz", gzip), (".bz2", bz2), (".xz", lzma), (".zst", zstd)]
)
def test_compressed_tables(suffix, module):
    packed = module.compress(CLEAN.encode())
    assert_clean(whole(saved(packed, "table.csv" + suffix)))
    refused(saved(packed[:-20], "cut.csv" + suffix), "cannot read cut.csv")


def test_a_zip_archive_of_one_table():
    FRAME.to_csv("table.csv.zip", index=False)
    assert_clean(whole("table.csv.zip"))
    with zipfile.ZipFile("table.csv.zip", "a") as archive:
        archive.writestr("test.csv", CLEAN)
    refused("table.csv.zip", "holds 2 files")


@pytest.mark.parametrize("delimiter", " ,\t")
def test_what_numpy_saves_keeps_its_names(delimiter):
    numbers = FRAME[["income", "change", "age"]]
    for header, names in (delimiter.join("abc"), "abc"), ("made by our own simulator", "123"):
        np.savetxt("table.txt", numbers, header=header, delimiter=delimiter)
        problem = whole("table.txt")
        assert [*problem.schema.names(), problem.schema.target] == [*names]
        assert np.array_equal(problem.rows.targets, FRAME["age"])


def test_a_name_is_never_a_pattern_or_a_query():
    saved(lines(HEADER, *ROWS[:20]), "it's 1.csv")
    assert_clean(whole(saved(CLEAN.replace("age", "a'); DROP"), "it's [1]*.csv")))


@pytest.mark.parametrize("blank", ["", "NA", "n/a", "NaN", "?", "NULL", " NA "])
def test_rows_with_missing_values_are_dropped_aloud(blank):
    text = lines(HEADER, f"{blank},1,Åre,3,no", *ROWS, f"1,1,{blank},3,no", f"1,1,Åre,3,{blank}")
    problem = whole(saved(text))
    assert problem.describe()["rows"] == 40 and "Dropped 3 of 43 rows" in notes(problem)


def test_last_rows_with_only_a_category_are_counted_as_incomplete():
    problem = whole(saved(lines("town,y", "Oslo,1", "Rome,2", "Oslo,4", "Rome,", "Oslo,")))
    assert "Dropped 2 of 5 rows" in notes(problem)


@pytest.mark.parametrize("before", [3, 5000])
def test_a_stray_word_is_named_and_never_makes_a_category(before):
    rows = (ROWS * 125)[:before]
    text = lines("Title", HEADER, "", *rows, "12.5,oops,Åre,3,no", *ROWS)
    refused(saved(text), f"table.csv, line {before + 4}, column 'change'", "'oops'")
    assert loaded("table.csv", ignore=["change"]).describe()["features"] == 5


def test_numbers_may_be_declared_categories():
    saved(lines("doors,y", *(f"{doors},{k}" for k, doors in enumerate(["2", "4", "5more"] * 3))))
    refused("table.csv", "'5more'", "--categorical")
    schema = loaded("table.csv", categorical=["doors"]).schema
    assert list(schema.names()) == ["doors=2", "doors=4", "doors=5more"]


def test_what_is_ambiguous_needs_an_option():
    saved(lines("a;y", "1,250;1", "2,500;2", "750;4"))
    refused("table.csv", "line 2", "1250 or 1.25", "--decimal")
    assert whole("table.csv", decimal=",").rows.features[0, 0] == 1.25
    assert whole("table.csv", decimal=".").rows.features[0, 0] == 1250
    saved(lines("1,2,3", "4,4,1", "7,0,2", "5,5,8"))
    refused("table.csv", "line 1", "--no-header")
    assert [whole("table.csv", header=h).describe()["rows"] for h in (True, False)] == [3, 4]
    saved(CLEAN.replace(",", ":"))
    refused("table.csv", "--separator")
    assert_clean(whole("table.csv", separator=":"))


def test_other_columns_settle_what_a_point_means():
    problem = whole(saved(lines("a;b;y", "1.250;0,5;1", "2.500;1,5;2", "750;2;4")))
    assert problem.rows.features[:, 0].tolist() == [1250, 2500, 750]


def test_shards_are_read_as_one_file_would_be():
    saved(lines("a;code;y", "1,5;1;2", "2,5;2;3"), "part-0.csv")
    saved(lines("a;code;y", "1.250;1.0;2", "2.500;2.0;7"), "part-1.csv")
    refused("part-*.csv", "shard-{agent}.csv")
    options = {"categorical": ["code"], "standardize": False}
    refused("part-{agent}.csv", "points in part-1.csv", "--decimal", agents=2, **options)
    problem = loaded("part-{agent}.csv", 2, decimal=",", **options)
    assert problem.rows.features.tolist() == [[1.5, 1, 0], [2.5, 0, 1], [1250, 1, 0], [2500, 0, 1]]


def test_test_rows_without_the_header_are_refused_for_that():
    refused(saved(CLEAN), "none of the model's columns", test=saved(lines(*ROWS), "test.csv"))


def test_tables_of_words_alone():
    rows = [f"{a},{b},{c}" for a in "xy" for b in "uvw" for c in "pe"]
    assert whole(saved(lines(*rows))).describe()["rows"] == 12
    wide = lines("\ufeffcap,stalk,edible", *(row + "ok" for row in rows)).encode("utf-16-be")
    assert whole(saved(wide)).schema.classes == ["eok", "pok"]
    assert whole(saved(lines("cap,stalk,edible", *rows))).describe()["target"] == "edible"


def test_the_target_and_the_loss_follow_the_data():
    saved(CLEAN)
    found = [loaded("table.csv", target=name).describe() for name in (None, "TOWN", "age")]
    assert [facts["loss"] for facts in found] == ["logistic", "softmax", "squared"]
    assert found[0]["classes"] == ["no", "yes"] and found[0]["standardize"]
    refused("table.csv", "Did you mean 'income'", target="incme")
    refused("table.csv", "Did you mean 'town'", ignore=["twon"])
    refused("table.csv", "holds text", loss="squared", target="town")
    assert set(loaded("table.csv", loss="squared", standardize=False).rows.targets) == {-1, 1}


def test_doubtful_columns_are_remarked_on():
    frame = FRAME.assign(id=[f"n{k}" for k in range(40)], one=1, unused=None, row=range(40))
    frame.loc[0, "town"] = "le mans"
    said = notes(loaded(saved(frame.to_csv(index=False)), target="bought"))
    assert "number the rows, so consider --ignore for: 'row'." in said
    for phrase in ("--ignore for: 'id'", "model: 'one'", "'unused' is empty", "'le mans'"):
        assert phrase in said


def test_many_categories_are_stored_sparse():
    frame = pd.DataFrame({"shop": [f"s{k % 500}" for k in range(2000)], "y": np.arange(2000)})
    assert loaded(frame).rows.features.values.size == 2000


@pytest.mark.parametrize(
    ("text", "phrases"),
    [
        ("", ["is empty"]),
        ("\n \n", ["is empty"]),
        (lines(HEADER), ["no rows"]),
        (lines("x,y", "1,2", "3,5"), ["fewer than the 3 agents"]),
        (CLEAN.replace("yes", "no"), ["only one class", "'no'"]),
        (lines(HEADER, *ROWS, "-inf,1,Åre,3,no"), ["line 42, column 'income'", "finite"]),
        (lines(HEADER, *ROWS, "1e300,1,Åre,3,no"), ["line 42, column 'income'", "1e+100"]),
        (lines(HEADER, *ROWS, "1,1,Ayr, UK,3,no"), ["line 42 has 6 cells"]),
        (lines(HEADER, *ROWS[:9], '1,1,"Åre,3,no', *ROWS[9:]), ["line 11", "quotation"]),
        (lines(HEADER, *ROWS, "1,1,Total,3,no"), ["line 42", "totals"]),
        (lines("x,y", *["1,2.5", "3,1"] * 5, "20,17.5"), ["line 12", "totals"]),
        (lines(HEADER, *ROWS, HEADER, *ROWS), ["line 42", "'income' is not a number"]),
        (lines("sepal length  y", "1.5  2", "2.5  4", "3.5  7"), ["line 1 has 3 names", "quotes"]),
        (FRAME.to_json(orient="records"), ["unknown format"]),
        (CLEAN.encode("utf-16-le"), ["unknown format", "UTF-8"]),
        (lines("id,y", *(f"user{k},{k}" for k in range(3000))), ["'id'", "1,000", "--ignore"]),
        (lines(*["1," * 30_000 + "1"] * 3), ["limit for a table"]),
    ],
    ids=range(17),
)
def test_bad_tables_are_refused_with_the_cause(text, phrases):
    refused(saved(text), "table.csv", *phrases)


@pytest.mark.parametrize(
    ("cell", "point", "comma"),
    [
        ("1,5", None, 1.5),
        ("0,125", None, 0.125),
        ("1.234", 1.234, 1234),
        ("1,234,567", 1234567, None),
        ("12,34,567.5", 1234567.5, None),
        ("1'234.5", 1234.5, None),
        ("-€ 3", -3, -3),
        ("2.5-", -2.5, None),
        ("1.2.3", None, None),
        ("2024-01-02", None, None),
        ("5 kg", None, None),
    ],
)
def test_numbers_under_each_decimal_mark(cell, point, comma):
    assert (number(cell, "."), number(cell, ",")) == (point, comma)
