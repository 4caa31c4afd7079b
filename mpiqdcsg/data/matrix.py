"""Matrices of features, dense or sparse. Ranks that only receive rows need no SciPy for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mpiqdcsg.interfaces import Array

DENSE_FROM = 1 / 3
"""With this share of its entries set, a matrix is faster to use when it is stored whole."""


@dataclass
class Sparse:
    """Compressed rows: row r has `values` in the columns `indices`, from `pointers[r]` on."""

    values: Array
    indices: Array
    pointers: Array
    width: int

    def __post_init__(self) -> None:
        self.values = np.ascontiguousarray(self.values, np.float64)
        self.indices = np.ascontiguousarray(self.indices, np.uint32)
        self.pointers = np.ascontiguousarray(self.pointers, np.int64)

    @classmethod
    def from_scipy(cls, matrix: Any) -> Sparse:
        rows = matrix.tocsr()
        if not rows.has_canonical_format:
            rows = rows.copy()
            rows.sum_duplicates()
        return cls(rows.data, rows.indices, rows.indptr, rows.shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    def __len__(self) -> int:
        return len(self.pointers) - 1

    def __getitem__(self, rows: Array) -> Sparse:
        lengths = self.pointers[rows + 1] - self.pointers[rows]
        pointers = edges(lengths)
        entries = np.repeat(self.pointers[rows] - pointers[:-1], lengths) + np.arange(pointers[-1])
        return Sparse(self.values[entries], self.indices[entries], pointers, self.width)

    def __matmul__(self, weights: Array) -> Array:
        rows = self.row_of_entries()
        sums = [np.bincount(rows, self.values * w[self.indices], len(self)) for w in weights.T]
        return np.stack(sums, axis=1)

    def row_of_entries(self) -> Array:
        return np.repeat(np.arange(len(self)), np.diff(self.pointers))

    def window(self, first: int, width: int) -> Sparse:
        """`width` columns from `first` on, with zeros where there are too few."""
        inside = (self.indices >= first) & (self.indices < first + width)
        if inside.all():
            return Sparse(self.values, self.indices - first, self.pointers, width)
        pointers = edges(inside)[self.pointers]
        return Sparse(self.values[inside], self.indices[inside] - first, pointers, width)


type Matrix = Array | Sparse


def edges(counts: Any) -> Array:
    """Where each of several runs starts, given their lengths, and where the last ends."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def entries(matrix: Matrix) -> Array:
    """The stored numbers, row after row."""
    return matrix.values if isinstance(matrix, Sparse) else matrix.reshape(-1)


def dense(matrix: Matrix) -> Array:
    if not isinstance(matrix, Sparse):
        return matrix
    whole = np.zeros(matrix.shape)
    whole[matrix.row_of_entries(), matrix.indices] = matrix.values
    return whole


def stack(matrices: Sequence[Matrix]) -> Matrix:
    """The rows of all the matrices; sparse if every one of them is."""
    if len(matrices) == 1:
        return matrices[0]
    parts = [matrix for matrix in matrices if isinstance(matrix, Sparse)]
    if len(parts) < len(matrices):
        return np.concatenate([dense(matrix) for matrix in matrices])
    return Sparse(
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.indices for part in parts]),
        edges(np.concatenate([np.diff(part.pointers) for part in parts])),
        parts[0].width,
    )


def taken(matrix: Matrix, rows: Array) -> Matrix:
    return matrix[rows] if isinstance(matrix, Sparse) else matrix.take(rows, axis=0)


def side_by_side(columns: Sequence[Array], order: Array | None = None) -> Array:
    """`numpy.column_stack`, a few rows at a time, so that they stay in the cache.

    With a permutation, the result is `taken` in that order, and needs no second copy.
    """
    matrix = np.empty((len(columns[0]), len(columns)))
    if order is not None:
        (places := np.empty_like(order))[order] = np.arange(len(order))
    step = 1000  # at a power of 2, the columns would compete for the same lines of the cache
    for first in range(0, len(matrix), step):
        rows = slice(first, first + step)
        block = np.array([column[rows] for column in columns]).T
        matrix[rows if order is None else places[rows]] = block
    return matrix
