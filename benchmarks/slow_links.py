"""Four hosts in a ring, each sending at most 10 Mbit/s, with default monitoring. It needs root.

    python benchmarks/slow_links.py [--python PYTHON] [pace] [race] [small]

pace   a round's time against its frames' bytes ÷ the bandwidth
race   the default method against NIDS in float32, with its best step, to an error of 10⁻⁶
small  bytes and time at d = 14, where headers outweigh the frame

PYTHON is an interpreter with another MPI beside it. All three parts take about three minutes.
"""

import argparse
import json
import math
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/support"))
import hosts
import launching

import mpiqdcsg

RATE = 10e6
RING = {"graph": "ring", "agents": 4}
NIDS = {"algorithm": "nids", "codec": "float32"}


class Bench:
    def __init__(self, cluster: hosts.Cluster, python: str) -> None:
        self.cluster, self.launcher = cluster, cluster.launcher(python)

    def run(self, **settings: object) -> dict:
        """The summary, with the whole command's seconds and its busiest interface's bytes."""
        out = Path(tempfile.mkdtemp(dir="."))
        options = [f"--{name}={value}" for name, value in (RING | settings | {"out": out}).items()]
        before, began = self.cluster.sent(), time.monotonic()
        launching.run([*self.launcher, "-m", "mpiqdcsg", *options], timeout=300)
        sent = np.subtract(self.cluster.sent(), before)
        measured = {"command_seconds": time.monotonic() - began, "sent": sent}
        return json.loads((out / "summary.json").read_text()) | measured


def pace(bench: Bench) -> None:
    """The first run is long enough for one of the monitor's readings of the whole vector."""
    print("frame    rounds  ms a round  frames ÷ bandwidth  ratio  interface ÷ frames")
    for dim, bits, rounds in ((50_000, 16, 230), (250_000, 32, 8)):
        problem = {"dim": dim, "bits": bits, "batch": "full"}
        mpiqdcsg.solve(**RING, **problem, iterations=17)  # compiles the kernels
        short, run = (bench.run(**problem, iterations=k) for k in (3, rounds))
        frames = 2 * dim * bits / 8
        took, least = run["wall_seconds"] / rounds, 8 * frames / RATE
        print(
            f"{dim * bits // 8000:4} KB  {rounds:6}  {1e3 * took:10.1f}"
            f"  {1e3 * least:18.1f}  {took / least:5.3f}"
            f"  {(run['sent'] - short['sent']).max() / (rounds - 3) / frames:18.3f}"
        )


def race(bench: Bench) -> None:
    problems = {
        # At the default λ, 8 times smaller, NIDS alone would take several minutes.
        "logistic, d = 10,001": {"data": write_documents(Path("documents.svm")), "l2": 0.002},
        "the paper's, d = 10,000": {"dim": 10_000, "samples": 5, "batch": "full"},
    }
    for title, problem in problems.items():
        problem |= {"tolerance": 1e-6}
        factor, step = best_step(problem)
        print(f"{title}; the best step of NIDS is {factor:.3g}/L")
        print("  method       rounds  MB a link  seconds  whole command")
        mpiqdcsg.solve(**RING, **problem, algorithm="primal-dual")  # compiles the kernels
        ours = bench.run(**problem, algorithm="primal-dual")
        theirs = bench.run(**problem, **NIDS, step=step)
        for run in (ours, theirs):
            print(
                f"  {run['settings']['algorithm']:11}  {run['iterations']:6}"
                f"  {run['bits_per_link'] / 8e6:9.3f}  {run['wall_seconds']:7.2f}"
                f"  {run['command_seconds']:13.2f}"
            )
        ratios = (theirs[clock] / ours[clock] for clock in ("wall_seconds", "command_seconds"))
        print("  times faster {:26.1f}  {:13.1f}".format(*ratios))


def write_documents(path: Path, rows: int = 4000, words: int = 10_000) -> str:
    """Like a bag of words: Zipf's law, 50 draws a row, rows of length 1, and noisy labels."""
    chance = np.random.default_rng(0)
    odds = 1 / np.arange(10, words + 10)
    drawn = chance.choice(words, (rows, 50), p=odds / odds.sum())
    drawn[0, 0] = words - 1
    X = sparse.coo_matrix(
        (np.ones(drawn.size), (np.arange(rows).repeat(50), drawn.ravel()))
    ).tocsr()
    X = sparse.diags(1 / np.sqrt(X.power(2).sum(axis=1).A1)) @ X
    margins = X @ chance.normal(size=words)
    labels = margins + 0.3 * chance.normal(size=rows) > np.median(margins)
    dump_svmlight_file(X, labels, str(path), zero_based=False)
    return str(path)


def best_step(problem: dict) -> tuple[float, float]:
    """The step with the fewest rounds, as a multiple of the default 1/L and as a number.

    Rounds do not depend on the hosts, so they are counted in this process, off the clock.
    """
    first = mpiqdcsg.solve(**RING, **problem, **NIDS).summary
    usual, tried = first["settings"]["step"], {1.0: first["iterations"]}

    def rounds(factor: float) -> float:
        try:
            settings = {"step": factor * usual, "iterations": min(tried.values())}
            return mpiqdcsg.solve(**RING, **problem, **NIDS, **settings).summary["iterations"]
        except mpiqdcsg.RunError:
            return math.inf

    best = 1.0
    for ratio in (2, 2**0.5, 2**0.25, 2**0.125, 2**0.0625):
        for factor in [best * ratio**n for n in ((3, 2, 1, -1, -2) if ratio == 2 else (1, -1))]:
            tried[factor] = rounds(factor)
        best = min(tried, key=tried.__getitem__)
    return best, best * usual


def small(bench: Bench) -> None:
    print("d = 14          frame bytes a round  interface bytes a round  µs a round")
    for name, method in (("primal-dual", {"algorithm": "primal-dual"}), ("nids float32", NIDS)):
        problem = {"dim": 14, "samples": 5, "batch": "full", **method}
        mpiqdcsg.solve(**RING, **problem, iterations=100)  # compiles the kernels
        idle, run = (bench.run(**problem, iterations=k) for k in (0, 5000))
        print(
            f"{name:14}  {2 * run['bits_per_link'] / 8 / 5000:19.1f}"
            f"  {(run['sent'] - idle['sent']).max() / 5000:23.0f}"
            f"  {1e6 * run['wall_seconds'] / 5000:10.0f}"
        )


def main() -> None:
    parts = {part.__name__: part for part in (pace, race, small)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("parts", nargs="*", default=list(parts))
    arguments = parser.parse_args()
    if reason := hosts.obstacle():
        sys.exit(reason)
    python = Path(arguments.python).absolute()
    with tempfile.TemporaryDirectory() as folder, hosts.cluster(4, RATE) as cluster:
        os.chdir(folder)
        for name in arguments.parts:
            parts[name](Bench(cluster, str(python)))
            print(flush=True)


if __name__ == "__main__":
    main()
