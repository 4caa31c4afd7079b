"""A linear model's objective, spread over agents.

With n rows in all, fᵢ = (N/n) Σ over agent i's rows of the loss + (λ/2)‖x‖², so that the mean of
the fᵢ is the usual objective however unevenly the rows are spread.
"""

import functools
from pathlib import Path
from typing import Any, cast

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.data.dealing import Dealt
from mpiqdcsg.data.table import Reading
from mpiqdcsg.interfaces import Array, Partition, Problem, WrappedProblem
from mpiqdcsg.losses import LOSSES
from mpiqdcsg.problems.linear import gram, reference
from mpiqdcsg.problems.linear.curvature import largest_eigenvalues
from mpiqdcsg.problems.linear.gradient import Gradient
from mpiqdcsg.problems.linear.model import Model, winners
from mpiqdcsg.problems.linear.rows import NOTHING, Rows
from mpiqdcsg.problems.linear.scaling import Statistics, Units


class Linear(Problem):
    def __init__(
        self,
        partition: Partition,
        dealt: Dealt,
        reading: Reading,
        l2: float | None,
        l1: float,
        standardize: bool | None,
    ) -> None:
        """Collective. It takes over the memory of what was dealt."""
        schema = self.schema = dealt.schema
        self.reading, self.dim, self.loss = reading, schema.dim, LOSSES[schema.loss]
        found = Statistics(partition, dealt.training)
        standardize = schema.columns is not None if standardize is None else standardize
        self.units = Units(found, centre_target=schema.classes is None) if standardize else None
        prepare = Rows if self.units is None else self.units.apply
        self.rows = prepare(dealt.training)
        self.held_out = prepare(dealt.held_out) if dealt.held_out else None

        self.weight = partition.total / found.rows
        self.mu = self.l2 = float((0.0 if l1 else 1 / found.rows) if l2 is None else l2)
        if l1:
            self.l1 = np.tile(np.append(np.full(schema.width, float(l1)), 0.0), schema.outputs)
        self.columns = found.columns(self.units, schema, self.l2)
        self.exact: gram.Gram | Gradient
        if schema.loss == "squared" and gram.pays(schema.width, found.stored, partition.total):
            self.exact = gram.Gram(self.rows, self.weight, self.l2)
            # By Weyl's inequality, which needs only one number from each agent.
            self.mu = max(
                self.l2, float(partition.sum(self.exact.least_eigenvalues())) / partition.total
            )
        else:
            self.exact = Gradient(self.rows, schema.loss, schema.outputs, self.weight, self.l2)
        central = dealt.central
        self.reference = partition.comm.run_on_root(
            lambda: (
                reference.optimum(prepare(central), schema, self.l2, self.l1) if central else None
            )
        )
        self.facts: dict[str, Any] = {
            "target": schema.target,
            "loss": schema.loss,
            "l2": self.l2,
            "standardize": standardize,
            "batch": "full",
            "rows": found.rows,
            "test_rows": int(partition.sum(self.held_out.counts)) if self.held_out else 0,
            "features": schema.width,
            "classes": schema.classes,
            "notes": dealt.notes + schema.remarks(found.rows, found.variances),
        }

    def batched(self, partition: Partition, batch: int, importance: bool, seed: int) -> Problem:
        """Collective. This problem, with gradients from `batch` rows an agent."""
        if batch >= partition.max(self.rows.counts[:, None])[0]:
            return cast(Problem, Batched(self, self.exact, batch))
        odds = NOTHING
        if importance:
            # Up to a factor, a bound on each row's gradient: anywhere, or else where ‖x‖ ≤ 1.
            norms = self.rows.norms()
            odds = norms if self.loss.bounded else norms * (norms + np.abs(self.rows.targets))
        objective = (self.rows, self.loss.name, self.schema.outputs, self.weight, self.l2)
        sample = Gradient(*objective, batch, rng.key(seed, "batch"), partition.agents, odds)
        return cast(Problem, Batched(self, sample, batch))

    def exact_gradient(self, X: Array) -> Array:
        return self.exact(X)

    def gradient(self, X: Array, k: int) -> Array:
        return self.exact(X)

    def value(self, X: Array) -> Array:
        return self.weight * self._losses(self.rows, X) + 0.5 * self.l2 * np.square(X).sum(axis=1)

    def heldout_loss(self, X: Array) -> Array | None:
        if self.held_out is None:
            return None
        counts = self.held_out.counts
        return self._losses(self.held_out, X) / np.where(counts > 0, counts, np.nan)

    def smoothness(self, x: Array) -> Array:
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
        # Standardized rows alone would not show that a whole column has changed its unit.
        return self.rows.digests(self.to_user(np.ones(self.dim)))

    def describe(self) -> dict[str, Any]:
        return dict(self.facts)

    def conclude(self, partition: Partition, X: Array, mean: Array, folder: Path) -> dict[str, Any]:
        partition.comm.run_on_root(lambda: self.model(mean).write(folder))
        shared = np.tile(mean, (len(partition.agents), 1))
        scores = self._score(partition, "train", self.rows, shared)
        return scores | (
            self._score(partition, "test", self.held_out, shared) if self.held_out else {}
        )

    @functools.cached_property
    def _spectra(self) -> Array:
        return largest_eigenvalues(self.rows)

    def _losses(self, rows: Rows, X: Array) -> Array:
        with np.errstate(all="ignore"):  # the monitor reports a run that diverges
            return rows.per_agent(self.loss.value(rows.scores(X), rows.targets))

    def _score(self, partition: Partition, name: str, rows: Rows, X: Array) -> dict[str, float]:
        scores = rows.scores(X)
        if self.schema.classes is None:
            terms = np.square(scores[0] - rows.targets)
        else:
            terms = winners(scores) == np.maximum(rows.targets, 0)
        total, count = partition.sum(np.column_stack([rows.per_agent(terms), rows.counts]))
        if self.schema.classes is None:
            return {f"{name}_rmse": float(np.sqrt(total / count))}
        return {f"{name}_accuracy": float(total / count)}


class Batched(WrappedProblem):
    def __init__(self, inner: Linear, gradient: gram.Gram | Gradient, batch: int) -> None:
        super().__init__(inner, gradient)
        self.batch, self.sampled = batch, gradient is not inner.exact

    def describe(self) -> dict[str, Any]:
        return self.inner.describe() | {"batch": self.batch}
