"""What a user takes away: predictions, scores and model.csv."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fitting import everywhere, loaded, notes, partition, refused
from scipy import sparse
from sklearn import datasets, linear_model

import mpiqdcsg
from mpiqdcsg.errors import InputError
from mpiqdcsg.problems.linear import Model


@pytest.fixture
def houses():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"area": random.uniform(40, 200, 90), "=town": list("abc") * 30})
    frame["price"] = 3 * frame["area"] + 50 * (frame["=town"] == "b") + random.normal(size=90)
    return frame


def conclude(problem):
    x = problem.optimum()
    return problem.conclude(partition(3), everywhere(problem, x), x, Path())


def test_the_model_is_in_the_datas_own_units(houses):
    problem = loaded(houses[:60], l2=1e-10, test=houses[60:])
    scores, features = conclude(problem), pd.get_dummies(houses[["area", "=town"]])
    expected = linear_model.LinearRegression().fit(features[:60], houses["price"][:60])
    errors = expected.predict(features) - houses["price"].to_numpy()
    assert scores["train_rmse"] == pytest.approx(np.sqrt(np.mean(errors[:60] ** 2)))
    assert scores["test_rmse"] == pytest.approx(np.sqrt(np.mean(errors[60:] ** 2)))
    lines = list(csv.reader(Path("model.csv").read_text().splitlines()))
    names = ["feature", "area", "'=town=a", "'=town=b", "'=town=c", "intercept"]
    assert [line[0] for line in lines] == names
    assert float(lines[1][1]) == pytest.approx(expected.coef_[0])
    x = problem.optimum()
    np.testing.assert_allclose(problem.from_user(problem.to_user(x)), x, atol=1e-10)

    houses.iloc[:, ::-1].to_csv("new.csv", sep=";", decimal=",", index=False)
    for model in (problem.model(x), Model.read(".")):
        for X in (houses, houses[["=town", "area"]], houses.to_numpy()[:, :2], "new.csv"):
            np.testing.assert_allclose(model.predict(X), expected.predict(features))


@pytest.mark.filterwarnings("ignore:Categories that no training row has")
def test_predictions_are_the_users_labels_and_keep_the_rows_in_step(houses):
    houses["dear"] = np.where(houses.pop("price") > 380, "yes", "no")
    problem = loaded(houses)
    model = problem.model(problem.optimum())
    right = np.mean(model.predict(houses) == houses["dear"])
    assert right > 0.9 and conclude(problem)["train_accuracy"] == pytest.approx(right)
    new = {"area": [45, None, 190], "=town": ["a", "b", "unheard of"]}
    assert model.predict(new).tolist() == ["no", None, "yes"]
    with pytest.raises(InputError, match="no column 'area'"):
        model.predict(houses[["=town"]])
    with pytest.raises(InputError, match="row 1, column 'area'"):
        model.predict({"area": ["big"], "=town": ["a"]})


def test_softmax_predicts_as_sklearn_does():
    X, y = datasets.load_iris(return_X_y=True)
    problem = loaded((X, 10 * y), loss="softmax")
    conclude(problem)
    A = np.column_stack([X, np.ones(150)])
    expected = linear_model.LogisticRegression(fit_intercept=False, solver="newton-cg", tol=1e-10)
    expected = expected.fit(A, 10 * y).predict(A)
    forms = np.asarray, sparse.coo_matrix, sparse.dok_array, pd.DataFrame, np.ndarray.tolist
    for form in (*forms, lambda X: X.astype(object), lambda X: pd.DataFrame(X, dtype=object)):
        found = Model.read(".").predict(form(X))
        assert found.dtype == np.int64 and np.array_equal(found, expected)
    assert Path("model.csv").read_text().startswith("feature,0,10,20\n")
    with pytest.raises(InputError, match="has 3 features"):
        Model.read(".").predict(X[:, :3])


def test_a_libsvm_test_file_may_be_narrower_or_wider():
    Path("train").write_text("1 1:1\n2 2:1\n1 1:2 3:1\n2 2:3\n")
    Path("narrow").write_text("1 1:1\n2 1:2\n")
    Path("wide").write_text("1 1:1 9:5\n2 2:2\n")
    assert conclude(loaded("train", test="narrow"))["test_accuracy"] == 0.5
    assert conclude(loaded("train", test="wide"))["test_accuracy"] == 1
    assert Model.read(".").predict("wide").tolist() == [1, 2]
    Path("other").write_text("1 1:1\n-1 2:2\n")
    refused("train", "other, line 2", "class is not in train", test="other")


def test_test_rows_are_checked_and_remarked_on(houses):
    refused(houses, "no column 'price'", test=houses[["area", "=town"]])
    refused(houses, "no column 'area'", test=houses[["price", "=town"]])
    test = pd.DataFrame({"area": [50, None], "=town": ["z", "a"], "price": [1, 2]})
    said = notes(loaded(houses, test=test))
    assert "Dropped 1 of 2 test rows" in said and "'=town=z'" in said


def test_held_out_rows_take_no_part_in_the_fit():
    numbers = np.arange(100.0)
    problem = loaded((numbers[:, None], numbers), holdout=0.25)
    kept, held = problem.rows.targets, problem.held_out.targets
    assert sorted([*kept, *held]) == list(numbers) and len(held) == 25
    assert problem.describe()["l2"] == 1 / 75
    assert problem.columns.means[0] == pytest.approx(kept.mean(), rel=0.01)
    np.testing.assert_allclose(problem.optimum(), loaded((kept[:, None], kept)).optimum())
    own = np.split(held, problem.held_out.starts[1:-1])
    expected = [np.mean((part - agent) ** 2) / 2 for agent, part in enumerate(own)]
    np.testing.assert_allclose(problem.heldout_loss(np.array([[0.0, 0], [0, 1], [0, 2]])), expected)
    assert loaded((kept[:, None], kept)).heldout_loss(np.zeros((3, 2))) is None


def test_a_whole_run_on_shards_predicts_as_the_central_optimum_does(houses):
    for agent in range(3):
        houses[agent::3].to_csv(f"town-{agent + 1}.csv", sep=";", decimal=",", index=False)
    result, central = mpiqdcsg.solve(data="town-{agent}.csv", graph="path"), loaded(houses)
    expected = central.model(central.optimum()).predict(houses)
    np.testing.assert_allclose(result.predict(houses), expected, rtol=1e-5)


def test_a_folder_without_a_model_is_refused(houses):
    with pytest.raises(InputError, match="holds no model"):
        Model.read(".")
    conclude(loaded(houses))
    header, *lines = Path("model.csv").read_text().splitlines(keepends=True)
    Path("model.csv").write_text("".join([header, *sorted(lines)]))
    with pytest.raises(InputError, match="holds no model"):
        Model.read(".")
