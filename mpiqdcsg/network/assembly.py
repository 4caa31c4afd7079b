"""From what the user asked for to a network."""

import hashlib
import math
from typing import Any

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.errors import unknown
from mpiqdcsg.interfaces import Weights
from mpiqdcsg.network.rounds import Network


def build(
    graph: Any = "random",
    *,
    agents: int | None = None,
    default_agents: int = 25,
    weights: Any = "metropolis",
    directed: bool = False,
    largest_component: bool = False,
    radius: float | None = None,
    graph_format: str | None = None,
    drop: float = 0.0,
    seed: int = 0,
) -> Network:
    n = agents or default_agents
    i, j = np.indices((n, n))
    draw = rng.generator(rng.key(seed, "graph"))
    while True:
        shapes = {
            "random": draw.random((n, n)) < 2 * math.log(n) / max(n - 1, 1),
            "ring": (j - i == 1) | (j - i == n - 1),
            "path": j - i == 1,
            "star": i == 0,
            "complete": i < j,
        }
        if graph not in shapes:
            raise unknown("graph", str(graph), shapes)
        linked = np.triu(shapes[graph], 1)
        linked |= linked.T
        degree = linked.sum(1)
        laplacian = np.diag(degree) - linked
        connectivity = np.linalg.eigvalsh(laplacian)[1] if n > 1 else 1.0
        if connectivity > 1e-9:
            break
    targets, sources = (np.ascontiguousarray(ends) for ends in np.nonzero(linked))
    link = 1 / (1 + np.maximum(degree[sources], degree[targets]))
    own = 1.0 - np.bincount(targets, link, n)
    matrix = np.diag(own)
    matrix[targets, sources] = link
    values = np.linalg.eigvalsh(matrix)
    scale = np.maximum(degree, 1) ** -0.5
    constants = {
        "gap": 1 - np.abs(values[:-1]).max(initial=0),
        "lambda_min": values[0],
        "connectivity": connectivity,
        "nu": max(np.linalg.eigvalsh(scale * laplacian * scale[:, None])[-1], 1),
    }
    parents, order = np.full(n, -1), [0]
    for agent in order:
        for other in np.flatnonzero(linked[agent]).tolist():
            if other not in order:
                parents[other] = agent
                order.append(other)
    return Network(
        [str(agent) for agent in range(n)], sources, targets, False, True, 1, 1.0,
        np.array(order), parents, {key: float(f"{x:.6g}") for key, x in constants.items()},
        [], hashlib.sha256(matrix.tobytes()).hexdigest(), None, Weights(link, own),
    )  # fmt: skip
