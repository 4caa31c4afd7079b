"""The scikit-learn estimators, and rows that each rank holds in memory."""

from pathlib import Path

import numpy as np
import pytest
from launching import python
from sklearn import datasets, linear_model, model_selection, pipeline, preprocessing
from sklearn.utils.estimator_checks import check_estimator

from mpiqdcsg import Classifier, InputError, Regressor, RunError, solve


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [Classifier(), Regressor()], ids=str)
def test_scikit_learns_own_checks(estimator):
    assert any(check["status"] == "passed" for check in check_estimator(estimator))
    assert not list(Path().iterdir())


def test_a_search_over_a_pipeline_finds_what_scikit_learn_finds():
    X, y = datasets.load_wine(return_X_y=True, as_frame=True)
    steps = pipeline.make_pipeline(preprocessing.StandardScaler(), Classifier())
    grid = {"classifier__l2": [0.01, 10]}
    best = model_selection.GridSearchCV(steps.set_output(transform="pandas"), grid, cv=3).fit(X, y)
    ours, scaled = best.best_estimator_[-1], best.best_estimator_[0].transform(X)
    theirs = linear_model.LogisticRegression(alpha=len(y) / 100, tol=1e-12, solver="newton-cg")
    expected = theirs.fit(scaled, y).predict_proba(scaled)
    np.testing.assert_allclose(ours.predict_proba(scaled), expected, atol=1e-6)
    assert list(ours.feature_names_in_) == list(X)


def test_a_fit_with_no_optimum_raises():
    with pytest.raises(RunError, match="separate"):
        Classifier(l2=0).fit([[0.0], [1], [2], [3]], [0, 0, 1, 1])


def test_the_users_arrays_are_left_as_they_were():
    X, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    before = X.copy(), y.copy()
    solve(data=lambda *_: (X, y), agents=1)
    assert np.array_equal(X, before[0]) and np.array_equal(y, before[1])


def test_a_function_of_the_agent_is_checked():
    with pytest.raises(RunError, match="the data of agent 1 raised ZeroDivisionError"):
        solve(data=lambda i, n: ([[1 / (i - 1)], [2]], [1, 2]), agents=2)
    with pytest.raises(InputError, match="the data of agent 1 has 2 features"):
        solve(data=lambda i, n: (np.ones((3, i + 1)), [1, 2, 3]), agents=2)


SCRIPT = """
import numpy as np, pytest, mpiqdcsg
from mpi4py import MPI
from sklearn import datasets, linear_model

rank = MPI.COMM_WORLD.rank
X, y = datasets.load_iris(return_X_y=True)
own, names = y == rank, np.array(["x", "y", "z"])
theirs = linear_model.LogisticRegression(tol=1e-12, solver="newton-cg").fit(X, y)
ours = mpiqdcsg.Classifier().fit(X[own], names[y[own]])
assert np.allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
assert list(ours.classes_) == list(names)
ridge, shared = linear_model.Ridge().fit(X[:, 1:], X[:, 0]), mpiqdcsg.Regressor()
assert np.allclose(shared.fit(X[own, 1:], X[own, 0]).coef_, ridge.coef_, atol=1e-5)
result = mpiqdcsg.solve(data=lambda agent, agents: (X[own, 1:], X[own, 0]))
assert np.allclose(result.mean[:-1], ridge.coef_, atol=1e-5)
with pytest.raises(Exception, match="NaN"):
    shared.fit(X[own] * (np.nan if rank == 2 else 1), X[own, 0])
print("done")
"""


@pytest.mark.slow
def test_each_rank_fits_its_own_rows_and_gets_the_shared_model():
    Path("script.py").write_text(SCRIPT)
    assert python("script.py", ranks=3).stdout.count("done") == 3


def test_a_weight_for_a_class_that_is_misspelt_is_refused():
    with pytest.raises(ValueError, match=r"names \['1'\], but the classes are \[0, 1\]"):
        Classifier(class_weight={"1": 5}).fit([[0], [1], [2], [3]], [0, 1, 0, 1])


def test_a_suggestion_says_where_the_value_must_change_too():
    with pytest.raises(InputError, match=r"'offset'\? It holds the logarithm"):
        solve(exposure="years")
