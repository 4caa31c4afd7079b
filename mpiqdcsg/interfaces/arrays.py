"""Names for the arrays that pass between packages."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from mpiqdcsg.errors import InputError

type Array = NDArray[Any]

type State = dict[str, Array]
"""Named arrays with a row for each agent or stream. They are restored in place."""

MOST_DIMENSIONS = 100_000_000

CHUNK = 16384
"""Long vectors are worked on in chunks of this many coordinates, which stay in the cache."""


class KeyedRows(NamedTuple):
    """One array of state, labelled so that it can be saved, and restored on another layout."""

    keys: Array
    """The agent or link of each row."""
    values: Array
    owned: int
    """How many of the first rows belong to this rank. The rest are copies of its neighbours'."""


def in_chunks(rows: Array, width: int) -> Iterable[Array]:
    """`width` columns at a time, each C-ordered."""
    if width >= rows.shape[1]:
        return (rows,)
    return (np.ascontiguousarray(rows[:, j : j + width]) for j in range(0, rows.shape[1], width))


def as_points(X: ArrayLike, shape: tuple[int, ...]) -> Array:
    """X as a gradient's kernel needs it, since that checks no bounds. One point serves all rows."""
    points = np.ascontiguousarray(X, np.float64)
    if points.shape == shape:
        return points
    if points.shape not in (shape[1:], (1, *shape[1:])):
        raise InputError(f"a gradient needs X of shape {shape} or {shape[1:]}, not {points.shape}")
    return np.tile(points, (shape[0], 1))


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
    """They start on a cache line, so that no load or store of a whole vector spans two."""
    length = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(length + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 64)
