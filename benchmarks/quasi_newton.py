"""Bits on the busiest link to a certified 10⁻⁶: quasi-newton against L-BFGS and Newton's method.

    python benchmarks/quasi_newton.py SOURCES [bits|conditioning|time|estimators]

SOURCES is a folder with `data/` and `topologies/`; docs/quasi-newton.md lists the files. `bits`
also draws bill.png.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
from harness import seconds as best_seconds
from scipy import sparse
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, Ridge
from summed import Cost, lbfgs, newton

import mpiqdcsg
from mpiqdcsg.engine.assembly import assemble
from mpiqdcsg.engine.execution import single_threaded
from mpiqdcsg.reporting.style import LOOKS, legend_below, panels, styled
from mpiqdcsg.settings import checked, validate
from mpiqdcsg.transport import Comm


def cases(sources: Path) -> Iterator[tuple[str, Any]]:
    folder = sources / "data"
    for name in (
        "heart_scale",
        "winequality-red.csv",
        "ionosphere.data",
        "phishing",
        "mushrooms.txt",
    ):
        yield Path(name).stem, folder / name
    frame = pd.read_csv(folder / "covtype.csv").drop(columns="Id")
    frame = frame.loc[:, frame.nunique() > 1]
    yield "covtype", (frame.iloc[:, :-1], frame.iloc[:, -1] == 2)
    yield "a9a", folder / "a9a"
    words = scipy.io.loadmat(folder / "BASEHOCK.mat", spmatrix=False)
    yield "BASEHOCK", (sparse.csr_array(words["X"].astype(float)), words["Y"].ravel())


def solved(**settings: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        result = mpiqdcsg.solve(algorithm="quasi-newton", out=f"{folder}/run", **settings)
        return result.summary, result.mean


def bits(sources: Path) -> None:
    graphs = {"AttMpls": sources / "topologies/AttMpls.graphml", "ring": "ring"}
    print(f"{'':26} sweeps messages     kbit    rival   times fewer: bits, with headers")
    ratios, bills = [], {}
    for name, data in cases(sources):
        settings = {"data": data, "split": "sorted", "intercept": "penalized", "agents": 25}
        problem = assemble(Comm.alone(), validate(checked(settings))).problem
        rivals = [cost for cost in (lbfgs(problem), newton(problem)) if cost]
        least, least_with_headers = min(r.bits for r in rivals), min(r.with_headers for r in rivals)
        for graph, network in graphs.items():
            summary, _ = solved(**settings, graph=network)
            assert summary["certified"] and summary["error"] <= 1e-6
            ours, sweeps = (
                Cost(summary["bits_per_link"], summary["messages_per_link"]),
                summary["iterations"],
            )
            ratios.append([least / ours.bits, least_with_headers / ours.with_headers])
            bills.setdefault(name, [ours, *rivals])
            cells = "".join(f"{ratio:7.2f}" for ratio in ratios[-1])
            counts = f"{sweeps:7}{ours.messages:9}{ours.bits / 1e3:9.1f}{least / 1e3:9.1f}"
            print(f"{name:17}{graph:9}{counts}   {cells}")
    for what, of in ("geometric mean", geometric_mean), ("least", min):
        print(f"{what:63}" + "".join(f"{of(column):7.2f}" for column in zip(*ratios, strict=True)))
    draw(bills, Path("bill.png"))


def draw(bills: dict[str, list[Cost]], path: Path) -> None:
    """On the first graph."""
    with styled():
        figure, (axes,) = panels(height=3.0)
        for n, label in enumerate(["quasi-newton", "float32 L-BFGS", "float32 Newton"]):
            bits = [costs[n].bits if n < len(costs) else np.nan for costs in bills.values()]
            axes.plot(bits, list(bills), label=label, **LOOKS[n] | {"linestyle": ""})
        axes.set(xscale="log", xlabel="bits on the busiest link to a certified 10⁻⁶, all counted")
        axes.invert_yaxis()
        legend_below(figure, axes)
        figure.savefig(path)


def conditioning(sources: Path) -> None:
    random = np.random.default_rng(0)
    t = random.uniform(0, 1, 2000)
    polynomial = np.vander(t, 7)[:, :-1], np.sin(6 * t) + 0.1 * random.normal(size=len(t))
    hard = {
        "a polynomial of degree 6, λ = 0": {"data": polynomial, "l2": 0},
        "raw breast cancer, λ = 1e-8": {
            "data": datasets.load_breast_cancer(return_X_y=True),
            "l2": 1e-8,
        },
    }
    for dim in 10, 100:
        for condition in 1e4, 1e7, 1e10:
            basis = np.linalg.qr(random.normal(size=(dim, dim)))[0]
            Z = random.normal(size=(5000, dim))
            X, score = Z * np.geomspace(1, condition**-0.5, dim) @ basis, Z.sum(axis=1) / dim**0.5
            noise = random.logistic(size=len(X))
            for loss, y in ("squared", score + noise), ("logistic", score + noise > 0):
                hard[f"{loss}, d = {dim}, κ = {condition:.0e}"] = {"data": (X, y), "l2": 0}
    for name, settings in hard.items():
        summary, _ = solved(
            **settings, split="sorted", graph=sources / "topologies/AttMpls.graphml"
        )
        proof = "certified" if summary["certified"] else "estimated"
        print(f"{name:36}{summary['iterations']:6} sweeps, {proof} {summary['error']:.1e}")


def seconds(sources: Path) -> None:
    """From arrays in memory, to the same distance from the optimum; the best of three."""
    frame = dict(cases(sources))["covtype"]
    X, y = datasets.load_svmlight_file(sources / "data/a9a")
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    scaled = ((frame[0] - frame[0].mean()) / frame[0].std(ddof=0)).to_numpy()
    for name, data in {"a9a": (X, y), "covtype": (scaled, frame[1].to_numpy())}.items():
        optimum = fitted(data, "newton-cholesky", 1e-14)
        runs = {
            "solve": lambda data=data: solved(data=data)[1],
            "--monitor off": lambda data=data: solved(data=data, monitor="off")[1],
            "Classifier": lambda data=data: coefficients(mpiqdcsg.Classifier().fit(*data)),
        }
        for solver in "lbfgs", "newton-cholesky":
            for tolerance in 10.0 ** -np.arange(4, 15):
                if distance(fitted(data, solver, tolerance), optimum) <= 1e-6:
                    break
            runs[solver] = lambda d=data, s=solver, t=tolerance: fitted(d, s, t)
        for label, run in runs.items():
            times = []
            for _ in range(3):
                began, found = time.perf_counter(), run()
                times.append(time.perf_counter() - began)
            print(f"{name:9}{label:17}{min(times):7.3f} s, error {distance(found, optimum):.1e}")


def estimators(sources: Path) -> None:
    """On 1,000 rows, against scikit-learn's defaults; the best of 30."""
    random = np.random.default_rng(0)
    for width in 10, 50:
        X = random.normal(size=(1000, width))
        y = X.sum(axis=1) / width**0.5 + random.logistic(size=1000)
        for ours, theirs, targets in [
            (mpiqdcsg.Classifier(), LogisticRegression(), y > 0),
            (mpiqdcsg.Regressor(), Ridge(), y),
        ]:
            mine, peer = (best_seconds(partial(m.fit, X, targets), 30) for m in (ours, theirs))
            print(f"{ours!s:14}d = {width:<4}{1e3 * mine:6.1f} ms, {mine / peer:5.1f} × {theirs}")


def fitted(data: Any, solver: str, tolerance: float) -> Any:
    with warnings.catch_warnings(action="ignore"):
        model = LogisticRegression(solver=solver, tol=tolerance, max_iter=100_000).fit(*data)
    return coefficients(model)


def coefficients(model: Any) -> Any:
    return np.append(model.coef_, model.intercept_)


def distance(x: Any, optimum: Any) -> float:
    return float(np.linalg.norm(x - optimum) / np.linalg.norm(optimum))


if __name__ == "__main__":
    measures = {
        "bits": bits,
        "conditioning": conditioning,
        "time": seconds,
        "estimators": estimators,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sources", type=Path)
    parser.add_argument("measure", nargs="?", choices=measures, default="bits")
    arguments = parser.parse_args()
    with single_threaded():
        measures[arguments.measure](arguments.sources)
