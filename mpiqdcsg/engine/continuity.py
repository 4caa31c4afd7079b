"""Makes sure that all ranks, and every start of one run, mean the same run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mpiqdcsg.engine.assembly import Job
from mpiqdcsg.errors import InputError
from mpiqdcsg.monitor import PAUSES
from mpiqdcsg.settings import record
from mpiqdcsg.settings.catalogue import marked, spelt
from mpiqdcsg.settings.reading import recordable
from mpiqdcsg.store.files import FORMAT, plain
from mpiqdcsg.transport import Team
from mpiqdcsg.version import __version__


def check_agreement(team: Team, given: Mapping[str, Any]) -> None:
    """Collective. Refuse ranks that differ from rank 0 in version or settings."""
    mine = {"version": __version__}
    mine |= {spelt(name): recordable(value) for name, value in given.items() if name != "out"}
    first = team.share(lambda: mine)

    def compare() -> None:
        for name in sorted(mine.keys() | first.keys()):
            if mine.get(name) != first.get(name):
                raise InputError(
                    f"the ranks disagree on {name}: rank 0 has {first.get(name)}, and rank "
                    f"{team.rank} has {mine.get(name)}. Start the same release and command on all."
                )

    team.attempt(compare)


def identity(job: Job, given: Mapping[str, Any]) -> dict[str, Any]:
    """Collective. The contents of settings.json: enough to resume or replay the run."""
    kept = {name: value for name, value in given.items() if name not in marked("once")}
    return plain(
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


def inherit(saved: Mapping[str, Any], given: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The saved settings with the given ones over them, if those change only what they may."""
    try:
        before, resolved = dict(saved["given"]), dict(saved["resolved"])
        before.setdefault("agents", resolved["agents"])
        dict(saved["fingerprints"]), dict(saved["graph_constants"]), saved["method_version"]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"the settings saved in {folder} are damaged: {error!r}") from None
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


def check_same_run(saved: Mapping[str, Any], now: Mapping[str, Any], folder: Path) -> None:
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


def is_finished(summary: Mapping[str, Any] | None, given: Mapping[str, Any]) -> bool:
    """Whether the saved run has already gone as far as these settings ask."""
    if summary is None or summary["stop_reason"] in (*PAUSES, "callback"):
        return False
    ran = summary["settings"]
    tolerance = given.get("tolerance", ran["tolerance"])
    if summary["stop_reason"] == "tolerance":
        if "tolerance" in given or "iterations" not in given:
            return summary["error"] <= tolerance
    elif tolerance != ran["tolerance"]:
        return False
    further = given.get("iterations", 0) > summary["iterations"]
    return summary["stop_reason"] == "diverged" or not further
