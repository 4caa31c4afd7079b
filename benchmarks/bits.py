"""Wire bits to a relative error of 10⁻⁶: untuned primal-dual against LEAD and NIDS tuned per case.

    python benchmarks/bits.py SOURCES [--l2 0.01|default] [--retune [PATTERN]]

SOURCES is a folder with `data/` and `topologies/`; docs/primal-dual.md lists the files. The error
is √(mean‖xᵢ − x*‖²)/‖x*‖. The rivals' constants come from rivals.json, and `--retune` searches for
better ones, for the cases whose names hold PATTERN.
"""

import argparse
import json
import math
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import rivals

from mpiqdcsg.engine.assembly import Job, assemble
from mpiqdcsg.engine.execution import single_threaded
from mpiqdcsg.gossip import Channels
from mpiqdcsg.settings import Method, checked, validate
from mpiqdcsg.transport import Comm

TARGET = 1e-6
TUNED = Path(__file__).with_name("rivals.json")
DATA = "heart_scale", "winequality-red.csv", "ionosphere.data", "mushrooms.txt"
GRAPHS = "AttMpls", "Agis", "Geant2012", "ring"
CASES = [(data, graph) for data in DATA[:3] for graph in GRAPHS] + [(DATA[3], GRAPHS[0])]
RIVALS = {
    "lead": ({"algorithm": "lead", "codec": rivals.TwoBit}, rivals.lead_grids),
    "nids": ({"algorithm": "nids", "codec": "float32"}, rivals.nids_grids),
}


def load(sources: Path, data: str, graph: str, **settings: Any) -> Job:
    network = graph if graph == "ring" else sources / "topologies" / f"{graph}.graphml"
    given = {"data": sources / "data" / data, "graph": network, "split": "sorted", **settings}
    given["intercept"] = "penalized"  # the objective that the rivals were tuned on
    given.setdefault("algorithm", "primal-dual")
    return assemble(Comm.alone(), validate(checked(given)))


def race(job: Job, most: float = 1e6, **settings: Any) -> tuple[float, int]:
    """Rounds to the target on the job's problem and network, and the bits on the busiest link."""
    method = Method.of(validate(checked({"algorithm": "primal-dual", **settings})))
    coding = method.codec, method.bits, method.constants
    channels = Channels(job.partition, job.network, job.problem.dim, job.settings.seed, *coding)
    setup = replace(job.algorithm.setup, constants=method.constants, open=channels.open)
    algorithm, optimum = method.algorithm(setup), job.problem.optimum()
    first = np.linalg.norm(setup.start - optimum)
    for k in range(int(most)):
        algorithm.step(k)
        error = np.linalg.norm(algorithm.answer() - optimum) / first
        if error <= TARGET:
            return k + 1, channels.most_bits
        if not error < 1e4:
            break
    return math.inf, 0


def tune(job: Job, rival: str, known: dict[str, rivals.Constants]) -> rivals.Constants:
    settings, grids = RIVALS[rival]

    def trial(constants: rivals.Constants, most: float = 2**17) -> float:
        return race(job, most, **settings, **constants)[0]

    starts = grids(job.algorithm.setup.smoothness)
    found = [rivals.search(trial, grid, job.problem.dim) for grid in starts]
    return min([*found, known.get(rival, found[0])], key=trial)


def measure(job: Job, constants: dict[str, rivals.Constants]) -> dict[str, float]:
    races = {"ours": race(job), "plain": race(job, precondition=False)}
    races |= {name: race(job, **RIVALS[name][0], **constants[name]) for name in constants}
    if lost := [name for name, (rounds, _) in races.items() if rounds == math.inf]:
        raise SystemExit(f"{', '.join(lost)} did not converge. For a rival, try --retune.")
    charge = rivals.TwoBit.charged(job.problem.dim)
    return {name: k * charge if name == "lead" else bits for name, (k, bits) in races.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sources", type=Path)
    parser.add_argument("--l2", choices=["0.01", "default"], default="0.01")
    parser.add_argument("--retune", nargs="?", const="", metavar="PATTERN")
    arguments = parser.parse_args()
    penalty = {} if arguments.l2 == "default" else {"l2": arguments.l2}
    tuned, rows = json.loads(TUNED.read_text()), []

    print(f"{'kilobits per link':32}{'ours':>9}{'plain':>9}{'LEAD':>9}{'NIDS':>9}{'LEAD/ours':>11}")
    for data, graph in CASES:
        name = f"{Path(data).stem} {graph}"
        if arguments.retune and arguments.retune not in name:
            continue
        job, key = load(arguments.sources, data, graph, **penalty), f"{name} {arguments.l2}"
        if arguments.retune is not None:
            tuned[key] = {rival: tune(job, rival, tuned.get(key, {})) for rival in RIVALS}
            lines = (f"{json.dumps(case)}: {json.dumps(tuned[case])}" for case in sorted(tuned))
            TUNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        rows.append(row := measure(job, tuned.get(key, {})))
        cells = "".join(f"{bits / 1000:9.1f}" for bits in row.values())
        ratio = f"{row['lead'] / row['ours']:11.2f}" if "lead" in row else "  no tuned rivals"
        print(f"{name:32}{cells}{ratio}", flush=True)

    print("\n`plain` is primal-dual with --no-precondition. Times fewer bits:")
    for rival in RIVALS:
        for ours in "ours", "plain":
            ratios = [row[rival] / row[ours] for row in rows if rival in row]
            mean, least = geometric_mean(ratios), min(ratios)
            print(f"  {ours} against {rival}: geometric mean {mean:.2f}, least {least:.2f}")


if __name__ == "__main__":
    with single_threaded():
        main()
