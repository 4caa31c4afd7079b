"""What gossip adds to a step on fast links, in processor time and in memory.

    mpirun -n 4 python benchmarks/torch_cost.py

Time is the processor time of all a rank's threads in `step`, less that of the plain SGD that it
wraps. Memory is the peak growth of the resident set, as Linux reports it. To compare a release, run
this with PYTHONPATH set to a checkout of it.
"""

import ctypes
import gc
import time
from pathlib import Path
from typing import Any

import torch
from mpi4py import MPI
from torch_text import Transformer

from mpiqdcsg.torch import GossipOptimizer

STEPS, WORK = 20, 2e7
"""It takes at least so many steps, and so many steps × parameters."""
SHAPES = [(48, 2), (144, 4), (448, 4)]
"""Each transformer's width and layers."""
CASES = [{"graph": "ring"}, {"graph": "complete"}, {"graph": "ring", "bits": 2}]


def resident(kind: str) -> int:
    """In bytes."""
    return 1024 * int(Path("/proc/self/status").read_text().partition(f"{kind}:")[2].split()[0])


def measure(weights: list[torch.Tensor], settings: dict[str, Any] | None) -> tuple[float, int]:
    """Seconds a step, and bytes."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the last case's freed memory would hide this one's
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, times = resident("VmRSS"), []
    optimizer: torch.optim.Optimizer = torch.optim.SGD(weights)
    if settings:
        optimizer = GossipOptimizer(optimizer, **settings)
    for _ in range(max(STEPS, int(WORK / max(sum(map(torch.numel, weights)), 1e5)))):
        for layer in weights:
            layer.grad.view(-1)[:] = noise[: layer.numel()]
        began = time.process_time()
        optimizer.step()
        times.append(time.process_time() - began)
    optimizer.state_dict()  # waits for the last frames
    return sum(times[2:]) / len(times[2:]), resident("VmHWM") - before


if __name__ == "__main__":
    if (world := MPI.COMM_WORLD).size != 4:
        raise SystemExit("it needs 4 ranks")
    torch.set_num_threads(1)
    torch.manual_seed(world.rank)
    noise = torch.randn(2**20)
    if world.rank == 0:
        print("| parameters | keywords | ms a step | model copies |\n|---|---|---|---|")
    for shape in SHAPES:
        torch.manual_seed(0)
        weights = [*Transformer(*shape).parameters()]
        count = sum(layer.numel() for layer in weights)
        for layer in weights:
            layer.grad = torch.ones_like(layer)
        plain, _ = measure(weights, None)
        for settings in CASES:
            measure(weights[:1], settings)  # loads the kernels
            seconds, sizes = zip(*world.allgather(measure(weights, settings)), strict=True)
            if world.rank == 0:
                cost = f"{1e3 * (sum(seconds) / 4 - plain):.2f} | {max(sizes) / count / 4:.1f}"
                print(f"| {count:,} | {settings} | {cost} |", flush=True)
