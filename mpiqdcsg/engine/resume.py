"""Makes sure that all ranks, and every start of one run, mean the same run."""

import hashlib
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

import numpy as np

from mpiqdcsg import algorithms
from mpiqdcsg.engine.assembly import Job
from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array, GraphConstants
from mpiqdcsg.options import spelt
from mpiqdcsg.settings import record
from mpiqdcsg.settings.catalogue import marked
from mpiqdcsg.settings.reading import recordable
from mpiqdcsg.stopping import StopReason
from mpiqdcsg.store.files import FORMAT, plain, read_json
from mpiqdcsg.store.folder import NETWORK, SETTINGS, SOLUTION
from mpiqdcsg.store.summary import Summary
from mpiqdcsg.transport import Comm
from mpiqdcsg.version import __version__

GUARDED = ("run", "given", "resolved", "graph_constants", "fingerprints")
"""The parts of settings.json that its checksum covers."""


class RunRecord(TypedDict):
    """settings.json: enough to resume or replay the run."""

    format: int
    version: str
    method_version: int | None
    given: dict[str, Any]
    resolved: dict[str, Any]
    graph_constants: GraphConstants
    fingerprints: dict[str, str]
    same_stop_rules: NotRequired[bool]
    """Whether they have held since round 0, so that the stop test's frames can be replayed."""
    run: str
    checksum: str


def check_agreement(comm: Comm, given: Mapping[str, Any]) -> None:
    agreed(comm, lambda: given, lambda _: None)


def agreed[T](
    comm: Comm, read: Callable[[], Mapping[str, Any]], then: Callable[[dict[str, Any]], T]
) -> tuple[dict[str, Any], T]:
    """Collective. The settings that each rank reads, and what rank 0 `then` does with them.

    Ranks that differ from it in version or settings are refused.
    """
    given: dict[str, Any] = {}

    def own() -> dict[str, Any]:
        given.update(read())
        mine = {spelt(name): recordable(value) for name, value in given.items() if name != "out"}
        return {"version": __version__, **mine}

    def compare(ranks: list[dict[str, Any]]) -> T:
        for rank, theirs in enumerate(ranks):
            for name in sorted(theirs.keys() | ranks[0].keys()):
                if theirs.get(name) != ranks[0].get(name):
                    raise InputError(
                        f"the ranks disagree on {name}: rank 0 has {ranks[0].get(name)}, and rank "
                        f"{rank} has {theirs.get(name)}. Start the same release and command on all."
                    )
        return then(given)

    return given, comm.run_and_combine(own, compare)


def identity(job: Job, given: Mapping[str, Any], saved: RunRecord | None) -> RunRecord:
    """Collective."""
    kept = {name: value for name, value in given.items() if name not in marked("once")}
    content = plain(
        {
            "format": FORMAT,
            "version": __version__,
            "method_version": job.algorithm.version,
            "given": record(kept),
            "resolved": job.resolved(),
            "graph_constants": job.network.constants,
            "fingerprints": job.fingerprints(),
        }
    )
    # The name that ties checkpoints to the run outlasts changes to its stop rules.
    content["run"] = saved["run"] if saved else _checksum(content)
    return content | {"same_stop_rules": True, "checksum": _checksum(content)}


def _checksum(content: Mapping[str, Any]) -> str:
    text = json.dumps([content.get(name) for name in GUARDED], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def read_record(folder: Path) -> RunRecord:
    saved = read_json(folder / SETTINGS)
    if saved.get("checksum") != _checksum(saved) or "method_version" not in saved:
        raise InputError(
            f"{folder / SETTINGS} is damaged or was edited: it does not match its checksum. "
            "Restore it from a copy. To change a setting, give its option with --resume."
        )
    if "intercept" not in (resolved := saved["resolved"]):
        saved["given"] = as_released(resolved) | saved["given"]
    return cast(RunRecord, saved)


def as_released(settings: Mapping[str, Any]) -> dict[str, Any]:
    """What release 0.1.0 did by default with these settings, where today's defaults differ."""
    if settings.get("data") is None and settings.get("objective") is None:
        return {}
    former: dict[str, Any] = {
        "algorithm": "push-sum" if settings.get("directed") else "primal-dual"
    }
    if settings.get("data") is not None:
        former |= {"intercept": "penalized", "legacy_reading": True}
        former |= {"loss": settings["loss"]} if settings.get("loss") else {}
        former |= {"huber_delta": 1.0} if settings.get("loss") == "huber" else {}
    return former


def inherit(saved: RunRecord, given: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The saved settings with the given ones over them, if those change only what they may."""
    resolved = saved["resolved"]
    before = {"agents": resolved["agents"], **saved["given"]}
    merged = {**before, **given}
    for name in given.keys() - marked("free") - marked("path") - {"objective"}:
        value = given[name].name if isinstance(given[name], type) else recordable(given[name])
        if value not in (before.get(name), resolved.get(name)):
            raise InputError(
                f"{spelt(name)} is {value}, but the run in {folder} has "
                f"{before.get(name, resolved.get(name))}. Only --iterations, --tolerance, the "
                "checkpoint options and the ranks may change; give another --out for a new run."
            )
        if name not in before:  # naming a derived value must not change what else is derived
            del merged[name]
    if "tolerance" in given and "iterations" not in given:
        merged.pop("iterations", None)
    return merged


def check_same_run(saved: RunRecord, now: Mapping[str, Any], folder: Path) -> None:
    names = {"network": "--graph or --weights", "data": "--data", "start": "--start"}
    for name, option in names.items():
        if saved["fingerprints"].get(name) != now["fingerprints"][name]:
            stored = f" or give --graph {folder / NETWORK}," * (name == "network")
            raise InputError(
                f"the {name} ({option}) has changed since the run in {folder} began. "
                f"Restore it,{stored} or give another --out for a new run."
            )
    if saved["fingerprints"].get("names") not in (None, now["fingerprints"]["names"]):
        raise InputError(
            f"the data's columns or classes have been renamed since the run in {folder} began. "
            "Restore them, or give another --out for a new run."
        )
    before, after = (run["resolved"].get("objective") for run in (saved, now))
    if before != after:
        raise InputError(f"--objective is {after}, but the run in {folder} has {before}")


def check_something_to_run(given: Mapping[str, Any], folder: Path) -> None:
    if given.get("resume") and given.keys() <= marked("free"):
        raise InputError(
            f"there is nothing to resume in {folder}, and no problem was given. Check --out, or "
            "leave out --resume to solve the paper's problem."
        )


def check_same_objective(
    job: Job, x: Array, slope: float | None, folder: Path, or_less: bool = False
) -> None:
    """Collective. A user's function has no fingerprint, but must still have this ‖∇f‖ at x."""
    if job.settings.objective is None or slope is None:
        return
    if not job.evaluator().has_slope(x, slope, or_less):
        raise InputError(
            f"the objective has changed since the run in {folder} was saved: its gradient there is "
            "no longer the same. Restore it, or give another --out for a new run."
        )


def check_same_result(job: Job, summary: Summary, folder: Path) -> None:
    """Collective. Whether the objective is still the one that the summary is about."""

    def saved_mean() -> Array | None:
        with suppress(OSError, ValueError, EOFError):  # whoever reads the solution says so
            mean = np.load(folder / SOLUTION, mmap_mode="r", allow_pickle=False).mean(axis=0)
            return np.asarray(mean) if mean.shape == job.start.shape else None
        return None

    if job.settings.objective is None or summary["stop_reason"] == StopReason.DIVERGED:
        return
    if (x := job.partition.comm.run_on_root(saved_mean)) is not None:
        reporting = algorithms.ALL.get(summary["settings"]["algorithm"], job.method.algorithm)
        slope = summary.get("signature", summary["gradient_norm"])
        x = job.problem.from_user(x[None])[0]
        check_same_objective(job, x, slope, folder, bool(reporting.report))


def is_finished(summary: Summary, job: Job) -> bool:
    """Whether the saved run has already gone as far as the job asks."""
    reason = StopReason(summary["stop_reason"])
    ran, cap = summary["settings"], job.settings.iterations
    if reason.paused or reason is StopReason.CALLBACK:
        return False
    if reason is StopReason.DIVERGED:
        return True
    met = job.tolerance and summary["error"] is not None and summary["error"] <= job.tolerance
    if met and not reason.status:
        return True
    if job.tolerance and job.tolerance != ran.get("tolerance"):
        return False
    if reason in (StopReason.ALGORITHM, StopReason.PRECISION, StopReason.INFEASIBLE):
        return True
    return ran.get("iterations") is None if cap is None else cap <= summary["iterations"]


def check_not_past(rounds: int, job: Job, folder: Path) -> None:
    if job.settings.iterations is not None and job.settings.iterations < rounds:
        raise InputError(
            f"--iterations is {job.settings.iterations:,}, but the run in {folder} has already "
            f"done {rounds:,} rounds. It counts all rounds from the start: give at least as many."
        )
