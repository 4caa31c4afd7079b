"""Test accuracy of each rank's own model, against all-reduce training for as many steps.

    mpirun -n 4 python benchmarks/torch_accuracy.py [--adam] [--cosine] [METHOD ...]

A cell is the worst rank's accuracy, averaged over three seeds. Without batch norm, all-reduce
training is one process that takes all four ranks' batches at once, and it is computed that way.
"""

import argparse
import itertools

import numpy as np
import torch
from torch_digits import RANKS, accuracy, batches, build, loss

from mpiqdcsg.torch import GossipOptimizer
from mpiqdcsg.transport import Comm

SEEDS = range(3)
GOSSIP = {
    "2-bits": {},
    "no-overlap": {"overlap": False},
    "1-bit": {"bits": 1},
    "8-bits": {"bits": 8},
    "4-local-steps": {"local_steps": 4},
    "4-local-steps-no-overlap": {"local_steps": 4, "overlap": False},
    "matchings": {"graph": "matchings:complete"},
    "drop-0.3": {"drop": 0.3},
    "choco-qsgd-4-bits": {"codec": "qsgd", "bits": 4, "overlap": False},
}
METHODS = ["all-reduce", "alone", *GOSSIP]


def train(method: str, name: str, by_class: bool, seed: int, options: argparse.Namespace) -> float:
    model = build(name, seed)
    optimizer: torch.optim.Optimizer = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9)
    if options.adam:
        optimizer = torch.optim.Adam(model.parameters(), 0.003)
    agents = range(RANKS) if method == "all-reduce" else [comm.rank]
    if method in GOSSIP:
        optimizer = GossipOptimizer(optimizer, **{"graph": "ring", "seed": seed} | GOSSIP[method])
        agents = [optimizer.agent]
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.steps)
    streams = zip(*(batches(agent, by_class, seed) for agent in agents), strict=True)
    for rows in itertools.islice(streams, options.steps):
        optimizer.zero_grad()
        loss(model, np.concatenate(rows)).backward()
        optimizer.step()
        if options.cosine:
            schedule.step()
    return accuracy(model)


def cell(method: str, name: str, by_class: bool, options: argparse.Namespace) -> float:
    if method == "all-reduce":  # a seed for each rank
        mine = train(method, name, by_class, comm.rank, options) if comm.rank in SEEDS else 0
        return float(np.mean(comm.allgather(mine)[: len(SEEDS)]))
    runs = [train(method, name, by_class, seed, options) for seed in SEEDS]
    return float(np.min(comm.allgather(runs), axis=0).mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=METHODS, help=", ".join(METHODS))
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--adam", action="store_true", help="in place of SGD with momentum")
    parser.add_argument("--cosine", action="store_true", help="let the learning rate decay")
    options, comm = parser.parse_args(), Comm()
    if comm.size != RANKS or not set(options.methods) <= set(METHODS):
        parser.error(f"it needs {RANKS} ranks, and methods from: {', '.join(METHODS)}")
    torch.set_num_threads(1)
    columns = [(name, by_class) for by_class in (False, True) for name in ("mlp", "cnn")]
    if comm.rank == 0:
        print("| method | MLP | CNN | MLP, by class | CNN, by class |\n|---|---|---|---|---|")
    for method in options.methods:
        cells = [f"{cell(method, *column, options):.1f}" for column in columns]
        if comm.rank == 0:
            print("|", " | ".join([method, *cells]), "|", flush=True)
