"""The planned job, built in this one process: whole where it fits, and otherwise in part."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from mpiqdcsg.engine.assembly import Job, build_job, build_problem, shared_network
from mpiqdcsg.engine.start import read_start
from mpiqdcsg.errors import InputError
from mpiqdcsg.gossip import TreeSums
from mpiqdcsg.interfaces import Array, Problem
from mpiqdcsg.settings import Method, Settings
from mpiqdcsg.transport import Comm, Partition

if TYPE_CHECKING:
    from mpiqdcsg.problems.linear import Linear


MOST_NUMBERS = 1 << 23
"""Agents × dimension. Beyond it, only a sample of an objective's agents is built."""
MOST_NUMBERS_ON_DATA = 1 << 26


class LoneRank(Partition):
    """One rank's agents, with no other rank behind them. The rest are taken to be like these.

    Being of size 1, it gets no links: what it sends is dropped, and what it receives is zeros.
    """

    def __init__(self, order: Array, ranks: Array, rank: int) -> None:
        super().__init__(Comm.alone(), order)
        self.agents = np.flatnonzero(ranks == rank)
        self.ranks = np.where(ranks == rank, 0, ranks + 1)

    def sum(self, rows: Array, bits: int | None = None) -> Array:
        return super().sum(rows) * (self.total / len(self.agents))

    def to_root[T](self, items: Sequence[T]) -> list[T]:
        return self.allgather(items)

    def allgather[T](self, items: Sequence[T]) -> list[T]:
        return [items[agent % len(items)] for agent in range(self.total)]

    def in_agent_order[T](self, by_rank: list[list[T]]) -> list[T]:
        return self.allgather(by_rank[0])


class PlannedJob:
    """Makes jobs that differ from the planned one, without reading its files again."""

    def __init__(self, comm: Comm, settings: Settings, ranks: int | None) -> None:
        Method.of(settings)  # a bad name is refused before any long work
        self.network = network = shared_network(comm, settings, ranks or 1)
        self.agents = len(network.names)
        self.ranks = ranks or self.agents
        if self.ranks > self.agents:
            raise InputError(
                f"--ranks is {self.ranks:,}, but there are only {self.agents:,} agents. "
                "Plan for fewer ranks, or more agents."
            )
        self.on_paper = settings.on_paper
        self.partition = Partition(comm, network.order)
        if settings.objective is not None:
            first = LoneRank(network.order, np.arange(self.agents), 0)
            if self.agents * build_problem(first, network, settings).dim > MOST_NUMBERS:
                self.partition = first
        self.in_frames = self.whole and not self.on_paper
        sums = TreeSums(self.partition, network)
        self.own = None
        if not self.on_paper:
            self.own = build_problem(sums if self.in_frames else self.partition, network, settings)
        self.problem_bits = 8 * int(sums.sweeps.totals[0].max()) * (self.agents > 1)
        """What the problem's own set-up puts on a link."""
        self.method = Method.of(settings, network, self.own)
        self.settings = replace(settings, algorithm=self.method.algorithm)
        self.dim = self.own.dim if self.own else settings.dim or 10
        if settings.data is not None and self.agents * self.dim > MOST_NUMBERS_ON_DATA:
            raise InputError(
                f"plan holds all agents' models in one process, up to {MOST_NUMBERS_ON_DATA:,} "
                f"numbers. For this job's frames, time and memory, give --dim {self.dim} and "
                f"--algorithm {self.method.algorithm.name} in place of the data."
            )

    @property
    def whole(self) -> bool:
        return len(self.partition.agents) == self.agents

    def job(self, numbers: int, **changes: Any) -> Job:
        """The paper's coordinates are all alike, so it keeps only as many as make `numbers`."""
        settings = replace(self.settings, **changes)
        if self.on_paper and self.agents * self.dim > numbers:
            dim, start = max(1, numbers // self.agents), settings.start
            start = None if start is None else read_start(start, self.dim)[:dim]
            settings = replace(settings, dim=dim, start=start)
        parts = self.partition, self.network, settings
        return build_job(*parts, lambda *_: self._problem(settings), self.in_frames)

    def gradient_seconds(self, batch: Any) -> float:
        """For one agent."""
        problem = self._problem(replace(self.settings, batch=batch, dim=min(self.dim, 1024)))
        held = len(self.partition.agents)
        return gradient_seconds(problem, held) / held * self.dim / problem.dim

    def _problem(self, settings: Settings) -> Problem:
        if self.own and settings.batch == self.settings.batch:
            return self.own
        if settings.data is None:
            return build_problem(self.partition, self.network, settings)
        linear = cast("Linear", self.own)
        batch = int(settings.batch or 0)
        return linear.batched(self.partition, batch, settings.importance, settings.seed)


def gradient_seconds(problem: Problem, agents: int) -> float:
    X = np.zeros((agents, problem.dim))
    return least_seconds(lambda k: problem.gradient(X, k))


def least_seconds(work: Callable[[int], object]) -> float:
    """The least of several calls, which leaves out loading the kernels."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < 20 and sum(times[1:]) < 0.05):
        began = time.perf_counter()
        work(len(times))
        times.append(time.perf_counter() - began)
    return min(times)
