"""From the settings of a run to its plan."""

import math
import os
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from mpiqdcsg.api.solving import with_config
from mpiqdcsg.engine.assembly import Job
from mpiqdcsg.engine.execution import single_threaded
from mpiqdcsg.engine.monitoring import TEST_BITS
from mpiqdcsg.experiments.plan import pilot as pilots
from mpiqdcsg.experiments.plan.advice import WORTH_A_CHANGE, Adviser
from mpiqdcsg.experiments.plan.cost import FREE, Cost, CostModel
from mpiqdcsg.experiments.plan.job import PlannedJob
from mpiqdcsg.experiments.plan.pilot import Curve
from mpiqdcsg.experiments.plan.sweep_cost import SweepCostModel
from mpiqdcsg.experiments.plan.theorem import theorem_1
from mpiqdcsg.link import Link
from mpiqdcsg.settings import checked, validate
from mpiqdcsg.settings.planning import OPTIONS
from mpiqdcsg.transport import Comm

NUMBERS = 1 << 22
"""Agents × dimension, from which the constants of the paper's problem are derived."""
INTERPRETER_BYTES = 150e6
"""About what Python, MPI and the libraries take on a rank, before it holds anything."""


@dataclass
class Plan:
    """A prediction. Times are in seconds, and leave out start-up and the monitor."""

    settings: dict[str, Any]
    """As in a run's summary."""
    constants: dict[str, Any]
    """The algorithm's, with the problem's `mu` and `smoothness`."""
    ranks: int
    dim: int
    links: int
    """Each way counts."""
    degree: int
    """The largest."""
    gap: float
    frame_bytes: int
    rounds: int
    basis: str
    """Where `rounds` comes from: `fixed`, `budget`, `pilot`, `extrapolated` or `formula`."""
    link: Link
    cost: Cost
    """Of a round, on the busiest rank."""
    memory_bytes: float
    theorem_1: dict[str, float] | None
    rounds_in_budget: int | None
    notes: list[str]
    seconds_by_bits: dict[int, float] = field(default_factory=dict)
    best_batch: int | str | None = None
    best_local_steps: int | None = None
    sums_bits: int = 0
    """What set-up puts on a link, and about what the stop test does."""

    @property
    def seconds(self) -> float:
        return self.rounds * self.cost.seconds

    @property
    def bits_per_link(self) -> int:
        return round(self.rounds * self.cost.link_bits) + self.sums_bits

    @property
    def best_bits(self) -> int | None:
        if not (times := self.seconds_by_bits):
            return None
        best = min(times, key=times.__getitem__)
        return best if times[best] < WORTH_A_CHANGE * self.seconds else self.settings["bits"]


def plan(config: str | os.PathLike[str] | None = None, /, **settings: Any) -> Plan:
    """Predict what `solve` would do with these settings. It runs in this process alone.

    Beside those, it takes `ranks`, `time_budget` and `pilot`.
    """
    with Comm.alone() as comm, single_threaded():
        checked(settings, OPTIONS)  # first, for `--latency 5 ms` makes "ms" the file
        defaults = {name: option.default for name, option in OPTIONS.items()}
        given = checked(defaults | with_config(comm, config, settings), OPTIONS)
        own: dict[str, Any] = {name: given.pop(name, None) for name in OPTIONS}
        planned = PlannedJob(comm, validate(given), own["ranks"])
        model = SweepCostModel if planned.method.algorithm.report else CostModel
        costs = model(planned, Link(*planned.settings.link))
        return _forecast(costs, own["time_budget"], own["pilot"])


def _forecast(costs: CostModel | SweepCostModel, budget: float | None, effort: float) -> Plan:
    planned, network = costs.planned, costs.planned.network
    job = planned.job(NUMBERS)
    sums_bits = planned.problem_bits + job.channels.busiest_on_tree()[0]
    if job.tolerance and not job.algorithm.report:
        sums_bits += TEST_BITS * (planned.dim + 10)
    notes = [*network.notes, *job.problem.describe().get("notes", [])]
    if job.problem.dim < planned.dim or not planned.whole:
        notes.append("The job is large, so its constants are derived from a part of it.")
    last, course = job.limits()[0], None
    if effort and planned.whole and last:
        course = pilots.run_pilot(planned.job(pilots.NUMBERS), last, effort / 2, job.tolerance or 0)
        if course.diverged:
            notes.append(f"The pilot diverged by round {course.last:,}, and so would the run.")
            course = None
    rounds, basis = _rounds(job, course)
    if rounds > last:
        notes.append(f"The run would stop after {last:,} rounds, short of its tolerance.")
    rounds = math.ceil(min(rounds, last))

    memory = INTERPRETER_BYTES + costs.memory() + _shared_bytes(planned)
    cost = _mean_cost(costs, rounds)
    fitting = None if budget is None else int(budget / cost.seconds)
    if fitting is not None and not job.tolerance and planned.settings.iterations is None:
        rounds, basis = fitting, "budget"
    constants = {"mu": job.problem.mu, "smoothness": job.algorithm.setup.smoothness}
    found = Plan(
        settings=job.resolved() | ({"dim": planned.dim} if planned.on_paper else {}),
        constants=constants | job.algorithm.resolved,
        ranks=planned.ranks,
        dim=planned.dim,
        links=len(network.sources),
        degree=int(np.bincount(network.sources, minlength=1).max()),
        gap=network.constants["gap"],
        frame_bytes=costs.frame_bytes(costs.job()),
        rounds=rounds,
        basis=basis,
        link=costs.link,
        cost=cost,
        memory_bytes=memory,
        theorem_1=theorem_1(job, planned.dim, rounds),
        rounds_in_budget=fitting,
        notes=notes,
        sums_bits=sums_bits,
    )
    if course and rounds:
        h = job.algorithm.resolved.get("h", 0)
        _advise(found, job, Adviser(costs, course, rounds, cost.seconds, h, effort / 4))
    return found


def _rounds(job: Job, course: Curve | None) -> tuple[float, str]:
    if not job.tolerance:
        return job.limits()[0], "fixed"
    if course and course.errors[-1] <= job.tolerance:
        return course.last, "pilot"
    # Until the error has fallen well, a run is still in its first, faster or slower, phase.
    if course and course.last >= pilots.ENOUGH_ROUNDS and course.errors[-1] < course.errors[0] / 30:
        return course.rounds_to(job.tolerance), "extrapolated"
    return job.algorithm.expected_rounds(job.tolerance), "formula"


def _mean_cost(costs: CostModel | SweepCostModel, rounds: int, seconds: float = 0.2) -> Cost:
    """Over the stretches of a bit schedule."""
    bits = costs.planned.method.bits
    edges = [0, *(k for k in bits if 0 < k < rounds), max(1, rounds)]
    cost = FREE
    for first, end in pairwise(edges):
        stretch = costs.cost(
            rounds, seconds / (len(edges) - 1), bits=bits[first] or None, bit_schedule=None
        )
        cost = cost.plus(stretch, (end - first) / edges[-1])
    return cost


def _shared_bytes(planned: PlannedJob) -> float:
    """The network, which every rank holds whole, and a rank's share of the rows."""
    rows = getattr(planned.own, "rows", None)
    data = sum(array.nbytes for array in (*rows.matrix, rows.targets)) if rows else 0
    return 3 * planned.network.sources.nbytes + 100 * planned.agents + data / planned.ranks


def _advise(found: Plan, job: Job, adviser: Adviser) -> None:
    settings, batch = job.settings, found.settings["batch"]
    asked: list[object] = []
    if job.method.codec.bits and not settings.bit_schedule:
        found.seconds_by_bits = adviser.bits(job.method.bits[0], job.tolerance)
        asked.append(found.seconds_by_bits)
    if job.problem.sampled and batch != "full" and not settings.gradient_bits:
        rows = job.problem.describe().get("rows", 0) // job.partition.total
        found.best_batch = adviser.batch(batch, rows or settings.samples)
        asked.append(found.best_batch)
    if "nudges" in job.algorithm.tolerates:
        found.best_local_steps = adviser.local_steps()
        asked.append(found.best_local_steps)
    if not all(asked):
        found.notes.append("The pilots were too short for some advice: give a longer --pilot.")
