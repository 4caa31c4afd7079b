"""A proven bound on how far a linear model's coefficients are from the optimum.

If ∇²f ⪰ M between x and x*, then ‖x − x*‖ in M's norm is at most ‖∇f(x)‖ in M⁻¹'s. A loss bends
less far from the data, so M holds only while no row's score moves by more than a radius. A bound
that keeps every score within that radius is a proof, because f is convex.

The error is the largest of three relative ones: of all coefficients in the data's units, of the
weights alone, and of the weights times their columns' spreads. So no large number hides the others.
"""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mpiqdcsg.data.schema import Schema, listing
from mpiqdcsg.interfaces import Accuracy, Array, Columns, MatrixSum, Partition, Point
from mpiqdcsg.problems.linear import hessian
from mpiqdcsg.problems.linear.risk import Risk
from mpiqdcsg.problems.linear.rows import Rows, chunks
from mpiqdcsg.problems.linear.scaling import Units
from mpiqdcsg.vectors import norm, ratio, squares

RADIUS = 0.1
"""In the loss's unit."""
LOOSE = 1e6
"""A bound from the penalty that is this many times the residual gives way to the Hessian's."""
LEAST_EIGENVALUE = "least eigenvalue"
"""The name under which agents know about that of the last Hessian, scaled to a unit diagonal."""
EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Bound:
    distances: Array
    """From x̄ to x*, in each of the three norms."""
    proven: bool
    premature: bool
    """Whether all that it lacks of a proof is that x̄ is still too far."""


@dataclass
class Certificate:
    """Implements `interfaces.Certifier`."""

    partition: Partition
    rows: Rows
    count: float
    """The total weight of all agents' rows."""
    stored_rows: int
    risk: Risk
    units: Units
    columns: Columns
    schema: Schema
    mu: float
    """The weights' strong convexity; and the intercepts' too, unless they are free."""
    lasso: bool

    def accuracy(self, point: Point, tolerance: float, in_full: bool) -> Accuracy:
        size, apart = norm(self.scale * point.mean), point.X - point.mean
        spreads = np.column_stack([self._norms(apart), np.sqrt(squares(self.scale * apart))])
        spreads = spreads[0] if point.agreed else self.partition.max(spreads, 20)
        slope = ratio(norm(point.gradient / self.scale), size)
        residual = slope + ratio(spreads[3], size)
        plain = not (self.risk.loss.logarithmic or self.rows.weights.size)
        all_right = plain and point.objective * self.count < math.log(2)
        if self._unbounded and all_right:
            return Accuracy(residual, math.inf, cause=self._separable, hopeless=True)
        # Where classes are separable, the agents drift apart while the gradient falls.
        due = residual <= tolerance or (self._decaying and slope <= tolerance / 10)
        if not math.isfinite(residual + point.objective) or not (in_full or due):
            return Accuracy(residual, residual)

        lengths, margins = self._lengths(point.mean, size), spreads[:3] + self._rounding(point.mean)

        # Far from the data a loss is straight, so a slope that is small beside x shows nothing.
        estimate = max(residual, norm(point.gradient / self.scale) / (10 * self.risk.loss.unit))

        def judged(bound: Bound) -> Accuracy:
            error = max(
                residual if bound.proven else estimate,
                *map(ratio, bound.distances + margins, lengths, strict=True),
            )
            # Where a proof is to be had, an estimate must not stop the run.
            return Accuracy(residual, max(error, 2 * tolerance * bound.premature), bound.proven)

        scores = self._scores(point.mean)
        curvatures = self._curvatures(scores)
        noise = (
            EPSILON
            * self.scale
            * (size + min(math.sqrt(2 * point.objective), 10 * self.risk.loss.unit))
        )
        best = Accuracy(residual, estimate)
        if self.mu > 0:
            gradient = np.abs(point.gradient) + noise
            slopes = norm(gradient * self._weights), norm(gradient * ~self._weights)
            best = judged(self._by_penalty(norm(gradient), *slopes, curvatures))
            if best.error <= max(tolerance, residual * min(LOOSE, 1e13 * (tolerance or 1))):
                return best
        if not hessian.affordable(self.partition.total, self.stored_rows, len(noise)):
            return best

        bound, step, alike = self._by_hessian(point, noise, curvatures)
        found = judged(bound)
        if self.mu <= 0 or (found.certified and (not best.certified or found.error < best.error)):
            best = found
        if step is not None and self._separates(scores, step):
            error, hopeless = max(best.error, 1.0), self._unbounded or slope < 1e-10
            return Accuracy(residual, error, cause=self._separable, hopeless=hopeless)
        if not alike or self.lasso or estimate > 1e-3:
            return best
        if not (self.risk.l2 or bound.proven or bound.premature):
            note = (
                f"The data does not determine the weights of: {alike}. "
                "A positive --l2 makes them unique."
            )
            return replace(best, notes=[note])
        cure = "raise --l2" if self.units.standardized else "use --standardize"
        cause = f"These columns nearly repeat others: {alike}. Leave some out, or {cure}"
        return replace(best, cause=cause)

    def bound(self, x: Array, slope: float, tolerance: float) -> Accuracy:
        size = norm(self.scale * x)
        slope += 2 * EPSILON * norm(self.scale) * size
        curvatures = self._curvatures(self._scores(x)) if self._local else None
        bound = self._by_penalty(slope, slope, slope, curvatures)
        distances = bound.distances + self._rounding(x)
        error = max(map(ratio, distances, self._lengths(x, size), strict=True))
        return Accuracy(error, max(error, 2 * tolerance * bound.premature), bound.proven)

    def distances(self, x: Array, X: Array) -> Array:
        lengths = self._lengths(x, norm(self.scale * x))
        return (self._norms(X - x) / np.maximum(lengths, 1e-300)).max(axis=1)

    def _scores(self, x: Array) -> Array:
        return self.rows.scores(np.tile(x, (len(self.rows.counts), 1)))

    def _curvatures(self, scores: Array) -> Array:
        loss = self.risk.loss
        least = loss.least_curvature(scores, self.rows.targets, RADIUS * loss.unit)
        return self.rows.weighted(least) / self.count

    @property
    def _local(self) -> bool:
        """Whether μ holds only near x."""
        return self.units.intercept == "free" and self.risk.loss.unit < math.inf

    def _lengths(self, x: Array, size: float) -> Array:
        """What the three errors are relative to. Weights that are all 0 have no relative error."""
        _, users, scaled = self._norms(x[None])[0]
        weights = (users, scaled) if scaled > 1e-13 * size else (math.inf, math.inf)
        return np.array([norm(self.units.to_user(x)), *weights])

    def _rounding(self, x: Array) -> Array:
        """In the data's units, an intercept is a difference of terms that may be far larger."""
        terms = self.units.change(x).reshape(self.risk.outputs, -1)[:, :-1] * self.units.centres
        return np.array([EPSILON * (abs(self.units.level) + np.abs(terms).sum()), 0, 0])

    @cached_property
    def scale(self) -> Array:
        """The root of the diagonal of a bound on the Hessian."""
        columns = self.columns
        moments = np.tile(np.append(columns.variances + columns.means**2, 1.0), columns.outputs)
        diagonal = columns.curvature * moments + self.risk.ridge(self.rows.width)
        return np.sqrt(np.where(diagonal > 0, diagonal, 1.0))

    @cached_property
    def _weights(self) -> Array:
        return np.tile(np.arange(self.rows.width + 1) < self.rows.width, self.risk.outputs)

    def _norms(self, changes: Array) -> Array:
        """The three norms of each row."""
        users = self.units.change(changes)
        parts = users, users * self._weights, changes * (self.scale * self._weights)
        return np.sqrt(np.column_stack([squares(part) for part in parts]))

    def _by_penalty(
        self, slope: float, of_weights: float, of_intercepts: float, curvatures: Array | None
    ) -> Bound:
        """From μ and a few sums. With a free intercept, let S be the least eigenvalue of the
        intercepts' block, and Λ the trace of the weights'. Then ‖Δc‖²S ≤ (1 + Λ/μ)‖Δx‖², in M."""
        rows, local, reach = self.rows, self._local, 0.0
        per_weight = per_intercept = 1 / math.sqrt(self.mu)
        if local:
            assert curvatures is not None
            per_intercept, reach = self._intercept_gain(curvatures)
        elif self.units.intercept == "free":  # least squares on centred columns
            per_intercept = 1.0
        energy = of_weights * per_weight + of_intercepts * per_intercept
        if not local:
            energy = min(energy, slope * max(per_weight, per_intercept))
        weights, intercepts, units = energy * per_weight, energy * per_intercept, self.units
        users = weights * units.gains.max(initial=0)
        whole = math.hypot(users, intercepts + weights * norm(units.gains * units.centres))
        scaled = weights * self.scale[: rows.width].max(initial=0)
        proven = not local or self._within_radius(reach * weights + intercepts)
        return Bound(np.array([whole, users, scaled]), proven, not proven)

    def _intercept_gain(self, curvatures: Array) -> Array:
        """√((1 + Λ/μ)/S), and a bound on the longest row."""
        rows, outputs, lengths = self.rows, len(curvatures), self._row_lengths
        upper, blocks = np.triu_indices(outputs), hessian.of_agents(rows, curvatures, whole=False)
        traces = rows.per_agent(curvatures.sum(axis=0) * lengths**2)
        longest = rows.largest(lengths) ** 2
        bits, rounding = (24, 2e-2) if outputs == 1 else (56, 1e-11)
        total: Any = self.partition.reduce(
            np.column_stack([traces, longest, blocks[:, *upper]]), bits
        )

        def gain() -> list[float]:
            block = np.zeros((outputs, outputs))
            block[upper] = total[2:]
            least = np.linalg.eigvalsh(block, "U")[int(outputs > 1)]  # softmax ignores a shift
            least, (trace, reach) = least - rounding * block.trace(), total[:2] * (1 + rounding)
            return [math.sqrt((1 + trace / self.mu) / max(least, 1e-30)), math.sqrt(reach)]

        return self.partition.broadcast(gain, 2, 16)

    def _by_hessian(
        self, point: Point, noise: Array, curvatures: Array
    ) -> tuple[Bound, Array | None, str]:
        """The bound; Newton's step, if it may show that classes separate; and the features along
        which the objective is nearly flat. The root finds them, and sends only what is needed."""
        partition, reach, kept = self.partition, self._scaled_reach(), list[Array]()

        free: Any = np.ix_(*2 * [~self._held(point)[0]])

        def verdict(total: MatrixSum) -> list[float]:
            whole = np.zeros((len(noise), len(noise)))
            whole[free] = total.H
            bound, *kept[:] = self._from_matrix(total._replace(H=whole), point, noise, reach)
            least = 1 / max(np.square(kept[2]).sum(), 1.0) if bound.proven else 0.0
            return [*bound.distances, bound.proven, bound.premature, bool(kept[1].any()), least]

        H = hessian.of_agents(self.rows, curvatures)[:, *free]
        found = hessian.decided(partition, H, verdict, 7, lambda found: not found[3:5].any())
        partition.known[LEAST_EIGENVALUE] = float(found[6])
        bound, step, names = Bound(found[:3], bool(found[3]), bool(found[4])), None, []
        if self._decaying and not bound.proven:
            step = partition.broadcast(lambda: kept[0], len(noise), 48)
        if found[5]:
            flat = partition.broadcast(lambda: kept[1], self.rows.width + 1, 12)
            names = list(itertools.compress(self.schema.names(), flat))
        return bound, step, listing(names)

    def _from_matrix(
        self, total: MatrixSum, point: Point, noise: Array, reach: float
    ) -> tuple[Bound, Array, Array, Array]:
        outputs, run = self.risk.outputs, self.rows.width + 1
        shift = np.diag(self.units.shiftless * self.scale[:run] ** 2)
        H = (
            total.H
            + np.diag(self.risk.ridge(run - 1))
            + np.kron(np.ones((outputs, outputs)), shift)
        )
        held, safe = self._held(point)
        R, level = hessian.inverse_root(total._replace(H=H), ~held)
        gradient = point.gradient
        energy = norm(gradient @ R) + norm(np.sqrt(squares(R)) * noise)
        distances = energy * np.sqrt(squares(self._norms(R.T).T))
        moved = energy * reach * norm(self.scale * np.sqrt(squares(R)))
        flat = np.square(level).sum(axis=1).reshape(outputs, run).max(axis=0) > 1e-4
        regular = R.shape[1] == len(R) - held.sum()
        near = self._within_radius(moved) and bool(moved <= safe or not held.any())
        bound = Bound(distances, regular and near, regular and not near)
        # Where x has already gone so far that the loss is flat, it shows the way by itself.
        roots = np.sqrt(np.where(H.diagonal() > 0, H.diagonal(), 1.0))
        step = level @ ((roots * point.mean) @ level) / roots - R @ (gradient @ R)
        return bound, step, flat, R * roots[:, None]

    def _held(self, point: Point) -> tuple[Array, float]:
        """The weights that stay on their kinks, while no score moves by more than a distance."""
        loss = self.risk.loss
        spare = 1e2 if loss.logarithmic or self.rows.weights.size else 2.0  # `scale` is typical
        room = point.slack / (spare * self.scale * math.sqrt(loss.curvature))
        safe = min(1e-4 * norm(self.scale * point.mean), room.max() / 50)
        return room > safe, safe

    def _within_radius(self, moved: float) -> bool:
        return bool(moved <= RADIUS * self.risk.loss.unit)

    def _separates(self, scores: Array, step: Array) -> bool:
        """Whether the step moves some scores far, and many more like it would harm no row."""
        rows, value = self.rows, self.risk.loss.value
        change = rows.products(np.tile(step, (len(rows.counts), 1)))
        rise = rows.weighted(
            value(scores + 20 * change, rows.targets) - value(scores, rows.targets)
        )
        own = np.column_stack([rows.largest(np.abs(change).max(axis=0)), rows.largest(rise)])
        moved, harm = self.partition.max(own, 16)
        return bool(moved > RADIUS and harm < 1e-3)

    @property
    def _decaying(self) -> bool:
        """Whether a row's loss falls for ever as its margin grows."""
        loss = self.risk.loss
        return loss.logarithmic or (loss.bounded and loss.target != "number")

    @property
    def _unbounded(self) -> bool:
        return self._decaying and not self.risk.l2 and not self.lasso

    @property
    def _separable(self) -> str:
        cure = (
            "no optimum exists. Give a positive --l2"
            if self._unbounded
            else "the weights grow very large. Use --standardize, or raise --l2"
        )
        rows = "rows whose counts are 0" if self.risk.loss.logarithmic else "of the classes' rows"
        return f"The features separate some {rows}, so {cure}"

    @cached_property
    def _row_lengths(self) -> Array:
        return self.rows.norms()

    def _scaled_reach(self) -> float:
        """The longest row, in units of `scale`."""
        if "reach" not in (known := self.partition.known):
            rows, scale = self.rows, self.scale[: self.rows.width + 1]
            lengths = [
                squares(rows.written_out(some) / scale) for some in chunks(0, len(rows.targets))
            ]
            own = np.sqrt(rows.largest(np.concatenate(lengths)))
            known["reach"] = float(self.partition.max(own, 16))
        return known["reach"]
