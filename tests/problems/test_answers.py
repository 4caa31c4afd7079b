"""Fits at default settings, against scikit-learn and a plain Newton's method."""

import contextlib
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fitting import loaded
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.datasets import dump_svmlight_file, load_iris
from sklearn.linear_model import HuberRegressor, LinearRegression, LogisticRegression, Ridge

from mpiqdcsg import InputError, Model, RunError, solve

LOSSES = ["squared", "logistic", "softmax", "huber", "squared-hinge"]


def coefficients(fitted):
    weights = np.atleast_2d(fitted.coef_)
    return np.column_stack([weights, np.broadcast_to(fitted.intercept_, len(weights))])


def relative(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def rows(count=400, width=3, seed=0):
    random = np.random.default_rng(seed)
    return random.normal(size=(count, width)), random.normal(size=count)


def awkward(seed):
    """Columns of any size and offset, of which some are constant, repeated or rare."""
    random, loss = np.random.default_rng(seed), LOSSES[seed % 5]
    count, width = random.integers(60, 400), random.integers(1, 8)
    Z = random.normal(size=(count, width)) + random.uniform(0, 1.5) * random.normal(size=(count, 1))
    score = Z @ random.normal(size=width)
    if loss in ("squared", "huber"):
        y = score + random.normal(size=count) * 10 ** random.uniform(-2, 0.5)
        y[: count // 12] += 50 * (loss == "huber")
        y = y * 10 ** random.uniform(-3, 4) + random.choice([0, 0, 1e5, 1e7])
    elif loss == "softmax":
        y = (0.7 * Z @ random.normal(size=(width, 3)) + random.gumbel(size=(count, 3))).argmax(1)
    else:
        y = np.where(score + 1.5 * random.logistic(size=count) > random.normal(), 1, -1)
    sizes = 10 ** random.uniform(*((-9, 9) if random.random() < 0.6 else (-1, 2)), width)
    X = (Z + random.choice([0, 10, 1e4], width)) * sizes
    extras = [np.full(count, 10 ** random.uniform(-3, 9)), X[:, 0], np.arange(count) % 50 == 7]
    chosen = random.random(3) < [0.25, 0.15, 0.25]
    return np.column_stack([X, *(e for e, c in zip(extras, chosen, strict=True) if c)]), y, loss


def newton(X, y, loss, delta):
    """The default objective's optimum. The columns are centred, and the intercept put back."""
    level = y.mean() if loss in ("squared", "huber") else 0
    centres = np.where(np.ptp(X, axis=0) > 0, X.mean(axis=0), X[0])
    A, y, outputs = np.c_[X - centres, np.ones(len(X))], y - level, 3 if loss == "softmax" else 1
    ridge = np.tile(np.r_[np.ones(X.shape[1]), 0], outputs)

    def derivatives(x):
        z = A @ x.reshape(outputs, -1).T
        if loss == "softmax":
            p = softmax(z, axis=1)
            slopes, bends = p - np.eye(3)[y], p[:, :, None] * (np.eye(3) - p[:, None])
        else:
            z = z[:, 0]
            slopes, bends = {
                "squared": lambda: (z - y, 1 + 0 * z),
                "huber": lambda: (np.clip(z - y, -delta, delta), 1e-6 + (abs(z - y) < delta)),
                "logistic": lambda: (-y * expit(-y * z), expit(z) * expit(-z)),
                "squared-hinge": lambda: (
                    -2 * y * np.maximum(1 - y * z, 0),
                    1e-6 + 2 * (y * z < 1),
                ),
            }[loss]()
        H = np.einsum("rkl,ri,rj->kilj", bends.reshape(-1, outputs, outputs), A, A, optimize=True)
        gradient = (slopes.reshape(-1, outputs).T @ A).ravel() + ridge * x
        return gradient, H.reshape(len(x), -1) + np.diag(ridge)

    x = np.zeros(len(ridge))
    for _ in range(60):
        gradient, H = derivatives(x)
        scale = np.sqrt(H.diagonal())
        step = np.linalg.lstsq(H / np.outer(scale, scale), gradient / scale, 1e-13)[0] / scale
        for _ in range(40):
            if derivatives(x - step)[0] @ step >= -1e-3 * gradient @ step:
                break
            step /= 2
        x -= step
    found = x.reshape(outputs, -1)
    found[:, -1] += level - found[:, :-1] @ centres
    return found - (outputs > 1) * found.mean(axis=0)


def scikit_learn(X, y, loss):
    """Its fit, or None where it has no such objective or says that it is in trouble."""
    logistic = LogisticRegression(solver="newton-cholesky", tol=1e-13, max_iter=200)
    if model := {"squared": Ridge(), "logistic": logistic, "softmax": logistic}.get(loss):
        with warnings.catch_warnings(action="error"), contextlib.suppress(Warning):
            return coefficients(model.fit(X, y))
    return None


@pytest.mark.parametrize("algorithm", [None, "primal-dual"])
@pytest.mark.slow(sample=1)
def test_random_awkward_fits_are_right_or_name_the_cause(algorithm, full):
    failures = compared = 0
    for seed in range(fits := 300 if full else 60):
        X, y, loss = awkward(seed)
        try:
            result = solve(data=(X, y), loss=loss, agents=4, algorithm=algorithm, out=str(seed))
        except RunError as error:
            twins = [j for j in range(1, X.shape[1]) if np.array_equal(X[:, j], X[:, 0])]
            assert twins and f"repeat others: '0', '{twins[0]}'" in str(error), seed
            failures += 1
            continue
        summary, found = result.summary, result.model.coefficients
        assert summary["certified"], seed
        assert summary["error"] <= (1e-6 if summary["stop_reason"] == "tolerance" else 1e-4)
        expected = newton(X, y, loss, summary["settings"]["huber_delta"])
        spreads = np.r_[X.std(axis=0) * (np.ptp(X, axis=0) > 0), 0]
        for answer in (found, *result.solution.reshape(-1, *found.shape)):
            assert relative(answer, expected) <= summary["error"] + 1e-8, seed
            assert relative(answer[:, :-1], expected[:, :-1]) <= summary["error"] + 1e-8, seed
        if spreads.max() > 1:
            assert relative(found * spreads, expected * spreads) <= 2e-4, seed
        if (theirs := scikit_learn(X, y, loss)) is not None and relative(theirs, expected) < 1e-6:
            assert relative(found, theirs) <= summary["error"] + 2e-6, seed
            compared += 1
    assert failures <= fits / 20 and compared >= fits / 6


@pytest.mark.parametrize("level", [0, 101_325, 1e9])
@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_the_default_is_ridge_whatever_the_offsets(level, kind):
    X, noise = rows(width=12)
    X[X < 0.8] = 0
    X[:, 0] += 1e6
    y, kept = level + X[:, 1] + 2 * X[:, 2] + noise, X.copy()
    found = solve(data=(kind(X) if kind is not np.array else X, y), agents=5).model.coefficients
    expected = coefficients(Ridge().fit(X, y))
    assert relative(found, expected) < 1e-6 and relative(found[:, :-1], expected[:, :-1]) < 1e-6
    assert np.array_equal(X, kept)


@pytest.mark.parametrize("standardize", [False, True])
def test_no_intercept(standardize):
    X, noise = rows()
    X = X * [1, 10, 0.1] + 2
    y, sizes = 5 + X @ [1, 2, 3] + noise, X.std(axis=0) if standardize else 1
    result = solve(data=(X, y), intercept="none", standardize=standardize, agents=5)
    expected = Ridge(fit_intercept=False).fit(X / sizes, y).coef_ / sizes
    assert relative(result.mean[:-1], expected) < 1e-6 and not result.solution[:, -1].any()


def test_a_penalized_intercept_is_the_coefficient_of_a_column_of_ones():
    X, noise = rows()
    y = X[:, 0] + noise > 1
    model = LogisticRegression(solver="newton-cholesky", fit_intercept=False, tol=1e-12)
    expected = model.fit(np.c_[X, np.ones(len(y))], y).coef_[0]
    assert relative(solve(data=(X, y), intercept="penalized").mean, expected) < 2e-6


def test_the_bound_holds_beside_a_tiny_useless_column():
    X, noise = rows()
    frame = pd.DataFrame(X * [1, 1, 1e-6], columns=list("abc")).assign(y=X[:, 0] + 3 + noise)
    frame.to_csv("tiny.csv", index=False)
    result, features = solve(data="tiny.csv"), frame[list("abc")].to_numpy()
    weights = Ridge().fit(features / features.std(axis=0), frame.y).coef_ / features.std(axis=0)
    expected = np.r_[weights, frame.y.mean() - weights @ features.mean(axis=0)]
    for answer in (Model.read(result.folder).coefficients[0], *result.solution):
        assert relative(answer, expected) <= result.summary["error"] <= 1e-6


@pytest.mark.parametrize("options", [{}, {"l2": 0}])
def test_timestamps_and_a_large_intercept_hide_no_slope(options):
    X, noise = rows(width=4)
    y = 1e9 + X @ [1, 2, 3, 0.5] + noise
    X[:, 3] = 1.7e9 + 1e7 * X[:, 3]
    exact = (LinearRegression() if options else Ridge()).fit(X / [1, 1, 1, 1e7], y - 1e9)
    result = solve(data=(X, y), **options)
    assert result.summary["certified"] and result.summary["iterations"] < 500
    assert relative(result.mean[:3], exact.coef_[:3]) < 1e-3


@pytest.mark.parametrize("algorithm", ["nids", "lead", "tracking"])
def test_a_huge_column_does_not_pass_a_wrong_model(algorithm):
    X, noise = rows()
    data = X * [1, 1, 1e9], X @ [1, 2, 3] + noise
    with pytest.raises(RunError, match="use --standardize"):
        solve(data=data, l2=0, algorithm=algorithm, agents=4, tolerance=1e-6, iterations=2000)


def test_a_constant_column_costs_no_rounds():
    X, noise = rows()
    y = X[:, 0] + noise
    plain, padded = (solve(data=(A, y)) for A in (X, np.c_[X, np.full(len(X), 7e3)]))
    assert padded.summary["iterations"] < 1.5 * plain.summary["iterations"]
    assert padded.mean[3] == 0


@pytest.mark.parametrize("unit", [1e-6, 1, 1e5])
@pytest.mark.parametrize("outlier", [30, 1e7, 1e37])
def test_huber_follows_the_targets_scale_and_resists_outliers(unit, outlier):
    X, noise = rows()
    y = 100 * X @ [1, 2, 3] + 40 + noise
    y[:40] += 30
    expected = HuberRegressor(alpha=0, tol=1e-10, max_iter=1000).fit(X, y)
    y[:40] += outlier - 30  # beyond δ, only a residual's sign counts
    result = solve(data=(X, unit * y), loss="huber", l2=0, agents=5)
    assert result.summary["settings"]["huber_delta"] == pytest.approx(
        1.35 * expected.scale_ * unit, 0.05
    )
    assert np.abs(result.mean / unit - coefficients(expected)[0]).max() < 0.02


def test_huber_copes_with_a_target_that_is_mostly_zero():
    X, noise = rows()
    y = np.where(noise > 0.8, 1000 * np.exp(X[:, 0]), 0)
    result = solve(data=(X, y), loss="huber", agents=5)
    assert result.summary["certified"] and np.abs(result.mean).max() < 10


def test_hubers_threshold_needs_hubers_loss():
    with pytest.raises(InputError, match="needs --loss huber"):
        solve(data=rows(), huber_delta=2)


def test_a_few_whole_libsvm_labels_are_classes():
    X, y = load_iris(return_X_y=True)
    dump_svmlight_file(X, y + 1, "iris.svm")
    result = solve(data="iris.svm", agents=5)
    expected = LogisticRegression(solver="newton-cg", tol=1e-12).fit(X, y)
    assert result.summary["classes"] == [1, 2, 3]
    assert relative(result.model.coefficients, coefficients(expected)) < 2e-6


def test_without_a_penalty_categories_have_a_reference_and_repeats_are_named():
    X, noise = rows()
    town = np.array(["Oslo", "Bern", "Rome"])[np.arange(len(X)) % 3]
    y = X[:, 0] + 2 * (town == "Rome") + noise
    result = solve(data={"a": X[:, 0], "town": town, "y": y}, l2=0, out="levels")
    expected = LinearRegression().fit(np.c_[X[:, 0], town == "Oslo", town == "Rome"], y)
    assert relative(result.mean, coefficients(expected)[0]) < 1e-6 and result.summary["certified"]
    assert "town=Bern" not in Path("levels/model.csv").read_text()
    twice = {"a": X[:, 0], "b": X[:, 1], "inches": X[:, 0] / 2.54, "y": y}
    summary = solve(data=twice, l2=0).summary
    assert "does not determine the weights of: 'a', 'inches'." in " ".join(summary["notes"])
    assert not summary["certified"]


@pytest.mark.parametrize("kind", ["wholly", "one category", "one class of three"])
def test_separable_classes_are_told_so_and_soon(kind):
    X, noise = rows()
    y = X[:, 0] + (kind != "wholly") * noise > 0
    if kind == "one category":
        X[:, 2] = y & (noise > 1.5)
    source = "sklearn:iris" if kind == "one class of three" else (X, y)
    with pytest.raises(RunError, match=r"separate .* no optimum exists") as caught:
        solve(data=source, l2=0, agents=5)
    assert "--iterations" not in str(caught.value)
    assert caught.value.result.summary["iterations"] < 20_000


def test_a_fit_that_is_worse_than_the_mean_fails_unless_the_rounds_were_fixed():
    settings = {"data": "sklearn:diabetes", "algorithm": "qdcsg", "bits": 4}
    with pytest.raises(RunError, match="worse than a constant prediction"):
        solve(**settings)
    assert "has not converged" in " ".join(solve(**settings, iterations=10_000).summary["notes"])


def test_a_run_that_uses_up_its_rounds_says_how_far_it_may_be():
    X, noise = rows()
    y = X[:, 0] + noise
    result = solve(data=(X, y), iterations=2)
    error = result.summary["error"]
    assert (
        f"has not converged: its relative error is at most {error:.2g}"
        in result.summary["notes"][-1]
    )
    expected = coefficients(Ridge().fit(X, y))[0]
    assert max(np.linalg.norm(result.solution - expected, axis=1)) <= error * np.linalg.norm(
        result.mean
    )
    assert not solve(data=(X, y), iterations=40).summary["notes"]


@pytest.mark.parametrize("wide", [False, True])
def test_undetermined_weights_stay_near_the_shortest_optimum(wide):
    X, noise = rows(40, 80) if wide else rows()
    X[:, 1] = X[:, 0]
    y = X[:, 0] + noise
    found = solve(data=(X, y), l2=0, agents=4).mean[:-1]
    assert relative(found, LinearRegression().fit(X, y).coef_) < 0.5


@pytest.mark.parametrize("start", [300, 1000, 1e6])
def test_a_start_far_from_the_data_is_not_taken_for_an_optimum(start):
    X, noise = rows()
    y = X @ [1, 2, 3] + noise > 0
    expected = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12).fit(X, y)
    result = solve(data=(X, y), l2=0, start=start, agents=4)
    assert relative(result.mean, coefficients(expected)[0]) < 2e-6


@pytest.mark.parametrize("count", [7, 400])
def test_the_median_over_agents(count):
    X, y = rows(count)
    assert loaded((X, y), loss="huber", intercept="free").units.level == np.sort(y)[count // 2]
