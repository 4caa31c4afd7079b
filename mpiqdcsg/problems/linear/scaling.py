"""Column statistics over all agents, and the standardized units that they define."""

import numpy as np

from mpiqdcsg.data.dealing import Portion
from mpiqdcsg.data.matrix import DENSE_FROM, Sparse, dense, entries
from mpiqdcsg.data.schema import Schema
from mpiqdcsg.interfaces import Array, Columns, Partition
from mpiqdcsg.jit import kernel
from mpiqdcsg.losses import LOSSES
from mpiqdcsg.problems.linear.rows import Rows


class Statistics:
    """Collective. It also makes the portion dense, unless all agents' rows together are sparse."""

    def __init__(self, partition: Partition, portion: Portion) -> None:
        features = portion.features
        own = (len(features), entries(features).size, isinstance(features, Sparse))
        rows, stored, sparse = zip(*partition.comm.allgather(own), strict=True)
        self.rows, self.stored, width = sum(rows), sum(stored), features.shape[1]
        if not all(sparse) or self.stored >= DENSE_FROM * self.rows * width:
            portion.features, self.stored = dense(features), self.rows * width
        local = Rows(portion)
        self.target_mean = float(partition.sum(local.per_agent(portion.targets))) / self.rows
        sums, squares = np.empty((2, len(portion.counts), width))
        self.means = np.zeros(width)
        for _ in range(2):  # the second pass keeps the digits of a spread far below the mean
            _deviations(*local.matrix[:3], local.starts, self.means, np.empty(width), sums, squares)
            shift = partition.sum(sums) / self.rows
            self.means = self.means + shift
        self.variances = partition.sum(squares) / self.rows - shift**2
        self.variances[self.variances <= (4 * np.finfo(float).eps * self.means) ** 2] = 0.0

    def columns(self, units: "Units | None", schema: Schema, l2: float) -> Columns:
        """The statistics in the objective's units."""
        origin, gains = (0.0, 1.0) if units is None else (units.centres, units.gains)
        return Columns(
            means=self.means - origin,
            variances=self.variances * gains**2,
            outputs=schema.outputs,
            curvature=LOSSES[schema.loss].curvature,
            l2=l2,
        )


class Units:
    """The model sees (feature − centre)·gain, and target − level. A constant feature has gain 0."""

    def __init__(self, found: Statistics, centre_target: bool) -> None:
        self.centres, self.level = found.means, found.target_mean if centre_target else 0.0
        self.gains = 1 / np.sqrt(np.where(found.variances > 0, found.variances, np.inf))

    def apply(self, portion: Portion) -> Rows:
        """The rows in these units. The portion's memory is taken over."""
        features = portion.features
        portion.targets -= self.level
        if not isinstance(features, Sparse):
            _rescale(features, self.centres, self.gains)
            return Rows(portion)
        # A column this far from 0 has no gaps to fill in, and an offset would cost it digits.
        far = np.abs(self.centres) * self.gains > 1e5
        far &= np.bincount(features.indices, minlength=features.width) == len(features)
        if far.any():
            features.values -= np.where(far, self.centres, 0.0)[features.indices]
        features.values *= self.gains[features.indices]
        return Rows(portion, np.where(far, 0.0, self.centres * self.gains))

    def to_user(self, X: Array) -> Array:
        runs = np.array(X, np.float64).reshape(-1, len(self.gains) + 1)
        runs[:, :-1] *= self.gains
        runs[:, -1] += self.level - (runs[:, :-1] * self.centres).sum(axis=1)
        return runs.reshape(np.shape(X)) + 0.0

    def from_user(self, X: Array) -> Array:
        runs = np.array(X, np.float64).reshape(-1, len(self.gains) + 1)
        runs[:, -1] -= self.level - (runs[:, :-1] * self.centres).sum(axis=1)
        runs[:, :-1] /= np.where(self.gains > 0, self.gains, np.inf)
        return runs.reshape(np.shape(X))


@kernel
def _deviations(
    values: Array, indices: Array, pointers: Array, starts: Array, centres: Array, stored: Array,
    sums: Array, squares: Array,
) -> None:  # fmt: skip
    """Each agent's Σ (feature − centre) and Σ (feature − centre)²."""
    width = centres.size
    for i in range(sums.shape[0]):
        plain, squared = sums[i], squares[i]
        for j in range(width):
            plain[j] = squared[j] = stored[j] = 0.0
        if pointers.size == 0:
            for r in range(starts[i], starts[i + 1]):
                row = values[r * width :]
                for j in range(width):
                    plain[j] += row[j] - centres[j]
                    squared[j] += (row[j] - centres[j]) ** 2
            continue
        for entry in range(pointers[starts[i]], pointers[starts[i + 1]]):
            j = indices[entry]
            plain[j] += values[entry] - centres[j]
            squared[j] += (values[entry] - centres[j]) ** 2
            stored[j] += 1.0
        for j in range(width):
            zeros = starts[i + 1] - starts[i] - stored[j]
            plain[j] -= zeros * centres[j]
            squared[j] += zeros * centres[j] ** 2


@kernel
def _rescale(features: Array, centres: Array, gains: Array) -> None:
    for r in range(features.shape[0]):
        for j in range(features.shape[1]):
            features[r, j] = (features[r, j] - centres[j]) * gains[j]
