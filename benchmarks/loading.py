"""Times each reader against its library alone, and each gradient against NumPy and SciPy.

    python benchmarks/loading.py [--rows 1000000] [--solve]

The library's time is to get the file's numbers into NumPy arrays. Ours is all of `load`: reading,
checking, dealing to 25 agents, and standardizing. `--solve` then fits the CSV files through the
command line, at default settings.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import scipy.io.arff
from harness import per_round, seconds
from scipy import io, sparse, special
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from mpiqdcsg.problems.linear import Linear, load
from mpiqdcsg.transport import Comm, Partition

AGENTS, COLUMNS = 25, 50
PARTITION = Partition(Comm(), np.arange(AGENTS))
RANDOM = np.random.default_rng(0)


def ours(data: Any, **options: Any) -> Linear:
    return load(PARTITION, [str(agent) for agent in range(AGENTS)], data=data, **options)


def write_files(folder: Path, rows: int) -> None:
    """Correlated features on scales from 0.01 to 100, with a numeric and a two-class target."""
    X = RANDOM.normal(size=(rows, COLUMNS - 1)) + RANDOM.normal(size=(rows, 1))
    y = X @ RANDOM.normal(size=COLUMNS - 1) / 7 + RANDOM.normal(size=rows)
    X = np.round(X * np.logspace(-2, 2, COLUMNS - 1), 6)
    features = {f"x{j}": column.copy() for j, column in enumerate(X.T)}
    for name, target in {"regression": y, "classes": (y > 0).astype(int)}.items():
        duckdb.register("made", {**features, "y": target})
        duckdb.table("made").write_csv(str(folder / f"{name}.csv"))
    duckdb.table("made").write_parquet(str(folder / "classes.parquet"))
    np.savez(folder / "classes.npz", X=X, y=y > 0)
    io.savemat(folder / "classes.mat", {"X": X, "y": y > 0})
    small = pd.DataFrame(features).assign(y=y > 0)[: rows // 50]
    small.to_excel(folder / "classes.xlsx", index=False)
    head = [*(f"@attribute {name} numeric" for name in features), "@attribute y {True,False}"]
    lines = ["@relation r", *head, "@data", small.to_csv(header=False, index=False)]
    (folder / "classes.arff").write_text("\n".join(lines))
    few = sparse.random_array((rows // 10, 50_000), density=1e-3, format="csr", rng=RANDOM)
    dump_svmlight_file(few, y[: rows // 10] > 0, str(folder / "sparse.svm"), zero_based=False)


def time_readers(folder: Path) -> None:
    libraries = {
        ".csv": lambda path: duckdb.read_csv(path).fetchnumpy(),
        ".parquet": lambda path: duckdb.read_parquet(path).fetchnumpy(),
        ".npz": lambda path: dict(np.load(path)),
        ".mat": io.loadmat,
        ".xlsx": partial(pd.read_excel, engine="calamine"),
        ".arff": scipy.io.arff.loadarff,
        ".svm": load_svmlight_file,
    }
    print(f"{'file':<18}{'MB':>6}{'library, s':>12}{'load, s':>10}{'ratio':>7}")
    for path in sorted(folder.iterdir()):
        theirs = seconds(partial(libraries[path.suffix], str(path)))
        own, size = seconds(partial(ours, path)), path.stat().st_size / 1e6
        print(f"{path.name:<18}{size:>6.0f}{theirs:>12.2f}{own:>10.2f}{own / theirs:>7.2f}")


def time_wide_tables(folder: Path) -> None:
    """Ten times the columns should take ten times as long."""
    print(f"\n{'50 rows, columns':<18}{'MB':>6}{'load, s':>10}")
    for width in 2_000, 20_000:
        path = folder / "wide.txt"
        np.savetxt(path, RANDOM.normal(size=(50, width)), fmt="%.3f", delimiter=",")
        print(f"{width:<18}{path.stat().st_size / 1e6:>6.1f}{seconds(partial(ours, path)):>10.2f}")


def plain_gradients(parts: list[tuple[Any, Any]], X: Any) -> list[Any]:
    """Each agent's logistic gradient, as one would write it with NumPy or SciPy."""
    found = []
    for (A, y), x in zip(parts, X, strict=True):
        slopes = -y * special.expit(-y * (A @ x[:-1] + x[-1]))
        found.append(np.append(slopes @ A, slopes.sum()) + 0.01 * x)
    return found


def time_gradients(rows: int) -> None:
    print(f"\n{'logistic gradient':<28}{'NumPy, µs':>12}{'kernel, µs':>12}{'speed-up':>10}")
    shapes = [(270, 13, 1), (8000, 112, 0.19), (rows, 49, 1), (rows // 50, 50_000, 0.0015)]
    for count, width, density in shapes:
        if density == 1:
            A = RANDOM.normal(size=(count, width))
        else:
            A = sparse.random_array((count, width), density=density, format="csr", rng=RANDOM)
        y = RANDOM.choice([-1.0, 1.0], count)
        parts = [(A[part], y[part]) for part in np.array_split(np.arange(count), AGENTS)]
        problem, X = ours((A, y)), RANDOM.normal(size=(AGENTS, width + 1)) / 10
        theirs = 1e6 * per_round(lambda k: plain_gradients(parts, X))  # noqa: B023
        own = 1e6 * per_round(partial(problem.gradient, X))
        name = f"{count} × {width}, {'dense' if density == 1 else 'sparse'}"
        print(f"{name:<28}{theirs:>12.1f}{own:>12.1f}{theirs / own:>10.1f}")


def time_solving(folder: Path) -> None:
    print()
    for path in sorted(folder.glob("*.csv")):
        out, began = folder / path.stem, time.perf_counter()
        command = [sys.executable, "-m", "mpiqdcsg", "--data", str(path), "--out", str(out)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        summary = json.loads((out / "summary.json").read_text())
        print(
            f"{path.name} solved in {time.perf_counter() - began:.1f} s: "
            f"{summary['iterations']} rounds, stopped by {summary['stop_reason']}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--solve", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        write_files(Path(name), options.rows)
        time_readers(Path(name))
        time_wide_tables(Path(name))
        time_gradients(options.rows)
        if options.solve:
            time_solving(Path(name))


if __name__ == "__main__":
    main()
