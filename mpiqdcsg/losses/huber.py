"""Huber's loss: ½(z − y)² up to |z − y| = 1, and |z − y| − ½ beyond."""

import numpy as np

from mpiqdcsg.interfaces import Array
from mpiqdcsg.jit import kernel
from mpiqdcsg.losses.loss import Loss


def value(scores: Array, targets: Array) -> Array:
    distance = np.abs(scores[0] - targets)
    inner = np.minimum(distance, 1.0)
    return inner * (distance - 0.5 * inner)


@kernel
def slopes(scores: Array, targets: Array, count: int) -> None:
    for r in range(count):
        residual = scores[0, r] - targets[r]
        scores[0, r] = 1.0 if residual > 1.0 else -1.0 if residual < -1.0 else residual


LOSS = Loss("huber", "number", curvature=1.0, bounded=True, value=value)
