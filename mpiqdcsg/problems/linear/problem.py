"""A linear model's objective, spread over agents.

With n rows in all, fᵢ = (N/n) Σ over agent i's rows of the loss + (λ/2)‖x‖², so that the mean of
the fᵢ is the usual objective however unevenly the rows are spread.
"""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mpiqdcsg.interfaces import Array, Block, Columns, Problem
from mpiqdcsg.problems.data.matrix import Sparse
from mpiqdcsg.problems.data.schema import Schema
from mpiqdcsg.problems.data.table import Reading
from mpiqdcsg.problems.linear.curvature import largest_eigenvalues
from mpiqdcsg.problems.linear.model import Model, winners
from mpiqdcsg.problems.linear.rows import Rows
from mpiqdcsg.problems.linear.scaling import Units
from mpiqdcsg.problems.losses import LOSSES


@dataclass(eq=False, repr=False, kw_only=True)
class Linear(Problem):
    """Made by `load`."""

    schema: Schema
    reading: Reading
    units: Units | None
    rows: Rows
    held_out: Rows | None
    weight: float
    """N/n."""
    l2: float
    exact: Callable[[Array], Array]
    sample: Callable[[Array, int], Array]
    facts: dict[str, Any]
    reference: Array | None
    mu: float
    sampled: bool
    l1: Array | None
    columns: Columns | None

    def __post_init__(self) -> None:
        self.dim = self.schema.outputs * (self.schema.width + 1)
        self.loss = LOSSES[self.schema.loss]

    def exact_gradient(self, X: Array) -> Array:
        return self.exact(X)

    def gradient(self, X: Array, k: int) -> Array:
        return self.sample(X, k)

    def value(self, X: Array) -> Array:
        return self.weight * self._losses(self.rows, X) + 0.5 * self.l2 * np.square(X).sum(axis=1)

    def heldout_loss(self, X: Array) -> Array | None:
        """Each agent's mean loss on its own held-out rows; NaN for an agent that has none."""
        if self.held_out is None:
            return None
        counts = self.held_out.counts
        return self._losses(self.held_out, X) / np.where(counts > 0, counts, np.nan)

    def smoothness(self) -> Array:
        return self.loss.curvature * self.weight * self._spectra + self.l2

    def optimum(self) -> Array | None:
        return self.reference

    def to_user(self, X: Array) -> Array:
        return X if self.units is None else self.units.to_user(X)

    def from_user(self, X: Array) -> Array:
        return X if self.units is None else self.units.from_user(X)

    def model(self, mean: Array) -> Model:
        """The model at a point of the objective (not yet in the data's own units)."""
        coefficients = np.array(self.to_user(mean)).reshape(self.schema.outputs, -1)
        return Model(self.schema, coefficients, self.reading)

    def fingerprints(self) -> list[str]:
        rows, found = self.rows, []
        # Standardized rows alone would not show that a whole column has changed its unit.
        common = hashlib.sha256(self.to_user(np.ones(self.dim)))
        for first, last in zip(rows.starts, rows.starts[1:], strict=False):
            digest = common.copy()
            digest.update(rows.targets[first:last])
            if isinstance(rows.features, Sparse):
                pointers = rows.features.pointers[first : last + 1]
                digest.update(np.diff(pointers))
                digest.update(rows.features.indices[pointers[0] : pointers[-1]])
                digest.update(rows.features.values[pointers[0] : pointers[-1]])
            else:
                digest.update(rows.features[first:last])
            found.append(digest.hexdigest()[:16])
        return found

    def describe(self) -> dict[str, Any]:
        return dict(self.facts)

    def conclude(self, block: Block, X: Array, mean: Array, folder: Path) -> dict[str, Any]:
        block.share(lambda: self.model(mean).write(folder))
        shared = np.tile(mean, (len(block.agents), 1))
        scores = self._score(block, "train", self.rows, shared)
        return scores | (self._score(block, "test", self.held_out, shared) if self.held_out else {})

    @functools.cached_property
    def _spectra(self) -> Array:
        return largest_eigenvalues(self.rows)

    def _losses(self, rows: Rows, X: Array) -> Array:
        with np.errstate(all="ignore"):  # the monitor reports a run that diverges
            return rows.per_agent(self.loss.value(rows.scores(X), rows.targets))

    def _score(self, block: Block, name: str, rows: Rows, X: Array) -> dict[str, float]:
        scores = rows.scores(X)
        if self.schema.classes is None:
            terms = np.square(scores[0] - rows.targets)
        else:
            terms = winners(scores) == np.maximum(rows.targets, 0)
        total, count = block.sum(np.column_stack([rows.per_agent(terms), rows.counts]))
        if self.schema.classes is None:
            return {f"{name}_rmse": float(np.sqrt(total / count))}
        return {f"{name}_accuracy": float(total / count)}
