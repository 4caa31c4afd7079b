"""Operations on a row for each agent. Unlike BLAS, they add in the same order on every layout."""

import math

import numpy as np

from mpiqdcsg.interfaces import Array
from mpiqdcsg.jit import kernel


@kernel
def axpy(X: Array, scale: float, Y: Array) -> None:
    """X += scale·Y, with no temporary."""
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            X[i, j] += scale * Y[i, j]


def norms(rows: Array) -> Array:
    return np.sqrt(dots(rows, rows))


def dots(A: Array, B: Array) -> Array:
    _dots(A, B, out := np.empty(len(A)))
    return out


@kernel
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for j in range(a.size):
        total += a[j] * b[j]
    return total


@kernel
def _dots(A: Array, B: Array, out: Array) -> None:
    for i in range(len(A)):
        out[i] = dot(A[i], B[i])


def squares(X: Array) -> Array:
    """Each row's squared norm, added pairwise."""
    return np.square(X).sum(axis=-1)


def norm(x: Array) -> float:
    """Also of numbers whose squares would overflow or vanish."""
    if 1e-140 < (plain := math.sqrt(squares(x))) < math.inf:
        return plain
    largest = float(np.abs(x).max(initial=0))
    return largest * math.sqrt(squares(x / largest)) if 0 < largest < math.inf else largest


def ratio(part: float, whole: float) -> float:
    return 0.0 if part == 0 else part / whole if whole > 0 else math.inf
