"""Sparse matrices that need no SciPy."""

from typing import NamedTuple

import numpy as np

from mpiqdcsg.interfaces import Array
from mpiqdcsg.network.graph import Listing

SHIFT = 1e-12
"""Added to the diagonal of a singular matrix, to solve with it."""


class Matrix(NamedTuple):
    """A sparse matrix. Entries in the same place add up."""

    diagonal: Array
    rows: Array
    columns: Array
    values: Array

    def dense(self) -> Array:
        matrix = np.diag(self.diagonal.astype(float))
        np.add.at(matrix, (self.rows, self.columns), self.values)
        return matrix


class SquareMatrix(NamedTuple):
    """The positive entries of a user's square matrix, of links or of weights."""

    origin: str
    size: int
    labels: list[str] | None
    rows: Array
    columns: Array
    values: Array

    def listing(self) -> Listing:
        """A link from i to j wherever row i, column j is positive, as networkx has it."""
        ids = self.labels or [str(node) for node in range(self.size)]
        off = self.rows != self.columns
        listing = Listing(self.origin, ids, self.rows[off], self.columns[off], arrows=True)
        if np.any(self.values[off] != 1):
            listing.notes.append("every positive entry is a link (--weights uses the values)")
        return listing
