"""Agents with their own variables, who share resources:

    minimise  Σ costᵢ   subject to each agent's constraints,  Σ usageᵢ ≤ 0  and  Σ balanceᵢ = 0

They agree on the prices λ that solve the dual problem. Agent i's part of it has the prox

    λ = v + t·y,   where y minimises  costᵢ + v·y + (t/2)‖y‖²  with usageᵢ ≤ y, or balanceᵢ = y

That quadratic term makes the agent's own variables converge too, even in a linear programme.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mpiqdcsg.errors import InputError, RunError, blame
from mpiqdcsg.interfaces import Array, Partition, Problem, Terms, Verdict
from mpiqdcsg.problems.convex.program import Program, entries
from mpiqdcsg.vectors import norm

NOISE = 1e-9
"""The solver's, relative to a model's coefficients."""


class Prices(Terms):
    """x is λ times each resource's `units`, so that no resource's own unit matters."""

    columns = ("cost", "violation")

    def __init__(self, partition: Partition, programs: list[Program], names: list[str]) -> None:
        super().__init__(len(programs), programs[0].dim)
        self.programs, self.names, self.limits = programs, names, programs[0].inequalities
        sizes = np.array([[own.cost_size, *own.coefficient_sizes()] for own in programs])
        sizes = partition.sum(sizes, 20) / partition.total
        self.cost_unit, self.units = float(sizes[0]) or 1.0, np.where(sizes > 0, sizes, 1.0)[1:]
        self.curvatures[:] = 1 / self.cost_unit
        for own in programs:
            own.count_in(self.units)

    def apply(self, i: int, v: Array, step: float) -> Array:
        try:
            y = self.programs[i].minimiser(v, step)
        except RunError as error:
            raise RunError(f"agent {self.names[i]}: {error}.") from None
        return self._allowed(v + step * y)

    def solved(self) -> list[Program]:
        """Each at its last prox."""
        for i, step in enumerate(self.steps):
            self.apply(i, self.V[i], step)
        return self.programs

    def judge(
        self,
        partition: Partition,
        mean: Array,
        spread: float,
        scale: float,
        tolerance: float | None,
    ) -> Verdict:
        """The larger of the violation, and the cost's distance from the optimum, both relative."""
        costs, U = map(np.array, zip(*(own.values() for own in self.solved()), strict=True))
        prices, total = self._allowed(mean.copy()), partition.total
        sums = partition.sum(np.column_stack([costs, U]), 64)
        sizes = partition.sum(np.abs(np.column_stack([costs, U])), 20)
        cost, excess = float(sums[0]), np.abs(self._allowed(sums[1:].copy()))
        # A resource that nobody uses has no size of its own.
        used = np.maximum(sizes[1:], 1e-3 * sizes[1:].max() or 1.0)
        violation = float(((excess - NOISE * total) / used).max())
        size = max(abs(cost), 1e-3 * sizes[0])
        size = size if size > 1e3 * NOISE * total * self.cost_unit else self.cost_unit
        saving = float((np.abs(prices) * excess).sum())  # what the violation may be worth
        error, proved = max(violation, saving / size), False
        gap = abs(float((prices * sums[1:]).sum())) + spread * norm(sizes[1:])
        if tolerance is not None and error <= 10 * (tolerance or math.inf):
            # By weak duality, no feasible plan costs less than this.
            least = self._least(partition, 1.0, prices)
            gap, proved = (cost - least, True) if least > -math.inf else (gap, False)
        error, apart = max(error, gap / size), None
        if tolerance is not None and violation > tolerance and saving > size:
            apart = self._shortage(partition, prices / norm(prices), norm(sizes[1:]))
        noise = 0.0
        if tolerance is not None and tolerance < error < 1e-2:
            doubts = partition.sum(np.array([own.doubt() for own in self.programs]), 16)
            noise = float((doubts / used).max())
        worst = float((excess * self.units).max())
        return Verdict(error, norm(excess) / total, cost, proved, apart, worst, noise)

    def _least(self, partition: Partition, weight: float, prices: Array) -> float:
        """The minimum of Σ weight·costᵢ + prices·usageᵢ, over the agents' own constraints."""
        own = np.array([each.minimum(weight, prices) for each in self.programs])
        least = float(partition.sum(own, 64))
        return least if math.isfinite(least) else -math.inf

    def _shortage(self, partition: Partition, weights: Array, size: float) -> str | None:
        if not self._least(partition, 0.0, weights) > 100 * NOISE * size:
            return None
        worst = np.flatnonzero(np.abs(weights) >= 0.1 * np.abs(weights).max()).tolist()
        parts = [f"usage[{j}]" if j < self.limits else f"balance[{j - self.limits}]" for j in worst]
        return (
            "the problem is infeasible: whatever the agents do, some shared constraint fails, "
            f"chiefly among {', '.join(parts[:8])}{', …' * (len(parts) > 8)}"
        )

    def _allowed(self, prices: Array) -> Array:
        np.maximum(prices[: self.limits], 0.0, out=prices[: self.limits])
        return prices


class CoupledProblem(Problem):
    """It has no smooth part."""

    terms: Prices

    def __init__(self, partition: Partition, names: Sequence[str], local: Sequence[Any]) -> None:
        own = [names[agent] for agent in partition.agents]
        counts = partition.comm.run_or_raise_all(lambda: [*map(_counts, local, own, strict=True)])
        most = np.max(partition.allgather(counts), axis=0).tolist()
        programs = partition.comm.run_or_raise_all(
            lambda: [_compiled(model, name, most) for model, name in zip(local, own, strict=True)]
        )
        self.dim, self.terms = programs[0].dim, Prices(partition, programs, own)

    def exact_gradient(self, X: Array) -> Array:
        return np.zeros(X.shape)

    def smoothness(self, x: Array) -> Array:
        return self.terms.curvatures

    def to_user(self, X: Array) -> Array:
        return X / self.terms.units

    def from_user(self, X: Array) -> Array:
        return X * self.terms.units

    def describe(self) -> dict[str, Any]:
        return {"batch": "full"}

    def conclude(self, partition: Partition, X: Array, mean: Array, folder: Path) -> dict[str, Any]:
        return {"local": partition.to_root([own.named_values() for own in self.terms.solved()])}


def _counts(model: Any, name: str) -> list[int]:
    with _blamed(name):
        return [entries(model.usage), entries(model.balance)]


def _compiled(model: Any, name: str, counts: list[int]) -> Program:
    with _blamed(name):
        if not any(counts):
            raise InputError("Coupled needs usage or balance")
        usage = _for_each_resource("usage", model.usage, counts[0])
        balance = _for_each_resource("balance", model.balance, counts[1])
        return Program(model.cost, model.constraints, usage, balance)


def _for_each_resource(kind: str, given: Any, count: int) -> Any:
    if not entries(given) or (np.isscalar(given) and given == 0):
        return np.zeros(count) if count else None
    if entries(given) != count:
        raise InputError(
            f"another agent has {count} entries of {kind}, and it has {entries(given)}. Give one "
            "for each resource, with 0 where it uses none"
        )
    return given


@contextmanager
def _blamed(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"the model of agent {name}: {error}") from None
    except Exception as cause:  # cvxpy's own
        raise blame(f"the model of agent {name}", cause) from cause
