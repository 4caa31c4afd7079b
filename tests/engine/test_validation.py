"""Choosing the penalty."""

import numpy as np
import pytest
from sklearn import datasets, linear_model, metrics

from mpiqdcsg import solve
from mpiqdcsg.engine.validation import _folds

X, Y = datasets.load_breast_cancer(return_X_y=True)
X = (X - X.mean(axis=0)) / X.std(axis=0)
PATH = np.geomspace(1e-4, 1, 10).tolist()


def test_the_scores_are_those_of_separate_fits_and_the_best_is_fitted_again():
    parts = np.array_split(np.arange(len(Y)), 4)
    result = solve(data=lambda i, n: (X[parts[i]], Y[parts[i]]), agents=4, l2=PATH, folds=3)
    scores = result.summary["cross_validation"]
    fold_of = _folds(2.0 * Y - 1, np.array([*map(len, parts)]), np.arange(4), 3, 0)
    assert np.ptp(np.bincount(fold_of[Y == 1])) <= 4

    def fitted(rows, l2):
        model = linear_model.LogisticRegression(alpha=l2 * rows.sum(), solver="newton-cholesky")
        return model.set_params(tol=1e-12).fit(X[rows], Y[rows])

    def score(held, l2):
        return metrics.log_loss(Y[held], fitted(~held, l2).predict_proba(X[held]))

    expected = [np.mean([score(fold_of == fold, l2) for fold in range(3)]) for l2 in scores["l2"]]
    np.testing.assert_allclose(scores["loss"], expected, rtol=5e-3)
    best = result.summary["settings"]["l2"]
    assert best == scores["l2"][np.argmin(expected)]
    np.testing.assert_allclose(result.mean[:-1], fitted(Y >= 0, best).coef_[0], atol=1e-5)


@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("data", ["breast_cancer", "diabetes", "wine"])
def test_ten_values_cost_at_most_four_fits_for_each_fold(data, penalty):
    common = {"data": f"sklearn:{data}", "agents": 8}
    path = solve(**common, folds=5, **{penalty: PATH}).summary
    one = solve(**common, **{penalty: path["settings"][penalty]}).summary
    assert path["bits_per_link"] <= 4 * 5 * one["bits_per_link"]
