"""The objective: its gradients and constants against plain NumPy, its optimum against sklearn."""

import warnings

import numpy as np
import pandas as pd
import pytest
from fitting import everywhere, loaded, mean_gradient
from scipy import sparse, special
from sklearn import datasets, linear_model, svm
from sklearn.preprocessing import StandardScaler

from mpiqdcsg import InputError, solve
from mpiqdcsg.losses import LOSSES
from mpiqdcsg.problems.linear.gram import Gram


def sample(loss, rows=150, width=19, density=0.2, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(1, 2, (rows, width)) * (random.random((rows, width)) < density)
    z = X @ random.normal(size=width) / np.sqrt(width) + random.normal(size=rows)
    if loss == "poisson":
        return X, random.poisson(np.exp(z.clip(-2, 2))).astype(float)
    kind = LOSSES[loss].target
    return X, {"number": z + 3, "sign": np.sign(z), "class": np.digitize(z, [-0.5, 0.5])}[kind]


def ones(X):
    return np.column_stack([X, np.ones(len(X))])


def row_gradients(loss, A, y, x):
    z = A @ x.reshape(-1, A.shape[1]).T
    slopes = {
        "squared": lambda: z - y[:, None],
        "huber": lambda: np.clip(z - y[:, None], -1, 1),
        "poisson": lambda: np.exp(z) - y[:, None],
        "logistic": lambda: special.expit(z) - (y[:, None] > 0),
        "squared-hinge": lambda: -2 * y[:, None] * np.maximum(1 - y[:, None] * z, 0),
        "softmax": lambda: special.softmax(z, axis=1) - np.eye(3)[y],
    }[loss]()
    return np.einsum("rk,rj->rkj", slopes, A).reshape(len(A), -1)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("rows", "width"), [(31, 1), (150, 19), (1003, 8), (70, 301)])
@pytest.mark.parametrize("loss", LOSSES)
def test_each_agent_matches_a_plain_reading(loss, rows, width, form, standardize):
    X, y = sample(loss, rows, width, seed=3)
    problem = loaded(
        (form(X), y),
        4,
        loss=loss,
        huber_delta=1 if loss == "huber" else None,
        l2=0.3,
        split="sorted",
        standardize=standardize,
    )
    parts = np.array_split(np.argsort(y, kind="stable"), 4)
    A = ones(StandardScaler().fit_transform(X) if standardize else X)
    y = y - y.mean() if standardize and loss in ("squared", "huber") else y
    points = np.random.default_rng(1).normal(size=(4, problem.dim)) / 3
    G, values, columns = problem.gradient(points, 0), problem.value(points), problem.columns
    for i, (part, x) in enumerate(zip(parts, points, strict=True)):
        at = problem.to_user(x[None])[0] if loss == "poisson" and not standardize else x.copy()
        at[-1] += problem.units.level if loss == "poisson" and standardize else 0
        expected = 4 / rows * row_gradients(loss, A[part], y[part], at).sum(axis=0) + 0.3 * x
        np.testing.assert_allclose(G[i], expected, atol=1e-11)
        terms = LOSSES[loss].value(at.reshape(-1, width + 1) @ A[part].T, y[part] * 1.0)
        assert values[i] == pytest.approx(4 / rows * terms.sum() + 0.15 * x @ x)
        if loss == "poisson":  # its curvature has no bound
            continue
        bound = LOSSES[loss].curvature * 4 / rows * np.linalg.norm(A[part], 2) ** 2 + 0.3
        assert bound * (1 - 1e-12) <= problem.smoothness(X[0])[i] <= bound * 1.001
    rough = 1e-12 if standardize else 0.03  # where they only precondition
    np.testing.assert_allclose(columns.means, A[:, :-1].mean(axis=0), atol=rough)
    np.testing.assert_allclose(columns.variances, A[:, :-1].var(axis=0), rough, 1e-12)


def sklearn_optimum(loss, A, y, l2):
    alpha, exact = l2 * len(A), {"fit_intercept": False, "tol": 1e-12}
    model = {
        "squared": linear_model.Ridge(alpha, **exact),
        "logistic": linear_model.LogisticRegression(alpha=alpha, solver="newton-cholesky", **exact),
        "softmax": linear_model.LogisticRegression(alpha=alpha, solver="newton-cg", **exact),
        "squared-hinge": svm.LinearSVC(C=1 / alpha, dual=False, **exact),
    }[loss]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return model.fit(A, y).coef_.ravel()


@pytest.mark.parametrize("split", ["iid", "sorted", "dirichlet:0.1"])
@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax", "squared-hinge"])
def test_the_optimum_is_sklearns_however_the_rows_are_split(loss, split):
    X, y = sample(loss)
    problem = loaded((X, y), 7, loss=loss, split=split)
    expected = sklearn_optimum(loss, ones(X), y, 1 / len(X))
    np.testing.assert_allclose(problem.optimum(), expected, atol=1e-7)
    assert np.abs(mean_gradient(problem, problem.optimum())).max() < 1e-13


@pytest.mark.parametrize(
    ("name", "target", "loss"),
    [
        ("heart_scale", None, "logistic"),
        ("mushrooms.txt", None, "logistic"),
        ("winequality-red.csv", None, "squared"),
        ("ionosphere.data", None, "logistic"),
        ("penguins.csv", "species", "softmax"),
    ],
)
def test_real_files_give_sklearns_optimum(shared, name, target, loss):
    path = shared / "data" / name
    if path.suffix in ("", ".txt"):
        X, y = datasets.load_svmlight_file(str(path))
        X = X.toarray()
    else:
        header = None if name == "ionosphere.data" else 0
        frame = pd.read_csv(path, sep=";" if "wine" in name else ",", header=header).dropna()
        y = frame.pop(target or frame.columns[-1]).to_numpy()
        X = np.column_stack([pd.get_dummies(frame[[column]], dtype=float) for column in frame])
        X, y = StandardScaler().fit_transform(X), y - y.mean() if loss == "squared" else y
    problem = loaded(path, 25, target=target)
    assert problem.describe()["loss"] == loss
    expected = sklearn_optimum(loss, ones(X), y, 1 / len(X))
    np.testing.assert_allclose(problem.optimum(), expected, atol=1e-7)


@pytest.mark.parametrize("l2", [None, 0.2])
def test_l1_gives_the_lasso_and_the_elastic_net_with_exact_zeros(l2):
    X, y = sample("squared")
    problem = loaded((X, y), l1=0.1, l2=l2, standardize=True)
    alpha = 0.1 + (l2 or 0)
    net = linear_model.ElasticNet(alpha, l1_ratio=0.1 / alpha, tol=1e-14)
    expected = net.fit(StandardScaler().fit_transform(X), y).coef_
    assert problem.describe()["l2"] == (l2 or 0) and list(problem.penalty.l1) == [0.1] * 19 + [0]
    np.testing.assert_allclose(problem.optimum()[:-1], expected, atol=1e-10)
    assert np.array_equal(problem.optimum()[:-1] == 0, expected == 0) and (expected == 0).any()


@pytest.mark.parametrize("loss", LOSSES)
def test_the_l1_optimum_has_a_zero_subgradient(loss):
    problem = loaded(sample(loss), loss=loss, l1=0.02, l2=1e-3)
    x, l1 = problem.optimum(), problem.penalty.l1
    g = mean_gradient(problem, x)
    assert np.where(x == 0, np.abs(g) - l1, np.abs(g + l1 * np.sign(x))).max() < 1e-11


@pytest.mark.parametrize("standardize", [False, True])
def test_no_penalty_gives_least_squares_and_a_proven_mu(standardize):
    X, y = sample("squared", rows=600, width=6, density=1)
    X *= np.logspace(-2, 2, 6)
    problem = loaded((X, y), l2=0, standardize=standardize)
    assert isinstance(problem.exact, Gram)
    np.testing.assert_allclose(problem.to_user(problem.optimum()), np.linalg.lstsq(ones(X), y)[0])
    A = ones(StandardScaler().fit_transform(X) if standardize else X)
    least = np.linalg.eigvalsh(A.T @ A / len(A))[0]
    assert 0.5 * least < problem.mu <= least


def test_no_optimum_is_claimed_where_there_is_none_or_many():
    X, y = sample("squared", rows=600, width=4, density=1)
    twins = loaded((X[:, [0, 1, 1]], y), l2=0)
    assert twins.optimum() is None and twins.mu == 0
    assert loaded((X, X[:, 0] > 0), l2=0).optimum() is None


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_mean_far_above_the_spread_costs_no_digits(form):
    X, y = sample("logistic")
    X[:, 0], X[:, 1] = np.arange(len(X)), 0.1
    near = loaded((form(X), y), standardize=True)
    X[:, 0] += 1e13
    far = loaded((form(X), y), standardize=True)
    np.testing.assert_allclose(far.optimum(), near.optimum(), atol=1e-10)
    assert np.abs(mean_gradient(far, near.optimum())).max() < 1e-10
    assert far.to_user(np.ones(far.dim))[1] == 0


def test_sparse_rows_stay_sparse_and_the_callers_arrays_are_left_alone():
    X = sparse.random_array((200, 50_000), density=1e-4, format="csr", random_state=0)
    y, before = np.arange(200.0), X.data.copy()
    problem = loaded((X, y), standardize=True)
    assert problem.rows.features.values.size == X.nnz
    assert np.array_equal(X.data, before) and np.array_equal(y, np.arange(200))
    whole = np.arange(12.0).reshape(6, 2)
    loaded((whole, y[:6]), 1, standardize=True)
    assert np.array_equal(whole.ravel(), np.arange(12))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_samples_are_unbiased_with_the_variance_that_theory_gives(loss, form):
    X, y = sample(loss, rows=40, width=5, density=0.3)
    X[::10] *= 12
    x, variances = np.full(6, 0.01), {}
    terms, norms = row_gradients(loss, ones(X), y, x), np.linalg.norm(ones(X), axis=1)
    bounds = norms if loss == "logistic" else norms * (norms + np.abs(y))
    for importance, odds in {False: np.ones(40), True: bounds}.items():
        problem = loaded((form(X), y), 1, l2=0, batch=3, importance=importance)
        draws = np.array([problem.gradient(x[None], k)[0].copy() for k in range(40_000)])
        error = np.abs(draws.mean(axis=0) - terms.mean(axis=0))
        assert problem.sampled and (error < 4.5 * draws.std(axis=0) / 200).all()
        second = ((terms**2).sum(axis=1) * odds.sum() / odds).sum() / 40**2
        variances[importance] = (second - (terms.mean(axis=0) ** 2).sum()) / 3
        assert draws.var(axis=0).sum() == pytest.approx(variances[importance], rel=0.06)
    assert loss == "squared" or variances[True] < 0.5 * variances[False]


def test_samples_depend_on_the_seed_and_the_round_alone():
    data = sample("logistic")
    one, same, other = (loaded(data, batch=2, split="sorted", seed=seed) for seed in (1, 1, 2))
    X = everywhere(one, np.ones(one.dim))
    first = one.gradient(X, 5).copy()
    assert not np.array_equal(first, one.gradient(X, 6))
    assert np.array_equal(first, same.gradient(X, 5))
    assert not np.array_equal(first, other.gradient(X, 5))
    assert not loaded(data, batch=50).sampled


def test_fingerprints_change_with_the_data():
    X, y = sample("logistic")
    first = loaded((X, y)).fingerprints()
    assert first == loaded((X.copy(), y)).fingerprints()
    scaled = [loaded((A, y), standardize=True).fingerprints() for A in (X, 2 * X)]
    assert scaled[0] != scaled[1]
    X[0, 0] += 1
    assert sum(a != b for a, b in zip(first, loaded((X, y)).fingerprints(), strict=True)) == 1


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"loss": "logistc"}, "Did you mean 'logistic'"),
        ({"loss": "logistic"}, "needs two"),
        ({"split": "sortd"}, "Did you mean 'sorted'"),
        ({"split": "dirichlet:0"}, "positive number"),
        ({"l2": -1}, "--l2"),
        ({"importance": True}, "--batch"),
        ({"holdout": 1}, "--holdout"),
        ({"holdout": 1e-4}, "holds out none"),
        ({"holdout": 0.1, "test": "other.csv"}, "one of them"),
        ({"agents": 151}, "fewer than the 151 agents"),
        ({"ignore": ["0"]}, "no named columns"),
    ],
)
def test_bad_options_are_refused(options, phrase):
    with pytest.raises(InputError, match=phrase):
        solve(data=sample("squared"), **options)
