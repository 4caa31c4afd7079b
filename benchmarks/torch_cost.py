"""What gossip adds to a step on fast links, in processor time and in memory.

    mpirun -n 4 python benchmarks/torch_cost.py [--parameters N]

The wrapped optimizer has no gradients, so it does nothing, and `step` is the encoding, exchange,
decoding and mixing. Time is the processor time of all a rank's threads, for each parameter and
frame received. Memory is the peak growth of the resident set, as Linux reports it.
"""

import argparse
import ctypes
import gc
import time
from pathlib import Path
from typing import Any

import torch

from mpiqdcsg.torch import GossipOptimizer
from mpiqdcsg.transport import Comm

STEPS, LAYER = 20, 512
CASES: list[tuple[dict[str, Any], int, int]] = [  # settings, degree, frames received in a round
    ({"graph": "ring", "bits": 1}, 2, 2),
    ({"graph": "ring", "bits": 2}, 2, 2),
    ({"graph": "ring", "bits": 8}, 2, 2),
    ({"graph": "complete", "bits": 2}, 3, 3),
    ({"graph": "complete", "bits": 8}, 3, 3),
    ({"graph": "matchings:complete", "bits": 2}, 3, 1),
]


def resident(kind: str) -> int:
    """In bytes."""
    return 1024 * int(Path("/proc/self/status").read_text().partition(f"{kind}:")[2].split()[0])


def measure(weights: list[torch.Tensor], settings: dict[str, Any]) -> tuple[float, int]:
    """Seconds a step, and bytes."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the last case's freed memory would hide this one's
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, times = resident("VmRSS"), []
    optimizer = GossipOptimizer(torch.optim.SGD(weights), **settings)
    for _ in range(STEPS):
        for layer in weights:
            layer.detach().add_(noise)
        began = time.process_time()
        optimizer.step()
        times.append(time.process_time() - began)
    optimizer.state_dict()  # waits for the last frames
    return sum(times[2:]) / (STEPS - 2), resident("VmHWM") - before


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parameters", type=float, default=1e7)
    layers = max(1, round(parser.parse_args().parameters / LAYER**2))
    if (comm := Comm()).size != 4:
        parser.error("it needs 4 ranks")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    weights = [torch.randn(LAYER, LAYER, requires_grad=True) for _ in range(layers)]
    torch.manual_seed(comm.rank)
    noise, count = 1e-3 * torch.randn(LAYER, LAYER), layers * LAYER**2
    for settings, _, _ in CASES:
        measure(weights[:1], settings)  # loads the kernels
    if comm.rank == 0:
        print(f"{count:,} parameters")
        print("| graph | bits | ns a parameter and neighbour | model copies | degree + 3 |")
        print("|---|---|---|---|---|")
    for settings, degree, frames in CASES:
        seconds, size = map(max, zip(*comm.allgather(measure(weights, settings)), strict=True))
        if comm.rank == 0:
            cost = f"{1e9 * seconds / count / frames:.2f} | {size / count / 4:.2f}"
            print(f"| `{settings['graph']}` | {settings['bits']} | {cost} | {degree + 3} |")
