"""How well `plan` predicts the time of a round, from measured latency and bandwidth.

    python benchmarks/plan_accuracy.py

Each setting is timed with a ping-pong and then runs real jobs; `plan` sees only the ping-pong's two
numbers. Throttled hosts are network namespaces, which need root. Run it on an idle machine.
"""

import json
import math
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/support"))

import hosts
import launching

import mpiqdcsg
from mpiqdcsg.errors import amount

SECONDS, RUNS = 0.3, 3
"""The length of each real run, and how many to take the best of."""
LIMIT = 0.3

DIGITS = {"data": "sklearn:digits", "loss": "softmax", "algorithm": "primal-dual"}
PAIR = [
    {"dim": 10},
    {"dim": 10_000, "bits": 4},
    {"dim": 1_000_000, "bits": 2, "batch": "full"},
    {"agents": 40, "dim": 100},
    DIGITS,
]
SETTINGS = [
    ("shared memory", 2, None, PAIR),
    ("100 Mbit/s", 2, 100e6, PAIR),
    ("10 Mbit/s", 2, 10e6, [{"dim": 1000}, {"dim": 2000, "algorithm": "tracking"}, DIGITS]),
    (
        "1 Mbit/s",
        4,
        1e6,
        [
            {"graph": "ring", "dim": 10},
            {"graph": "star", "dim": 1000, "bits": 4},
            {"graph": "complete", "dim": 1000, "bits": 4},
            {"graph": "ring", "dim": 1000, "bits": 4, "average_every": 10},
        ],
    ),
]


def ping_pong(comm: Any, size: int) -> float:
    """The median seconds that this many bytes take between ranks 0 and 1, one way."""
    message, times, end = np.ones(size, np.uint8), [], time.perf_counter() + 0.2
    while comm.rank < 2 and message[0]:
        began = time.perf_counter()
        if comm.rank == 0:
            message[0] = began < end or len(times) < 2
            comm.Send(message, 1)
            comm.Recv(message, 1)
        else:
            comm.Recv(message, 0)
            comm.Send(message, 0)
        times.append(time.perf_counter() - began)
    return float(np.median(times or 0)) / 2


def measure_link(comm: Any) -> dict[str, float]:
    def one_way(size: int) -> float:
        seconds = ping_pong(comm.mpi, size)
        return comm.run_on_root(lambda: seconds)

    latency, size = one_way(1), 2**14
    while (long := one_way(size)) < 0.2 and size < 2**20:
        size *= 4
    return {"bandwidth": 8 * size / (long - latency), "latency": latency}


def compare(comm: Any, link: dict[str, float], case: dict[str, Any]) -> dict[str, Any]:
    def predict(rounds: int) -> float:
        found = mpiqdcsg.plan(**case, **link, ranks=comm.size, iterations=rounds, pilot=0)
        return found.cost.seconds

    def measure(rounds: int) -> float:
        with tempfile.TemporaryDirectory() as out:
            result = mpiqdcsg.solve(**case, iterations=rounds, monitor="off", out=out)
        return result.summary["seconds"] / rounds

    rounds = comm.run_on_root(lambda: 10 * math.ceil(SECONDS / predict(100) / 10))
    predicted = comm.run_on_root(lambda: predict(rounds))
    measured = min(measure(rounds) for _ in range(RUNS))
    return {"case": case, **link, "predicted": predicted, "measured": measured}


def on_the_ranks(cases: list[dict[str, Any]]) -> None:
    from mpiqdcsg.transport import Comm

    with Comm() as comm:
        link = measure_link(comm)
        for case in cases:
            row = compare(comm, link, case)
            if comm.rank == 0:
                print(json.dumps(row), flush=True)


def main() -> None:
    errors = []
    print(
        "| links | ranks | job | predicted, µs | measured, µs | error |\n|---|---|---|---|---|---|"
    )
    for name, ranks, rate, cases in SETTINGS:
        arguments = [__file__, json.dumps(cases)]
        if rate is None:
            done = launching.python(*arguments, ranks=ranks)
        elif obstacle := hosts.obstacle():
            print(f"{name} is left out: {obstacle}", file=sys.stderr)
            continue
        else:
            with hosts.cluster(ranks, rate) as cluster:
                done = launching.run([*cluster.launcher(), *arguments])
        for row in map(json.loads, done.stdout.splitlines()):
            error = row["predicted"] / row["measured"] - 1
            errors.append(abs(error))
            link = f"{name} ({amount(row['bandwidth'], 'bit/s')}, {row['latency'] * 1e6:.3g} µs)"
            job = " ".join(
                f"--{key.replace('_', '-')} {value}" for key, value in row["case"].items()
            )
            times = f"{row['predicted'] * 1e6:,.1f} | {row['measured'] * 1e6:,.1f}"
            print(f"| {link} | {ranks} | `{job}` | {times} | {error:+.0%} |", flush=True)
    within = sum(error <= LIMIT for error in errors)
    print(f"\n{within} of {len(errors)} are within {LIMIT:.0%}.", end=" ")
    print(f"The median error is {np.median(errors):.0%}, and the worst {max(errors):.0%}.")


if __name__ == "__main__":
    on_the_ranks(json.loads(sys.argv[1])) if sys.argv[1:] else main()
