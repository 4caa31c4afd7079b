"""From settings to the parts of a job: network, problem, channels and algorithm."""

import hashlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mpiqdcsg.controls.control import Build
from mpiqdcsg.engine.start import read_start
from mpiqdcsg.gossip import Channels, Coding
from mpiqdcsg.interfaces import Algorithm, Array, Network, Problem, Rows, Setup
from mpiqdcsg.interfaces.plugins import imported
from mpiqdcsg.network import build
from mpiqdcsg.problems.objective import Objectives
from mpiqdcsg.problems.paper import Paper, StoredPaper
from mpiqdcsg.settings import Method, Settings, record
from mpiqdcsg.settings.catalogue import in_group
from mpiqdcsg.settings.controlling import chosen_controls
from mpiqdcsg.settings.declaration import DATA, NETWORK
from mpiqdcsg.store.folder import write_solution
from mpiqdcsg.transport import Block, Team

PAPERS_AGENTS = 25


@dataclass(frozen=True)
class Job:
    settings: Settings
    method: Method
    block: Block
    network: Network
    problem: Problem
    start: Array
    channels: Channels
    algorithm: Algorithm

    @property
    def exact(self) -> bool:
        return self.algorithm.exact and not self.problem.sampled

    @property
    def tolerance(self) -> float | None:
        by_default = 1e-6 if self.exact and self.settings.iterations is None else None
        return self.settings.tolerance or by_default

    def limits(self) -> tuple[int, float]:
        """The most rounds to run, and how many to wait for progress towards a tolerance."""
        given = self.settings.iterations
        if not self.tolerance:
            return 10_000 if given is None else given, math.inf
        if given is not None:
            return given, math.inf
        expected = self.algorithm.expected_rounds(self.tolerance)
        most = min(max(200 * expected, 1e6), 1e8) if self.exact else 1e6
        return int(most), min(max(2 * expected, 2e4), 2e5 + 20 * self.block.total)

    def state(self) -> dict[str, Rows]:
        """All that the next round depends on."""
        agents = self.block.agents
        own = {
            name: Rows(agents, values, len(agents)) for name, values in self.algorithm.state.items()
        }
        return own | self.channels.state()

    def resolved(self) -> dict[str, Any]:
        """Every setting, with what was derived filled in."""
        method, described = self.method, self.problem.describe()
        given = {field.name: getattr(self.settings, field.name) for field in fields(Settings)}
        del given["constants"]
        derived = {
            "agents": self.block.total,
            "algorithm": method.algorithm.name,
            "codec": method.codec.name,
            "bits": method.bits[0] or None,
            "tolerance": self.tolerance,
            **{name: value for name, value in described.items() if name in given},
        }
        return record(given) | derived | record(method.constants) | self.algorithm.resolved

    def fingerprints(self) -> dict[str, str]:
        """Collective. Hashes of what was read from files."""
        data = self.block.collect(self.problem.fingerprints() or [""] * len(self.block.agents))
        return {
            "network": self.network.fingerprint,
            "data": hashlib.sha256(f"{self.problem.dim} {data}".encode()).hexdigest(),
            "start": hashlib.sha256(self.start.data).hexdigest(),
        }


def assemble(team: Team, settings: Settings, constants: Mapping[str, float] | None = None) -> Job:
    """Collective. `constants` are the graph's, where an earlier start of the run saved them."""
    team.attempt(lambda: Method.of(settings))  # a bad name is refused before any long work
    network = connect(team, settings, usual_agents(team, settings, team.size))
    network.constants.update(constants or {})
    block = Block(team, network.order)
    return equip(block, network, settings, lambda: pose(block, network, settings))


def equip(block: Block, network: Network, settings: Settings, posed: Callable[[], Problem]) -> Job:
    """Collective. Set the method to work on a problem, which is posed once the method is sound."""
    method = Method.of(settings)
    controls = block.attempt(lambda: chosen_controls(settings, method, _save_rows))
    block.attempt(lambda: method.check(settings, network, controls))
    problem = posed()

    start = np.zeros(problem.dim)
    if settings.start is not None:
        given = block.share(lambda: read_start(settings.start, problem.dim))
        start = np.ascontiguousarray(problem.from_user(given[None])[0])
    problem.start = start
    coding = Coding(method.codec, method.bits, method.constants)
    channels = Channels(block, network, coding, problem.dim, settings.seed)
    X = np.tile(start, (len(block.agents), 1))
    setup = Setup(problem, network, block, X, method.constants, channels.open, settings.seed)
    make: Build = method.algorithm
    for control in controls:
        make = partial(control.apply, build=make)
    algorithm = block.alike(lambda: make(setup))
    return Job(
        settings, method, block, network, algorithm.setup.problem, start, channels, algorithm
    )


def connect(team: Team, settings: Settings, agents: int) -> Network:
    """Collective. Rank 0 builds the network, by default of this many agents, and shares it."""
    options = {name: getattr(settings, name) for name in in_group(NETWORK)}
    return team.share(lambda: build(**options, default_agents=agents, seed=settings.seed))


def usual_agents(team: Team, settings: Settings, ranks: int) -> int:
    if isinstance(pattern := settings.data, str) and "{agent}" in pattern:
        from mpiqdcsg.problems.data import shard_names

        seen = team.everyone(team.attempt(lambda: shard_names(pattern)))
        if shards := set().union(*seen):
            return len(shards)
    return ranks if ranks > 1 else PAPERS_AGENTS


def pose(block: Block, network: Network, settings: Settings) -> Problem:
    """Collective."""
    if settings.data is not None:
        from mpiqdcsg.problems.linear import load

        options = {name: getattr(settings, name) for name in in_group(DATA)}
        options = {name: value for name, value in options.items() if value is not None}
        return load(block, network.names, **options, batch=settings.batch, seed=settings.seed)
    batch = 0 if isinstance(settings.batch, str) else settings.batch
    if (source := settings.objective) is not None:
        if isinstance(source, str):
            source = block.attempt(lambda: imported("--objective", settings.objective))
        return Objectives(block, network.names, source, batch, settings.seed)
    paper = (block, settings.dim or 10, 1 if batch is None else batch, settings.seed)
    return StoredPaper(*paper, settings.samples) if settings.samples else Paper(*paper)


def _save_rows(block: Block, path: Path, X: Array) -> None:
    shape = (block.total, X.shape[1])
    block.gather([(block.agents, X)], lambda blocks: write_solution(path, shape, blocks))
