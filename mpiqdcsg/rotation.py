"""A random rotation in O(d log d), which spreads any vector evenly over its coordinates.

It is three passes, each of random signs and then a Walsh-Hadamard transform: on the first m
coordinates, the last m, and the first m again, where m is the largest power of two up to d.
"""

import math

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.interfaces import Array
from mpiqdcsg.jit import kernel


@kernel
def rotate(X: Array, stream: int, back: bool) -> None:
    """Rotate each row in place, or rotate it `back`."""
    dim, size = X.shape[1], 1
    while 2 * size <= dim:
        size *= 2
    for i in range(len(X)):
        for turn in range(3):
            number = 2 - turn if back else turn
            block = X[i, dim - size :] if number == 1 else X[i, :size]
            if back:
                _hadamard(block)
            _flip(block, stream, number * size, 1 / math.sqrt(size))
            if not back:
                _hadamard(block)


@kernel
def _flip(x: Array, stream: int, first: int, gain: float) -> None:
    for start in range(0, x.size, 64):
        signs, part = rng.word(stream, first + start), x[start : start + 64]
        for j in range(part.size):
            part[j] *= -gain if signs >> np.uint64(j) & np.uint64(1) else gain


@kernel
def _hadamard(x: Array) -> None:
    half = 1
    if x.size >= 4:  # the first two stages together, since their runs are too short to vectorise
        for j in range(0, x.size, 4):
            a, b = x[j] + x[j + 1], x[j] - x[j + 1]
            c, d = x[j + 2] + x[j + 3], x[j + 2] - x[j + 3]
            x[j], x[j + 1], x[j + 2], x[j + 3] = a + c, b + d, a - c, b - d
        half = 4
    while half < x.size:
        for start in range(0, x.size, 2 * half):
            low, high = x[start : start + half], x[start + half : start + 2 * half]
            for j in range(half):
                low[j], high[j] = low[j] + high[j], low[j] - high[j]
        half *= 2
