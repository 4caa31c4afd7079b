"""Seconds to all-reduce's final loss plus 1%, on four hosts with slow links.

    SHAKESPEARE=input.txt python benchmarks/torch_slow_links.py [METHOD ...]

It needs root, for the network namespaces of its hosts. The goal comes from exact all-reduce
training for STEPS steps. Every method has the same start, batches and optimizer, and must bring the
worst rank's own model to the goal within three times as many.

The steps that this takes do not depend on the links, so they are counted once, on fast ones. On
each slow link a method is then timed over its first steps and a further stretch, which is extended
to that count. `--whole` times the whole run instead. The clock stops while the loss is measured.

A METHOD is float16, powersgd:RANK, diloco:LOCAL_STEPS:OUTER_RATE:MOMENTUM, or
gossip[:BITS[:overlap]].
"""

import argparse
import gc
import json
import math
import os
import subprocess
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
import torch_rivals as rivals
from harness import launching, table
from torch_tasks import on_text

RANKS, STEPS, EVERY, STRETCH_SECONDS = 4, 300, 10, 5
TASK = replace(
    on_text(0.002, width=144, layers=4), steps=STEPS, rate=lambda step: min(1, (step + 1) / 20)
)
METHODS = [
    "float16",
    *(f"powersgd:{rank}" for rank in (4, 8, 16)),
    *("diloco:10:0.7:0.5", "diloco:25:0.7:0.5", "diloco:50:1:0.5"),
    *("gossip", "gossip:0.5:overlap", "gossip:0.25", "gossip:0.25:overlap"),
]


def everyone(item: Any) -> list[Any]:
    dist.all_gather_object(items := [None] * RANKS, item)
    return items


def stretches(method: str, seed: int, length: int) -> Iterator[tuple[int, float, Any]]:
    """Train for ever. After every `length` steps: the steps and seconds so far, and the model."""
    from mpiqdcsg.torch import GossipOptimizer

    name, *numbers = method.split(":")
    model, (optimizer,) = TASK.start(seed)
    trained, agent, seconds = model, dist.get_rank(), 0.0
    everyone(None)
    began = time.perf_counter()
    if name == "gossip":
        bits, overlap = numbers[0] if numbers else None, "overlap" in numbers
        optimizer = GossipOptimizer(optimizer, graph="ring", bits=bits, overlap=overlap)
        agent = optimizer.agent
    elif name == "diloco":
        rivals.diloco(optimizer, int(numbers[0]), *map(float, numbers[1:]))
        length += -length % int(numbers[0])  # it is measured just after the ranks have met
    else:
        trained = rivals.ddp(model, *map(int, numbers))
    for steps in TASK.train(trained, [optimizer], TASK.batches(agent, RANKS, seed)):
        if steps % length == 0:
            optimizer.state_dict()  # it waits for frames in flight, which must not travel for free
            seconds += max(everyone(time.perf_counter() - began))
            yield steps, seconds, model
            everyone(None)
            began = time.perf_counter()


def race(method: str, seed: int, goal: float) -> dict[str, float]:
    """The steps and seconds to the goal, which are infinite if it is missed, and the last loss."""
    for steps, seconds, model in stretches(method, seed, EVERY):
        if steps < STEPS / 2:
            continue
        with torch.no_grad():  # one rank's loss is enough to show that the goal is not reached
            loss = everyone(dist.get_rank() == 0 and TASK.score(model, RANKS))[0]
            if loss <= goal:
                loss = max(everyone(TASK.score(model, RANKS)))
        if loss <= goal:
            return {"steps": steps, "seconds": seconds, "loss": loss}
        if steps >= 3 * STEPS:
            break
    return {"steps": math.inf, "seconds": math.inf, "loss": loss}


def pace(method: str) -> dict[str, float]:
    """Seconds are `start` + `step` × steps."""
    run = stretches(method, 0, 4 if method == "float16" else EVERY)
    first, early, _ = next(run)
    steps, seconds = next((n, s) for n, s, _ in run if s > early + STRETCH_SECONDS)
    step = (seconds - early) / (steps - first)
    return {"start": early - first * step, "step": step}


def on_a_host(plan: dict[str, Any]) -> None:
    from mpiqdcsg.transport import Comm

    torch.set_num_threads(1)
    rank, rate, path = Comm().rank, plan["rate"], Path(plan["results"])
    dist.init_process_group("gloo", f"tcp://{plan['first']}:29500", rank=rank, world_size=RANKS)
    results = json.loads(path.read_text())
    next(stretches("gossip", 0, 2))  # loads the kernels

    def measure(key: str, action: Any, *arguments: Any) -> None:
        if key not in results:
            results[key] = action(*arguments)
            if rank == 0:
                path.write_text(json.dumps(json.loads(path.read_text()) | {key: results[key]}))
                print(key, results[key], flush=True)

    for method in plan["methods"]:
        if rate and not plan["whole"]:
            measure(f"{method} at {rate}", pace, method)
            continue
        for seed in plan["seeds"]:
            measure(f"{method} at {rate}, seed {seed}", race, method, seed, results[f"goal {seed}"])
    gc.collect()  # a model that still holds the group keeps gloo's threads alive into the exit
    dist.barrier()
    dist.destroy_process_group()


def row(method: str, results: dict[str, Any], options: argparse.Namespace) -> list[str]:
    def each(rate: int, what: str) -> list[float]:
        return [results[f"{method} at {rate}, seed {seed}"][what] for seed in options.seeds]

    cells = [method, ", ".join(map(str, each(0, "steps")))]
    for rate in options.rates:
        if options.whole:
            seconds = np.mean(each(rate, "seconds"))
        else:
            timed = results[f"{method} at {rate}"]
            seconds = timed["start"] + timed["step"] * np.mean(each(0, "steps"))
        cells.append(f"{seconds:.1f}")
    return cells


def main() -> None:
    import hosts

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=METHODS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--rates", type=int, nargs="*", default=[100, 10], help="in Mbit/s")
    parser.add_argument("--whole", action="store_true")
    parser.add_argument("--results", default="runs/torch-slow-links.json",
                        help="what this file holds is not measured again")  # fmt: skip
    options = parser.parse_args()
    if obstacle := hosts.obstacle():
        parser.error(obstacle)
    (path := Path(options.results).resolve()).parent.mkdir(parents=True, exist_ok=True)
    results = json.loads(path.read_text()) if path.exists() else {}
    for seed in options.seeds:
        if f"goal {seed}" not in results:
            results[f"goal {seed}"] = 1.01 * TASK.all_reduce(RANKS, seed)
            path.write_text(json.dumps(results))
    for rate in [0, *options.rates]:
        with hosts.cluster(RANKS, rate * 1e6) as cluster:
            plan = vars(options) | {"first": cluster[0].address, "rate": rate, "results": str(path)}
            variables = {"GLOO_SOCKET_IFNAME": hosts.INTERFACE, "SLOW_LINKS_PLAN": json.dumps(plan)}
            variables["TORCH_CPP_LOG_LEVEL"] = "ERROR"  # or it warns that the hosts have no DNS
            command = [*cluster.launcher(), Path(__file__).resolve()]
            subprocess.run(command, env=launching.ENVIRONMENT | variables, check=True)
    results = json.loads(path.read_text())
    header = ["method", "steps", *(f"seconds at {rate} Mbit/s" for rate in options.rates)]
    table("To the goal", header, (row(method, results, options) for method in options.methods))


if __name__ == "__main__":
    if "SLOW_LINKS_PLAN" in os.environ:
        on_a_host(json.loads(os.environ["SLOW_LINKS_PLAN"]))
    else:
        main()
