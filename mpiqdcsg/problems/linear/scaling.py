"""Column statistics over all agents, and the standardized units that they define."""

from dataclasses import dataclass

import numpy as np

from mpiqdcsg.interfaces import Array, Block
from mpiqdcsg.jit import kernel
from mpiqdcsg.problems.data.dealing import Portion
from mpiqdcsg.problems.data.matrix import Sparse
from mpiqdcsg.problems.linear.rows import Rows


@dataclass(frozen=True)
class Moments:
    means: Array
    variances: Array
    local_means: Array
    """For each agent here, the mean over its rows of each feature less `means`."""
    local_squares: Array
    """Likewise, the mean of the square of that."""


def moments(block: Block, portion: Portion, total: int) -> Moments:
    """Two passes, so that a mean far larger than the spread costs no digits."""
    rows = Rows(portion)
    sums, squares = np.empty((2, len(rows.counts), rows.width))
    stored, means = np.empty(rows.width), np.zeros(rows.width)
    for _ in range(2):
        _deviations(*rows.matrix[:3], rows.starts, means, stored, sums, squares)
        shift = block.sum(sums) / total
        means = means + shift
    variances = block.sum(squares) / total - shift**2
    variances[variances <= (4 * np.finfo(float).eps * means) ** 2] = 0.0
    sums /= rows.counts[:, None]
    squares /= rows.counts[:, None]
    squares -= shift * (2 * sums - shift)
    return Moments(means, variances, sums - shift, np.maximum(squares, 0.0, out=squares))


@dataclass(frozen=True)
class Units:
    """The model sees (feature − centre)·gain, and target − level. A constant feature has gain 0."""

    centres: Array
    gains: Array
    level: float

    @classmethod
    def standard(cls, found: Moments, level: float) -> "Units":
        spread = np.sqrt(found.variances)
        return cls(
            found.means, np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0), level
        )

    def apply(self, portion: Portion) -> Rows:
        """The rows in these units. The portion's memory is taken over."""
        features = portion.features
        portion.targets -= self.level
        if not isinstance(features, Sparse):
            _rescale(features, self.centres, self.gains)
            return Rows(portion)
        features.values *= self.gains[features.indices]
        return Rows(portion, self.centres * self.gains)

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
