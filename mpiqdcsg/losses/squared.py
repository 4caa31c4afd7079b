"""Least squares: ½(z − y)²."""

from mpiqdcsg.interfaces import Array
from mpiqdcsg.jit import kernel
from mpiqdcsg.losses.loss import Loss


def value(scores: Array, targets: Array) -> Array:
    return 0.5 * (scores[0] - targets) ** 2


@kernel
def slopes(scores: Array, targets: Array, count: int) -> None:
    for r in range(count):
        scores[0, r] -= targets[r]


LOSS = Loss("squared", "number", curvature=1.0, bounded=False, value=value)
