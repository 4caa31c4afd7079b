"""Options win, and nothing is discarded or chosen without evidence."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fitting import loaded, notes, refused, whole

import mpiqdcsg
from mpiqdcsg.data.matrix import dense
from mpiqdcsg.problems.linear import Model
from mpiqdcsg.settings.declaration import names


def saved(*rows, name="a.csv"):
    Path(name).write_text("\n".join(rows) + "\n")
    return name


def features(data, **options):
    return dense(whole(data, **options).rows.features).tolist()


def fitted(data, **options):
    mpiqdcsg.solve(data=data, agents=2, out="run", **options)
    return Model.read("run")


@pytest.mark.parametrize("header", [None, True])
def test_codes_in_the_first_rows_make_no_header(header):
    codes = ["K-7", "K-8", *range(400, 406)]
    rows = [f"{k},{code},{'B4' * (k % 2)},{k / 4},{k % 2}" for k, code in enumerate(codes)]
    saved("order,voucher,shelf,weight,late", *rows)
    found = features("a.csv", ignore=["order", "voucher", "shelf"], header=header)
    assert found == [[k / 4] for k in range(8)]


def test_an_ignored_column_takes_no_part_in_a_guess():
    saved("K-7,1.5,2", *(f"{400 + k},{k},{k * k}" for k in range(5)))
    refused("a.csv", "line 1", "--no-header")
    assert len(features("a.csv", ignore=["1"])) == 6


@pytest.mark.parametrize("header", [None, True, False])
@pytest.mark.parametrize("more", [",1,2", ",1"])
def test_rows_that_grow_are_no_title(header, more):
    rows = [f"{k % 3},{k},7,{k * k}{more * (k > 3)}" for k in range(14)]
    if header is not False or more == ",1,2":
        refused(saved("a,b,c,y", *rows), "line 6 has", header=header)


def test_a_row_that_may_be_a_title_is_not_skipped():
    refused(saved("speed,load", *(f"{k},1,2,3,{k * k}" for k in range(9))), "line 2", "# before")
    assert len(features("a.csv", legacy_reading=True)) == 9
    refused(saved("speed,load", *(f"{k}.5,1,{k * k}" for k in range(9))), "line 2", "# before")


def test_a_title_that_may_be_the_table_is_asked_about():
    rows = [f"{town},{k / 4}" for k, town in enumerate(["Oslo", "Rome"] * 4)]
    saved("Station,north", "Height,12", "", *rows)
    refused("a.csv", "line 1", "# before", "--header")
    assert [len(features("a.csv", header=header)) for header in (True, False)] == [9, 8]
    saved("Sales,north", "town,cost", *rows)
    refused("a.csv", "line 1", "# before", "--header")
    refused("a.csv", "line 2, column 'north'", header=True)
    assert len(features("a.csv", target="cost")) == 8
    assert whole(saved("#Sales,north", "town,cost", *rows)).schema.target == "cost"
    saved("load,span", "stone,furlongs", *(f"{k}.5,{k * k}" for k in range(8)))
    refused("a.csv", "line 1", "# before", "--header")
    for options in {"header": True}, {"legacy_reading": True}, {"target": "span"}:
        assert whole("a.csv", **options).schema.target == "span"
    words = [f"{a},{b}" for a in "xy" for b in "pe"] * 3
    refused(saved("Survey,north", "cap,edible", *words), "line 1", "# before")


def test_a_short_title_makes_no_row_names():
    rows = [f"{k * 5 % 8},{k}.5,{k * k}" for k in range(8)]
    refused(saved("Sales,north", *rows), "line 2 has 3 cells")
    assert features(saved('"x","y"', *rows)) == [[k + 0.5] for k in range(8)]


def test_a_comma_between_digits_may_be_no_separator():
    assert features(saved("Station,north", "", *["-1,5 Oslo 1,25", "2,5 Oslo 3,5"] * 2))[0] == [
        -1.5,
        1,
    ]
    saved("Room 1,87", "Room 2,35", "Room 1,12")
    refused("a.csv", "line 1", "--separator")
    assert features("a.csv", separator=",") == [[1, 0], [0, 1], [1, 0]]


def test_the_header_option_means_the_first_row_of_the_table():
    saved("Sales", "", "2,y", "1,2", "3,5", "4,4")
    assert list(whole("a.csv", header=True).schema.names()) == ["2"]
    saved("a,y", "kg,m", "1,2", "3,5", "4,4")
    refused("a.csv", "line 1, column '1'", header=False)


def test_punctuation_is_no_target_but_signs_are():
    problem = whole(saved('x,y2,",,"', '1,2,","', "2,3,", '4,7,",,"'))
    assert problem.schema.target == "y2" and "punctuation" in notes(problem)
    assert whole(saved("1,+", "2,-", "4,+")).schema.classes == ["+", "-"]


def test_a_target_needs_evidence():
    refused(saved("x,cost,day", "1,2,2024-01-20", "2,5,2024-01-21"), "'day'", "--target")
    refused(saved("x,cost,label", "1,2,", "2,5,", "3,3,"), "every row lacks", "'label'")


def test_a_fit_never_rests_on_a_minority():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 4)), columns=[*"abcy"])
    frame.loc[:1, "a"], frame.loc[:11, "b"], frame.loc[3:15, "c"] = np.nan, np.nan, np.nan
    refused(frame, "drop 16 of 20 rows", "--ignore 'c,b'")
    assert len(features(frame, ignore=["c", "b"])) == 18
    refused(frame[["a", "b"]], "drop 10 of 18 rows", "remove those rows")
    frame[["b", "y"]][:14].to_csv("part-0.csv", index=False)
    frame[["a", "y"]].rename(columns={"a": "b"}).to_csv("part-1.csv", index=False)
    assert loaded("part-{agent}.csv", 2).describe()["rows"] == 20


@pytest.mark.parametrize("before", [2, 3000])
@pytest.mark.parametrize("cell", ["+-1", "1_000", "1e1_0", "0x10"])
def test_what_only_programs_take_for_a_number(cell, before):
    saved("x,y", *["1.5,2"] * before, f"{cell},3", "2,4")
    refused("a.csv", f"line {before + 2}, column 'x'", cell)


def test_a_late_point_among_decimal_commas_marks_thousands():
    assert features(saved("x;y", *["1,5;2"] * 3000, "1.250;3"))[-1] == [1250]


@pytest.mark.parametrize("option", ['"Weight, kg",b', "Weight, kg,b", "b,weight,kg"])
def test_a_name_may_hold_a_comma(option):
    saved('"Weight, kg",a,b,y', "1,2,3,4", "5,6,7,9", "1,8,3,1")
    assert features("a.csv", ignore=names(option)) == [[2], [6], [8]]
    assert features("a.csv", categorical=names(option))[0] == [1, 0, 2, 1, 0]


def test_a_code_may_mean_missing():
    saved("x;kind;y", "-200;1;1", "-200,0;1;2", "1,5;-200;3", *["2,5;1;4", "3;2;7"] * 2)
    frame = pd.read_csv("a.csv", sep=";", decimal=",")
    for data in "a.csv", frame:
        assert features(data, missing=["−200"], categorical=["kind"])[:2] == [
            [2.5, 1, 0],
            [3, 0, 1],
        ]
    assert len(features((frame[["x", "kind"]].to_numpy(), frame["y"]), missing=["-200"])) == 4
    assert np.isnan(fitted("a.csv", missing=-200).predict("a.csv")).sum() == 3
    refused(saved("x,y", "1,2", "NA,3", "4,5"), "'NA'", "--missing", missing=["-200"])


def test_na_may_be_a_category():
    saved("region,y", *(f"{region},{k}" for k, region in enumerate(["EU", "NA", "APAC"] * 3)))
    assert len(features("a.csv")) == 6 and "unless --categorical" in notes(whole("a.csv"))
    for options in {"categorical": ["region"]}, {"missing": [""]}:
        assert "region=NA" in whole("a.csv", **options).schema.names()
    frame = pd.DataFrame({"r": ["NA", None, "EU", "NA"], "y": [1, 2, 3, 5]}).astype({"r": "string"})
    assert features(frame, missing=[""]) == [[0, 1], [1, 0], [0, 1]]
    assert np.isfinite(fitted("a.csv", categorical="region").predict({"region": ["NA"]})).all()
    saved("region,x,y", "EU,NA,1", "NA,1,2", "EU,2,3", ",4,4", "NA,3,9")
    assert features("a.csv", categorical=["region"]) == [[0, 1, 1], [1, 0, 2], [0, 1, 3]]
    saved("sex,y", "male,1", "NA,2", "female,4", "male,7")
    assert len(features("a.csv", categorical=["sex"])) == 3


def test_a_label_that_training_lacks_is_shown_with_its_near_match():
    test = saved("age,band", "25,low.", "55,high.", name="test.csv")
    saved("age,band", "20,low", "30,low", "50,high", "60,high")
    refused("a.csv", "line 2", "'low.': did you mean 'low'?", test=test)


def test_many_dates_are_one_feature_and_a_model_keeps_their_order():
    days = pd.date_range("2020-01-01", periods=1200)
    frame = pd.DataFrame({"day": days.strftime("%d/%m/%Y"), "y": np.arange(1200.0)})
    frame.to_csv("a.csv", index=False)
    assert features("a.csv") == [[(day - pd.Timestamp(0)).days] for day in days]
    assert "number the rows" not in notes(whole("a.csv"))
    assert fitted("a.csv", l2=0).predict({"day": ["01/02/2020"]}) == pytest.approx(31, abs=0.01)
    refused(frame[:9], "row 2, column 'day'", "--date-order")
    assert features(frame[:9], date_order="mdy")[1] == [18262 + 31]
    refused(frame.replace("05/01/2020", "soon"), "row 5", "'soon' is not a date")


def test_a_run_of_the_first_release_reads_its_data_as_it_did():
    days = pd.to_datetime(["2024-01-20", "2024-01-21"] * 3)
    frame = pd.DataFrame({"day": days, "shop": pd.Categorical([1, 2, 2] * 2), "y": range(6)})
    model = fitted(frame, legacy_reading=True)
    assert [name.partition("T")[0] for name in model.schema.names()] == [
        *["day=2024-01-20", "day=2024-01-21", "shop"]
    ]
    facts = json.loads(Path("run/model.json").read_text())
    del facts["schema"]["dates"]
    del facts["schema"]["date_order"], facts["reading"]["missing"], facts["reading"]["date_order"]
    Path("run/model.json").write_text(json.dumps(facts))
    X = np.array([[1, 0, 1, 1], [0, 1, 2, 1]])
    np.testing.assert_allclose(Model.read("run").predict(frame[:2]), X @ model.coefficients[0])
