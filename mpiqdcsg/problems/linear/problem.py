"""A linear model's objective, spread over agents.

With n rows in all, fᵢ = (N/n) Σ over agent i's rows of the loss + (λ/2)‖w‖², so that the mean of
the fᵢ is the usual objective however unevenly the rows are spread.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.interfaces import (
    Array,
    Columns,
    MatrixSum,
    Partition,
    Prior,
    Problem,
    WrappedProblem,
)
from mpiqdcsg.problems.linear import bends, gram, hessian, inference, reference
from mpiqdcsg.problems.linear.certificate import LEAST_EIGENVALUE, Certificate
from mpiqdcsg.problems.linear.curvature import largest_eigenvalues
from mpiqdcsg.problems.linear.gradient import Gradient
from mpiqdcsg.problems.linear.model import Model
from mpiqdcsg.problems.linear.preparation import Prepared
from mpiqdcsg.problems.linear.rows import NOTHING, Rows
from mpiqdcsg.problems.linear.scores import scored


class Linear(Problem):
    columns: Columns

    def __init__(
        self, data: Prepared, rows: Rows, count: float, l2: float | None, l1: float
    ) -> None:
        """`count` is the weight of all agents' rows. Nothing is sent."""
        self.data = data
        self.schema = data.schema
        self.units = data.units
        self.columns = data.columns
        self.rows, self.held_out, self.count, self.dim = rows, data.held_out, count, data.schema.dim
        self.risk, self.penalty = data.risk(count, l2, l1), data.penalty(l1)
        self.exact: gram.Gram | Gradient = Gradient(rows, self.risk)
        self.mu = self._usable(self.risk.l2)
        self.facts = data.facts | {"l2": self.risk.l2, "l1": l1}
        self._variances: tuple[Array, int] | None = None

    @classmethod
    def whole(cls, partition: Partition, data: Prepared, l2: float | None, l1: float) -> Linear:
        """Collective. On all the rows, which are condensed where that pays."""
        problem = cls(data, data.rows, data.found.count, l2, l1)
        problem.columns = data.units.columns(data.found, problem.risk)
        schema, legacy = data.schema, data.reading.legacy
        if schema.loss == "squared" and gram.pays(schema.width, data.found.stored, partition.total):
            problem.exact = gram.Gram(data.rows, problem.risk)
            # By Weyl's inequality, which needs only one number from each agent.
            least = float(partition.sum(problem.exact.least_eigenvalues(), None if legacy else 40))
            least = least / partition.total * (1 if legacy else 1 - 1e-5)
            problem.mu = problem._usable(max(problem.risk.l2, least))
        return problem

    def on_rows(self, chosen: Array, count: float, l2: float | None, l1: float) -> Linear:
        return Linear(self.data, self.rows.reweighted(chosen), count, l2, l1)

    def batched(self, partition: Partition, batch: int, importance: bool, seed: int) -> Problem:
        """Collective. This problem, with gradients from `batch` rows an agent."""
        if batch >= partition.max(self.rows.counts):
            return cast(Problem, Batched(self, self.exact, batch))
        odds = NOTHING
        if importance:
            # Up to a factor, a bound on each row's gradient: anywhere, or else where ‖x‖ ≤ 1.
            norms = self.rows.norms()
            odds = norms if self.risk.loss.bounded else norms * (norms + np.abs(self.rows.targets))
        sample = Gradient(
            self.rows, self.risk, batch, rng.key(seed, "batch"), partition.agents, odds
        )
        return cast(Problem, Batched(self, sample, batch))

    def exact_gradient(self, X: Array) -> Array:
        return self.exact(X)

    def gradient(self, X: Array, k: int) -> Array:
        return self.exact(X)

    def degenerate(self, partition: Partition) -> bool:
        rows, dim = self.rows, self.rows.width + 1
        if (
            self.mu > 0
            or self.data.found.rows < dim
            or not hessian.affordable(partition.total, self.data.found.rows, dim)
        ):
            return self.mu <= 0
        moments = hessian.of_agents(rows, rows.weighted(np.ones((1, len(rows.targets)))))
        if partition.max(np.array([hessian.is_regular(own) for own in moments], float), 16):
            return False

        def flat(total: MatrixSum) -> list[bool]:
            used = total.H.diagonal() > 0
            return [hessian.inverse_root(total, used)[0].shape[1] < used.sum()]

        return bool(hessian.decided(partition, moments, flat, 1, lambda found: found[0])[0])

    def hessians(self, X: Array) -> Array:
        return (
            self.exact.H
            if isinstance(self.exact, gram.Gram)
            else bends.hessians(self.rows, self.risk, X)
        )

    def value(self, X: Array) -> Array:
        penalty = 0.5 * (self.risk.ridge(self.schema.width) * np.square(X)).sum(axis=1)
        return self.risk.weight * self._losses(self.rows, X) + penalty

    def losses(self, X: Array, chosen: Array) -> Array:
        """Each agent's weighted sum over these of its rows."""
        return self._losses(self.rows.reweighted(chosen), X)

    def constant_value(self, partition: Partition) -> float:
        rows, loss, outputs = self.rows, self.risk.loss, self.schema.outputs
        lines = (rows.targets == k for k in range(outputs)) if outputs > 1 else [rows.targets]
        sums = partition.sum(np.column_stack([rows.totals(line) for line in lines]))
        x = np.zeros((outputs, rows.width + 1))
        if not (loss.logarithmic and self.units.level):  # else the level is that constant
            with np.errstate(divide="ignore"):  # a class whose rows are all held out
                x[:, -1] = loss.constant(sums / self.count).clip(-1e300, 1e300)
        scores = np.broadcast_to(x[:, -1:], (outputs, len(rows.targets)))
        losses = loss.value(scores + rows.shifts if rows.shifts.size else scores, rows.targets)
        return float(partition.sum(rows.totals(losses))) / self.count

    def certifier(self, partition: Partition) -> Certificate:
        parts = (
            self.rows,
            self.count,
            self.data.found.rows,
            self.risk,
            self.units,
            self.columns,
            self.schema,
        )
        return Certificate(partition, *parts, self.mu, self.penalty is not None)

    def heldout_loss(self, X: Array) -> Array | None:
        if self.held_out is None:
            return None
        counts = self.held_out.totals(np.ones(len(self.held_out.targets)))
        return self._losses(self.held_out, X) / np.where(counts > 0, counts, np.nan)

    def smoothness(self, x: Array) -> Array:
        risk, rows = self.risk, self.rows
        if risk.loss.logarithmic:  # no bound holds everywhere, so this is one near x
            bends = 4 * np.exp(rows.scores(np.tile(x, (len(rows.counts), 1)))[0])
            spectra = risk.weight * largest_eigenvalues(rows, rows.weighted(bends))
        else:
            spectra = risk.loss.curvature * risk.weight * self._spectra
        return spectra + max(risk.l2, risk.intercept_l2)

    def optimum(self) -> Array | None:
        return self._reference

    def to_user(self, X: Array) -> Array:
        found = self.units.to_user(X)
        if bounds := self.data.choices.bounds:  # rounding must not carry a weight past one
            weights = found.reshape(-1, self.schema.width + 1)[:, :-1]
            weights.clip(*bounds, out=weights)
        return found

    def from_user(self, X: Array) -> Array:
        return self.units.from_user(X)

    def model(self, mean: Array) -> Model:
        """The model at a point of the objective (not yet in the data's own units)."""
        coefficients = np.array(self.to_user(mean)).reshape(self.schema.outputs, -1)
        return Model(self.schema, coefficients, self.data.reading)

    def fingerprints(self) -> list[str]:
        # Standardized rows alone would not show that a whole column has changed its unit.
        return self.rows.digests(self.units.undone(np.ones(self.dim), self.units.level))

    def names(self) -> Any:
        schema = self.schema
        return [schema.target, schema.classes, schema.columns, schema.references]

    def describe(self) -> dict[str, Any]:
        return dict(self.facts)

    def infer(self, sums: Partition, X: Array, roots: Callable[[], Mapping[int, Array]]) -> None:
        if self.data.choices.inference:
            least = sums.known.get(LEAST_EIGENVALUE)
            least = self.mu / self.certifier(sums).scale.max() ** 2 if least is None else least
            self._variances = inference.variances(
                sums, self.rows, self.risk.loss, X, self.units, Prior(roots(), least)
            )

    def conclude(self, partition: Partition, X: Array, mean: Array, folder: Path) -> dict[str, Any]:
        facts, model, wanted = dict[str, Any](), self.model(mean), self.data.choices.inference
        middle = mean[self.rows.width] + (self.columns.means * mean[: self.rows.width]).sum()
        told = partition.comm.to_root(self._variances) if wanted else []
        for name, rows in {"train": self.rows, "test": self.held_out}.items():
            if rows and (found := scored(partition, rows, self.risk.loss, mean, middle, wanted)):
                facts |= {f"{name}_{score}": value for score, value in found[1].items()}
                if name == "train" and (variances := next(filter(None, told), None)):
                    coefficients = model.coefficients[0]
                    columns, more = inference.table(
                        self.risk.loss, coefficients, variances, found[0]
                    )
                    model, facts = replace(model, inference=columns), facts | more
        partition.comm.run_on_root(lambda: model.write(folder))
        return facts

    def _usable(self, mu: float) -> float:
        return mu if self.units.intercept == "penalized" else min(mu, self.risk.loss.curvature)

    @functools.cached_property
    def _spectra(self) -> Array:
        return largest_eigenvalues(self.rows, self.rows.weights)

    @functools.cached_property
    def _reference(self) -> Array | None:
        if (rows := self.data.take_central()) is None:
            return None
        return reference.optimum(rows, self.risk, self.penalty, self.units.shiftless)

    def _losses(self, rows: Rows, X: Array) -> Array:
        with np.errstate(all="ignore"):  # the monitor reports a run that diverges
            return rows.totals(self.risk.loss.value(rows.scores(X), rows.targets))


class Batched(WrappedProblem):
    def __init__(self, inner: Linear, gradient: gram.Gram | Gradient, batch: int) -> None:
        super().__init__(inner, gradient)
        self.batch, self.sampled = batch, gradient is not inner.exact

    def describe(self) -> dict[str, Any]:
        return self.inner.describe() | {"batch": self.batch}
