"""Ten times the agents, dimension, rows or rounds: the whole command's time and peak memory."""

import json
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from harness import HERE, duration, launching, seconds, table
from scipy.sparse import csr_array

from mpiqdcsg import build_network

INTERNET = HERE.parents[1] / "shared/topologies/as20graph.txt"

# A child starts with its parent's peak memory as its own, so the parent must be a small one.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure(ranks: int | None, options: str) -> tuple[float, float, float]:
    """Seconds in all, seconds of set-up, and the megabytes of the largest process."""
    out = Path(tempfile.mkdtemp(dir="."))
    began = time.perf_counter()
    command = [*launching.launcher(ranks), "-m", "mpiqdcsg", *options.split(), "--out", out]
    kilobytes = int(launching.python("-c", PEAK, *command, timeout=900).stdout.split()[-1])
    taken = time.perf_counter() - began
    setup = json.loads((out / "summary.json").read_text())["setup_seconds"]
    return taken, setup, kilobytes / 1024


def rows_file(rows: int) -> str:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 20))
    np.savez(f"{rows}.npz", X=X, y=X @ rng.normal(size=20) + rng.normal(size=rows) > 0)
    return f"{rows}.npz"


def networks() -> None:
    """The floor is one product with the mixing matrix: linear work, on the same memory."""
    sizes = 10**4, 10**5, 10**6
    build_network("grid", agents=30_000)  # loads the kernels

    def cell(graph: str, n: int) -> str:
        network = build_network(graph, agents=n)
        places = network.targets.astype(np.int32), network.sources.astype(np.int32)
        product = partial(csr_array((network.weights(0).link, places)).dot, np.ones(n))
        taken = seconds(partial(build_network, graph, agents=n), 2)
        return f"{duration(taken)} ({taken / seconds(product, 9):,.0f})"

    rows = (
        [graph, *(cell(graph, n) for n in sizes)] for graph in ("ring", "tree", "grid", "random")
    )
    header = ["graph", *(f"{n:,} agents" for n in sizes)]
    table("Building a network (÷ one product with its matrix)", header, rows)


def main() -> None:
    pairs = [
        (None, "--iterations 1000 --agents {}", 1000, 10_000),
        (None, "--iterations 100 --graph grid --agents {}", 10**5, 10**6),
        (
            None,
            "--iterations 1000 --algorithm primal-dual --samples 2 --batch full --agents {}",
            1000,
            10_000,
        ),
        (2, "--iterations 200 --dim {}", 10**6, 10**7),
        (None, "--iterations {}", 10**5, 10**6),
        (None, "--data {}", rows_file(100_000), rows_file(1_000_000)),
    ]
    if INTERNET.exists():
        pairs.append((None, "--iterations 1000 --graph {}", None, INTERNET))

    def rows() -> Iterator[list[object]]:
        for ranks, options, small, large in pairs:
            before = small and min(measure(ranks, options.format(small)) for _ in range(2))
            taken, setup, memory = measure(ranks, options.format(large))
            growth = f"{taken / before[0]:.1f}, {memory / before[2]:.1f}" if before else ""
            shown = options.format(Path(str(large)).name)
            yield [
                ranks or 1,
                f"`{shown}`",
                duration(taken),
                duration(setup),
                f"{memory:,.0f} MB",
                growth,
            ]

    header = [
        "ranks",
        "options",
        "time",
        "set-up",
        "memory a rank",
        "time, memory ÷ a tenth the size",
    ]
    table("Scale", header, rows())
