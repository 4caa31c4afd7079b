"""Seconds to all-reduce's final accuracy less 1 point, on four hosts with 100 Mbit/s links.

    python benchmarks/torch_slow_links.py [METHOD ...]

It needs root, for the network namespaces of its hosts. The target comes from exact all-reduce
training for STEPS steps. Every method then has the same start, batches and optimizer, and stops
when the worst rank's own model reaches the target. The clock stops while accuracy is measured, and
starts after the ranks have connected and have the same weights.
"""

import argparse
import gc
import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.nn.parallel import DistributedDataParallel
from torch_digits import RANKS, accuracy, batches, build, loss

STEPS, EVERY, BATCH, SEEDS = 300, 5, 32, range(3)
GOSSIP = {
    "gossip": {},
    "gossip-no-overlap": {"overlap": False},
    "gossip-1-bit": {"bits": 1},
    "gossip-4-local-steps": {"local_steps": 4},
}
METHODS = ["ddp-float16", "ddp-powersgd-1", "ddp-powersgd-4", *GOSSIP]


def sgd(model: torch.nn.Module) -> torch.optim.Optimizer:
    return torch.optim.SGD(model.parameters(), 0.05, momentum=0.9)


def target(seed: int) -> float:
    """All-reduce training is one process that takes all the ranks' batches at once."""
    optimizer = sgd(model := build("wide", seed))
    streams = zip(*(batches(agent, False, seed, BATCH) for agent in range(RANKS)), strict=True)
    for rows in itertools.islice(streams, STEPS):
        optimizer.zero_grad()
        loss(model, np.concatenate(rows)).backward()
        optimizer.step()
    return accuracy(model) - 1


def ddp(model: torch.nn.Module, method: str) -> torch.nn.Module:
    if method == "ddp-float16":
        wrapped = DistributedDataParallel(model)
        wrapped.register_comm_hook(None, default_hooks.fp16_compress_hook)
        return wrapped
    # With two buckets this hook hangs on gloo. It starts as early as it may; the default is 1,000.
    wrapped = DistributedDataParallel(model, bucket_cap_mb=100)
    state = powerSGD_hook.PowerSGDState(None, int(method[-1]), start_powerSGD_iter=2)
    wrapped.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    return wrapped


def race(method: str, seed: int, goal: float, everyone: Callable[[Any], list[Any]]) -> list[float]:
    """The seconds and steps to the goal, and whether it was reached within twice STEPS."""
    from mpiqdcsg.torch import GossipOptimizer

    optimizer = sgd(trained := (model := build("wide", seed)))
    if method in GOSSIP:
        optimizer = GossipOptimizer(optimizer, graph="ring", **GOSSIP[method])
        agent = optimizer.agent
    else:
        trained, agent = ddp(model, method), dist.get_rank()
    rows, seconds = batches(agent, False, seed, BATCH), 0.0
    for steps in range(EVERY, 2 * STEPS + 1, EVERY):  # noqa: B007
        everyone(None)
        began = time.perf_counter()
        for _ in range(EVERY):
            optimizer.zero_grad()
            loss(trained, next(rows)).backward()
            optimizer.step()
        optimizer.state_dict()  # it waits for frames in flight, which must not travel for free
        seconds += max(everyone(time.perf_counter() - began))
        if reached := min(everyone(accuracy(model))) >= goal:
            break
    return [seconds, steps, reached]


def on_a_host(plan: dict[str, Any]) -> None:
    from mpiqdcsg.transport import Comm

    torch.set_num_threads(1)
    sys.stdout.reconfigure(line_buffering=True)
    rank = Comm().rank
    dist.init_process_group("gloo", f"tcp://{plan['first']}:29500", rank=rank, world_size=RANKS)

    def everyone(item: Any) -> list[Any]:
        dist.all_gather_object(items := [None] * RANKS, item)
        return items

    for method in plan["methods"]:
        if method in GOSSIP:
            race(method, 0, 0.0, everyone)  # loads the kernels
        runs = [race(method, seed, plan["goals"][seed], everyone) for seed in SEEDS]
        seconds, steps, _ = np.sum(runs, axis=0)
        each = ", ".join(f"{s:.1f} ({n}{'' if hit else ', missed'})" for s, n, hit in runs)
        if rank == 0:
            print(
                f"| {method} | {seconds / len(runs):.2f} | {each} | {1e3 * seconds / steps:.0f} |"
            )
    gc.collect()  # a model that still holds the group keeps gloo's threads alive into the exit
    dist.barrier()
    dist.destroy_process_group()


def main() -> None:
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/support"))
    import hosts
    import launching

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=METHODS, help=", ".join(METHODS))
    methods = parser.parse_args().methods
    if not set(methods) <= set(METHODS):
        parser.error(f"the methods are: {', '.join(METHODS)}")
    if obstacle := hosts.obstacle():
        parser.error(obstacle)
    goals = [target(seed) for seed in SEEDS]
    print("goals:", ", ".join(f"{goal:.1f}%" for goal in goals))
    print("| method | mean seconds | each seed: seconds (steps) | ms a step |\n|---|---|---|---|")
    with hosts.cluster(RANKS, 100e6) as cluster:
        plan = json.dumps({"first": cluster[0].address, "goals": goals, "methods": methods})
        variables = {"GLOO_SOCKET_IFNAME": hosts.INTERFACE, "SLOW_LINKS_PLAN": plan}
        variables["TORCH_CPP_LOG_LEVEL"] = "ERROR"  # or it warns that the hosts have no DNS
        command = [*cluster.launcher(), Path(__file__).resolve()]
        sys.stdout.flush()
        subprocess.run(command, env=launching.ENVIRONMENT | variables, check=True, timeout=900)


if __name__ == "__main__":
    if "SLOW_LINKS_PLAN" in os.environ:
        on_a_host(json.loads(os.environ["SLOW_LINKS_PLAN"]))
    else:
        main()
