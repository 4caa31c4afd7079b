"""Weights, counts, intervals and scores, against statsmodels and scikit-learn on pooled rows."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from folders import TIMELESS, summary
from launching import ROOT, cli, python
from scipy import optimize, sparse
from sklearn import linear_model, metrics

from mpiqdcsg import InputError, Result, RunError, audit, solve
from mpiqdcsg.algorithms.quasi_newton.sweep import QuasiNewton

FAMILIES = {"logistic": sm.families.Binomial(), "poisson": sm.families.Poisson()}
FEATURES = ["age", "dose", "ward"]


def study(loss, rows=800, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": random.normal(60, 10, rows),
            "dose": random.gamma(2, 1e-3, rows),
            "ward": random.choice(["a", "b", "c"], rows),
        }
    )
    score = 0.04 * (frame.age - 60) + 100 * frame.dose + 0.3 * (frame.ward == "c")
    exposure = random.normal(0, 0.4, rows)
    frame["outcome"] = {
        "logistic": lambda: 1 * (score + random.logistic(size=rows) > 0),
        "poisson": lambda: random.poisson(np.exp(score + exposure + 1)),
        "squared": lambda: 1e3 + score + random.normal(size=rows),
    }[loss]()
    return frame.assign(times=random.integers(0, 4, rows), exposure=exposure)


def design(frame):
    return pd.get_dummies(frame[FEATURES], drop_first=True, dtype=float).assign(intercept=1.0)


def shards(frame, sites=8):
    for site, part in enumerate(np.array_split(np.argsort(frame.age.to_numpy()), sites)):
        frame.iloc[part].to_csv(f"site-{site}.csv", index=False)
    return "site-{agent}.csv"


@pytest.mark.parametrize("extras", [(), ("times",), ("exposure",), ("times", "exposure")])
@pytest.mark.parametrize("loss", ["logistic", "poisson", "squared"])
def test_the_table_is_statsmodels(loss, extras):
    frame = study(loss)
    options = {{"times": "sample_weight", "exposure": "offset"}[name]: name for name in extras}
    data = shards(frame[[*FEATURES, "outcome", *extras]])
    result = solve(data=data, loss=loss, inference=True, **options)

    pooled = frame.loc[frame.index.repeat(frame.times)] if "times" in extras else frame
    X, y, offset = design(pooled), pooled.outcome, pooled.exposure * ("exposure" in extras)
    if loss == "squared":
        fit = sm.OLS(y - offset, X).fit()
    else:
        fit = sm.GLM(y, X, FAMILIES[loss], offset=offset).fit(tol=1e-13)
    expected = np.column_stack([fit.params, fit.bse, fit.tvalues, fit.pvalues, fit.conf_int()])
    table = pd.read_csv(result.folder / "model.csv", index_col="feature")
    assert list(table) == ["coefficient", "std_error", "z", "p_value", "ci_low", "ci_high"]
    np.testing.assert_allclose(table, expected, rtol=5e-4, atol=1e-12)
    found = [result.summary[name] for name in ("log_likelihood", "deviance", "aic")]
    deviance = fit.ssr if loss == "squared" else fit.deviance
    np.testing.assert_allclose(found, [fit.llf, deviance, fit.aic], rtol=1e-8)
    if loss != "logistic":
        predicted = fit.fittedvalues + offset * (loss == "squared")
        np.testing.assert_allclose(Result(result.folder).predict(pooled), predicted, rtol=1e-5)


@pytest.mark.parametrize("width", [2, 6, 40])
@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_inference_costs_less_than_a_float32_hessian(loss, width):
    random = np.random.default_rng(width)
    X = random.normal(size=(2000, width)) + random.normal(size=(2000, 1))
    data = X, X[:, 0] + random.logistic(size=2000) > 0
    plain, inferred = (
        solve(data=data, loss=loss, l2=0, agents=8, inference=wanted) for wanted in (False, True)
    )
    extra = inferred.summary["bits_per_link"] - plain.summary["bits_per_link"]
    assert 0 < extra < 32 * (width + 1) * (width + 2) / 2


def polynomial(degree, loss):
    random = np.random.default_rng(degree)
    t = random.random(3000)
    y = np.sin(3 * t) + random.logistic(size=3000)
    return t[:, None] ** np.arange(1, degree + 1), y if loss == "squared" else 1 * (y > 1)


def std_errors(X, y, loss):
    family = FAMILIES.get(loss, sm.families.Gaussian())
    return sm.GLM(y, np.c_[X, np.ones(len(X))], family).fit(tol=1e-13).bse


@pytest.mark.parametrize(("degree", "loss"), [(6, "squared"), (5, "logistic")])
def test_nearly_collinear_columns_cost_less_than_a_float32_hessian_too(degree, loss):
    data = polynomial(degree, loss)
    plain, inferred = (
        solve(data=data, loss=loss, l2=0, graph="ring", agents=25, inference=wanted)
        for wanted in (False, True)
    )
    extra = inferred.summary["bits_per_link"] - plain.summary["bits_per_link"]
    assert extra < 32 * (degree + 1) * (degree + 2) / 2
    expected = std_errors(*data, loss)
    np.testing.assert_allclose(inferred.model.inference["std_error"], expected, rtol=2e-5)


@pytest.mark.slow
def test_refined_curvature_is_the_same_on_any_layout():
    pd.DataFrame(np.column_stack(polynomial(5, "logistic"))).add_prefix("c").to_csv(
        "t.csv", index=False
    )
    for out, ranks in {"one": None, "three": 3}.items():
        cli("--data", "t.csv", "--agents", 8, "--inference", "--capture", "--out", out, ranks=ranks)
    assert Path("one/model.csv").read_bytes() == Path("three/model.csv").read_bytes()
    assert audit("three").frames > 0


def test_curvature_that_is_far_out_of_date_does_not_spoil_the_errors(monkeypatch):
    held, stretch = QuasiNewton.curvature, np.logspace(-4, 2, 6)[:, None]
    monkeypatch.setattr(
        QuasiNewton, "curvature", lambda self: {a: stretch * B for a, B in held(self).items()}
    )
    data = polynomial(5, "logistic")
    found = solve(data=data, inference=True, agents=8).model.inference["std_error"]
    np.testing.assert_allclose(found, std_errors(*data, "logistic"), rtol=2e-5)


def test_collinear_columns_get_no_interval_and_the_others_a_valid_one():
    frame = study("logistic")
    data = frame[[*FEATURES, "outcome"]].assign(twice=2 * frame.dose, constant=7.0)
    result = solve(data=data, target="outcome", inference=True, agents=4)
    errors = pd.read_csv(result.folder / "model.csv", index_col="feature").std_error
    fit = sm.Logit(frame.outcome, design(frame)).fit(disp=False)
    assert errors[["dose", "twice", "constant"]].isna().all()
    np.testing.assert_allclose(errors[["age", "ward=b"]], fit.bse[["age", "ward_b"]], rtol=1e-4)
    assert result.summary["aic"] == pytest.approx(fit.aic)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"inference": True, "l2": 0.1}, "penalty or a bound biases"),
        ({"inference": True, "loss": "squared-hinge"}, "is for the losses"),
        ({"inference": True, "class_weight": "balanced"}, "would not hold"),
        ({"inference": True, "iterations": 5}, "needs the optimum"),
        ({"sample_weight": "exposure"}, "column 'exposure': a weight is negative"),
        ({"sample_weight": "ward"}, "needs numbers"),
        ({"sample_weight": "outcome"}, "cannot have another role"),
        ({"sample_weight": np.ones(3)}, "one number for each row"),
        ({"offset": "missing"}, "unknown column"),
        ({"loss": "poisson", "target": "exposure"}, "needs counts"),
        ({"class_weight": "balanced", "target": "age"}, "is for classes"),
        ({"l2": [1, 2]}, "need --folds"),
        ({"bounds": (1, 0)}, "lower one first"),
        ({"weight_decay": 1}, "Did you mean 'l2'"),
        ({"sample_weights": "times"}, "Did you mean 'sample_weight'"),
        ({"alpha": 1}, "Did you mean 'l2'"),
    ],
)
def test_refusals(options, reason):
    with pytest.raises(InputError, match=reason):
        solve(**{"data": study("logistic"), "target": "outcome", "agents": 3} | options)


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_a_category_with_no_events_has_no_optimum(loss):
    frame = study(loss)[[*FEATURES, "outcome"]]
    frame.outcome *= frame.ward != "b"
    with pytest.raises(RunError, match=r"separate some .* no optimum exists"):
        solve(data=frame, loss=loss, inference=True)


@pytest.mark.parametrize("algorithm", ["quasi-newton", "primal-dual"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_weights_and_counts_under_a_penalty_are_scikit_learns(form, algorithm):
    random = np.random.default_rng(1)
    X = random.normal(size=(400, 6)) * (random.random((400, 6)) < 0.25)
    weights, counts = random.gamma(1, 5, 400), random.poisson(np.exp(4 + X[:, 0]))
    exact = {"solver": "newton-cholesky", "tol": 1e-12}
    classes = linear_model.LogisticRegression(**exact)
    for model, y, options in [
        (linear_model.Ridge(), counts, {"loss": "squared"}),
        (linear_model.PoissonRegressor(alpha=0.1, **exact), counts, {"loss": "poisson", "l2": 0.1}),
        (classes, counts > 70, {"class_weight": "balanced"}),
        (
            classes,
            (counts > 70) + 1 * (counts > 50),
            {"class_weight": "balanced", "loss": "softmax"},
        ),
    ]:
        factors = 1.0
        if "class_weight" in options:  # older scikit-learn balances by rows, ignoring weights
            totals = np.bincount(y, weights)
            factors = (totals.mean() / totals)[y.astype(int)]
        model.fit(X, y, weights * factors)
        options |= {"sample_weight": weights, "agents": 5, "algorithm": algorithm}
        expected = np.column_stack([np.atleast_2d(model.coef_), model.intercept_]).ravel()
        np.testing.assert_allclose(solve(data=(form(X), y), **options).mean, expected, atol=1e-5)


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_a_weight_is_a_frequency_also_for_standardizing(loss):
    frame = study("squared")[[*FEATURES, "outcome", "times"]]
    repeated = frame.loc[frame.index.repeat(frame.times)].drop(columns="times")
    weighted = solve(data=frame, sample_weight="times", loss=loss, l2=0.5, agents=4)
    plain = solve(data=repeated, loss=loss, l2=0.5, agents=4)
    np.testing.assert_allclose(weighted.mean, plain.mean, rtol=1e-5 if loss == "squared" else 1e-2)


@pytest.mark.parametrize("algorithm", ["quasi-newton", "primal-dual"])
@pytest.mark.parametrize("bounds", [(0, np.inf), (-100, 200), (5, 50)])
def test_bounds_are_scipys(bounds, algorithm):
    from sklearn.datasets import load_diabetes

    X, y = load_diabetes(return_X_y=True)
    ends = [[bound] * 10 + [free] for bound, free in zip(bounds, (-np.inf, np.inf), strict=True)]
    expected = optimize.lsq_linear(np.c_[X, np.ones(len(X))], y, ends, "bvls", tol=1e-14).x
    result = solve(
        data=(X, y), l2=0, bounds=bounds, standardize=True, algorithm=algorithm, agents=5
    )
    assert np.linalg.norm(result.solution - expected, axis=1).max() < 1e-6 * np.linalg.norm(
        expected
    )
    assert bounds[0] <= result.solution[:, :-1].min() <= result.solution[:, :-1].max() <= bounds[1]


def test_scores_and_predictions_across_shards():
    frame, test = (study("logistic", seed=seed)[[*FEATURES, "outcome"]] for seed in (0, 1))
    frame["outcome"], test["outcome"] = (
        one.outcome.map({0: "=no", 1: "yes"}) for one in (frame, test)
    )
    test.to_csv("test.csv", index=False)
    result = solve(data=shards(frame), test="test.csv", out="run")
    for name, rows in {"train": frame, "test": test}.items():
        chances, found = result.predict_proba(rows), result.summary
        assert found[f"{name}_log_loss"] == pytest.approx(metrics.log_loss(rows.outcome, chances))
        missed = abs(found[f"{name}_auc"] - metrics.roc_auc_score(rows.outcome, chances[:, 1]))
        assert missed <= min(found[f"{name}_auc_error"], 5e-4) and found[f"{name}_auc_error"] < 5e-3

    test.loc[3, "age"] = None
    test.drop(columns="outcome").to_csv("new.csv", index=False)
    printed = pd.read_csv(io.StringIO(cli("predict", "run", "new.csv").stdout))
    assert list(printed) == ["prediction", "probability_=no", "probability_yes"]
    assert set(printed.prediction.dropna()) == {"'=no", "yes"} and printed.iloc[3].isna().all()
    np.testing.assert_allclose(printed.iloc[:, 1:], result.predict_proba("new.csv"))
    assert "exists" in cli("predict", "run", "new.csv", "--out", "test.csv", status=2).stderr


def test_a_new_category_is_named():
    rows = pd.DataFrame({"town": ["Oslo", "Rome"] * 20, "y": [1.0, 3.0, 1.5, 3.5] * 10})
    result = solve(data=rows, agents=2, out="run")
    Path("new.csv").write_text("town,id\nOslo,1\nrome,2\n")
    with pytest.warns(UserWarning, match="'town=rome'"):
        assert result.predict("new.csv")[1] == pytest.approx(2.25)
    assert cli("predict", "run", "new.csv").stderr.startswith("note: Categories that no training")


def test_r2_across_shards():
    frame = study("squared")[[*FEATURES, "outcome"]]
    result = solve(data=shards(frame))
    expected = metrics.r2_score(frame.outcome, result.predict(frame))
    assert result.summary["train_r2"] == pytest.approx(expected)


@pytest.mark.full
def test_the_example_prints_statsmodels_odds_ratios_on_eight_ranks():
    lines = python(ROOT / "examples/odds_ratios.py", ranks=8).stdout.splitlines()
    pooled = pd.concat(map(pd.read_csv, Path().glob("site-*.csv")))
    fit = sm.Logit(pooled.pop("malignant"), pooled.assign(one=1)).fit(disp=False)
    printed = np.array([line.split()[2:5] for line in lines[1:5]], float)
    np.testing.assert_allclose(printed, np.exp(np.c_[fit.params, fit.conf_int()])[:4], rtol=2e-4)


@pytest.mark.slow
def test_any_layout_gives_the_same_table_and_the_same_frames():
    options = ["--data", shards(study("poisson")), "--target", "outcome", "--loss", "poisson"]
    options += ["--sample-weight", "times", "--offset", "exposure", "--capture"]
    for name, more in {"table": ["--inference"], "path": ["--folds", 3, "--l2", 0.1, 1]}.items():
        folders = [Path(f"{name}-{ranks}") for ranks in (None, 3)]
        for folder, ranks in zip(folders, (None, 3), strict=True):
            cli(*options, *more, "--out", folder, ranks=ranks)
        one, other = ([summary(f)[key] for key in (*TIMELESS, "train_deviance")] for f in folders)
        assert one == other and len({(f / "model.csv").read_bytes() for f in folders}) == 1
        assert audit(folders[1]).frames > 0
    cli("report", "table-3", "path-3", "--out", "report")
    assert {"coefficients", "penalty"} <= {p.stem.split("-")[0] for p in Path("report").iterdir()}


@pytest.mark.parametrize("intercept", ["free", "penalized"])
def test_rows_of_weight_zero_leave_no_trace(intercept):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"town": [*"abc"] * 40, "x": random.normal(size=120)})
    rows = rows.assign(w=(rows.town != "a") * 2, y=random.integers(0, 2, 120))
    rows.loc[rows.w == 0, "x"] = 1e9
    found = solve(data=rows, sample_weight="w", inference=True, intercept=intercept, agents=3)
    kept = rows[rows.w > 0]
    X = np.column_stack([kept.town == "c", kept.x, np.ones(80)])
    central = sm.GLM(kept.y, X, sm.families.Binomial(), freq_weights=kept.w).fit()
    np.testing.assert_allclose(found.model.inference["std_error"], central.bse, rtol=1e-4)
