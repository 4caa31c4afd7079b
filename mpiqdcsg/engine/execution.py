"""A job from its settings to its folder of results, on every rank."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from mpiqdcsg.engine import continuity
from mpiqdcsg.engine.assembly import Job, assemble
from mpiqdcsg.engine.duties import catching_sigusr1
from mpiqdcsg.engine.run import Callback, Progress, Run
from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array
from mpiqdcsg.settings import Settings, checked, settle
from mpiqdcsg.store import folder
from mpiqdcsg.store.files import write_json
from mpiqdcsg.transport import Team
from mpiqdcsg.transport.watchdog import watching

SUMMARY_TYPES: dict[str, Any] = {
    "stop_reason": str,
    "iterations": int,
    "settings": dict,
    "error": float | None,
}


@dataclass(frozen=True)
class Outcome:
    path: Path
    summary: dict[str, Any]
    mean: Array | None
    """x̄ in the data's own units; None for a run that was already finished."""


@contextmanager
def steady() -> Iterator[None]:
    """One BLAS thread, so that sums keep their order. Overflow is the monitor's to report."""
    with threadpool_limits(1), np.errstate(over="ignore", invalid="ignore"):
        yield


def execute(
    team: Team,
    raw: Mapping[str, Any],
    callback: Callback | None = None,
    show: Progress | None = None,
) -> Outcome:
    """Collective. A run that fails is an outcome too: its summary says how."""
    began = time.monotonic()
    with ExitStack() as stack:
        signalled = stack.enter_context(catching_sigusr1())
        stack.enter_context(steady())
        given = team.attempt(lambda: checked(raw))
        continuity.check_agreement(team, given)
        path, saved, summary = team.share(lambda: _claim(stack, given))
        if saved:
            given = team.attempt(lambda: continuity.inherit(saved, given, path))
        # A lone process keeps no other waiting, and may be someone's notebook or debugger.
        if team.size > 1 or "stall_timeout" in given:
            stack.enter_context(watching(team, given.get("stall_timeout", Settings.stall_timeout)))
        job, identity = prepare(team, given, saved, path)
        if summary and continuity.is_finished(summary, job):
            job.channels.close()
            return Outcome(path, summary, None)

        run = stack.enter_context(closing(Run(job, path, identity["run"], callback)))
        facts = run.restore()
        reached = summary["iterations"] if summary else run.clock.k
        team.attempt(lambda: continuity.check_not_past(reached, job, path))
        team.share(lambda: _begin(job, path, identity, saved))
        run.open_files(facts)
        summary = run.go(began, signalled, show)
        job.channels.close()
        mean = run.monitor.reading(run.clock.k).mean
        return Outcome(path, summary, job.problem.to_user(mean[None])[0])


def prepare(
    team: Team, given: Mapping[str, Any], saved: Mapping[str, Any] | None, path: Path
) -> tuple[Job, dict[str, Any]]:
    """Collective. The job and its identity, which must match the saved run's if there is one."""
    settings = team.attempt(lambda: settle(checked(given)))
    job = assemble(team, settings, saved["graph_constants"] if saved else None)
    identity = continuity.identity(job, given, saved)
    if saved:
        team.attempt(lambda: continuity.check_same_run(saved, identity, path))
    return job, identity


def _claim(stack: ExitStack, given: Mapping[str, Any]) -> tuple[Path, Any, Any]:
    claim = folder.Claim(given.get("out"), given.get("resume", False))
    stack.callback(claim.release)
    summary = claim.saved(folder.SUMMARY)
    kinds = SUMMARY_TYPES.items()
    if summary and not all(isinstance(summary.get(name, ()), kind) for name, kind in kinds):
        raise InputError(f"{claim.path / folder.SUMMARY} is damaged. Delete it to write it again.")
    return claim.path, claim.saved(folder.SETTINGS), summary


def _begin(job: Job, path: Path, identity: dict[str, Any], saved: Mapping[str, Any] | None) -> None:
    if saved:  # a run that two versions of a method had a hand in can be replayed by neither
        same = saved["method_version"] == identity["method_version"]
        identity = identity if same else identity | {"method_version": None}
    write_json(path / folder.SETTINGS, identity)
    folder.write_network(path / folder.NETWORK, job.network)
