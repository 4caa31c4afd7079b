"""Makes sure that all ranks, and every start of one run, mean the same run."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict, cast

from mpiqdcsg.engine.assembly import Job
from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import GraphConstants
from mpiqdcsg.options import spelt
from mpiqdcsg.settings import record
from mpiqdcsg.settings.catalogue import marked
from mpiqdcsg.settings.reading import recordable
from mpiqdcsg.stopping import StopReason
from mpiqdcsg.store.files import FORMAT, plain, read_json
from mpiqdcsg.store.folder import SETTINGS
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
    run: str
    checksum: str


def check_agreement(comm: Comm, given: Mapping[str, Any]) -> None:
    """Collective. Refuse ranks that differ from rank 0 in version or settings."""
    mine = {"version": __version__}
    mine |= {spelt(name): recordable(value) for name, value in given.items() if name != "out"}
    first = comm.run_on_root(lambda: mine)

    def compare() -> None:
        for name in sorted(mine.keys() | first.keys()):
            if mine.get(name) != first.get(name):
                raise InputError(
                    f"the ranks disagree on {name}: rank 0 has {first.get(name)}, and rank "
                    f"{comm.rank} has {mine.get(name)}. Start the same release and command on all."
                )

    comm.run_or_raise_all(compare)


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
    return content | {"checksum": _checksum(content)}


def _checksum(content: Mapping[str, Any]) -> str:
    text = json.dumps([content.get(name) for name in GUARDED], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def read_record(folder: Path) -> RunRecord:
    saved = read_json(folder / SETTINGS)
    if saved.get("checksum") != _checksum(saved) or "method_version" not in saved:
        raise InputError(
            f"{folder / SETTINGS} is damaged or was edited: it does not match its checksum. "
            "Restore it from a copy. What may change is changed by options, beside --resume."
        )
    return cast(RunRecord, saved)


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
                f"{before.get(name, resolved.get(name))}. Only the stop rules, the checkpoint "
                "options and the ranks may change; give another --out for a new run."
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
            raise InputError(
                f"the {name} ({option}) has changed since the run in {folder} began. "
                "Restore it, or give another --out for a new run."
            )
    before, after = (run["resolved"].get("objective") for run in (saved, now))
    if before != after:
        raise InputError(f"--objective is {after}, but the run in {folder} has {before}")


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
    if reason is StopReason.ALGORITHM:
        return True
    return ran.get("iterations") is None if cap is None else cap <= summary["iterations"]


def check_not_past(rounds: int, job: Job, folder: Path) -> None:
    if job.settings.iterations is not None and job.settings.iterations < rounds:
        raise InputError(
            f"--iterations is {job.settings.iterations:,}, but the run in {folder} has already "
            f"done {rounds:,} rounds. It counts all rounds from the start: give at least as many."
        )
