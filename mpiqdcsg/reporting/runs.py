"""Finds the runs in some folders, and groups those that differ only in their seed."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mpiqdcsg.errors import InputError, counted, unknown
from mpiqdcsg.interfaces import Array
from mpiqdcsg.link import on_wire
from mpiqdcsg.settings.catalogue import DECLARED, marked
from mpiqdcsg.settings.declaration import names
from mpiqdcsg.settings.reading import OBJECT
from mpiqdcsg.stopping import StopReason
from mpiqdcsg.store.files import read_json
from mpiqdcsg.store.folder import METRICS, SETTINGS, read_network
from mpiqdcsg.store.metrics import COLUMNS, read_metrics
from mpiqdcsg.store.sweep import HANDLING, PLAN, RunStatus, as_text, name_of, planned, varying

METHOD = ("algorithm", "codec", "bits")
DEFAULTS = {name: marks["option"].default for name, marks in DECLARED.items()}
CONVERGED = (StopReason.TOLERANCE, StopReason.PRECISION)


@dataclass(eq=False)
class Group:
    """One choice of settings, with a run for each seed."""

    runs: list[RunStatus]
    label: str = ""
    method: str = ""
    """The algorithm's own name, however it was asked for."""

    @property
    def given(self) -> dict[str, Any]:
        return _without_seed(self.runs[0].given)

    @cached_property
    def record(self) -> dict[str, Any]:
        """The settings.json of the first run that has begun."""
        begun = (run.path for run in self.runs if (run.path / SETTINGS).exists())
        return next(map(_record, begun), {"resolved": {}, "fingerprints": {}})

    @cached_property
    def settings(self) -> dict[str, Any]:
        """As given, else as derived, else by default; with plug-ins under their own names."""
        resolved = self.record["resolved"]
        own = {name: resolved[name] for name in ("algorithm", "codec") if name in resolved}
        return DEFAULTS | resolved | self.given | own

    @property
    def tolerance(self) -> float:
        """The one that every seed met; infinite if some did not."""
        met = all(run.reason in CONVERGED for run in self.runs)
        return (met and self.settings["tolerance"]) or math.inf

    @property
    def good(self) -> list[RunStatus]:
        return [run for run in self.runs if run.succeeded]

    @cached_property
    def metrics(self) -> list[dict[str, Array]]:
        """Of each run that has any. A run that was killed has, though it has no summary."""
        paths = (run.path / METRICS for run in self.runs)
        tables = [_metrics(path) for path in paths if path.exists() and path.stat().st_size]
        return [table for table in tables if len(table["iteration"])]

    def median(self, name: str) -> float | None:
        """Of a figure in the summaries. One that overflowed counts as infinite."""
        found = [run.summary[name] for run in self.runs if name in run.summary]
        if all(value is None for value in found):
            return None
        return float(np.median([math.inf if value is None else value for value in found]))


def find(folders: Sequence[Path], only: Mapping[str, Any] | None = None) -> list[Group]:
    """`only` lists the values to keep. A run that lacks one of those settings is kept."""
    runs = {run.path.resolve(): run for folder in folders for run in _runs_in(folder)}
    grouped: dict[tuple[str, int], Group] = {}
    repeats: Counter[str] = Counter()
    for run in runs.values():
        given = run.given
        if given.get("algorithm") == OBJECT:
            given = given | {"algorithm": Group([run]).settings["algorithm"]}
        # The same run made twice, say on other ranks, is for comparing and not for averaging.
        repeats[name_of(given)] += 1
        key = name_of(_without_seed(given)), repeats[name_of(given)]
        grouped.setdefault(key, Group([])).runs.append(run)
    groups = list(grouped.values())
    for name, values in (only or {}).items():
        groups = _having(groups, setting_name(name, groups), names(values))
    _name_methods(groups)
    _label(groups)
    return groups


def setting_name(word: str, groups: Sequence[Group]) -> str:
    known = dict.fromkeys(name for group in groups for name in group.settings if name != "seed")
    if (name := word.replace("-", "_")) not in known:
        raise unknown("setting", word, known)
    return name


def phrase(name: str, value: Any) -> str:
    """A setting in a few words."""
    if name == "bits":
        return counted(value, "bit")
    if name in marked("path") and isinstance(value, str):
        value = ",".join(Path(part).name for part in value.split(","))
    text = f"{value:g}" if isinstance(value, float) else as_text(value)
    return text if name in ("algorithm", "codec", "graph", "data") else f"{name} {text}"


def _runs_in(folder: Path, inner: bool = True) -> Iterator[RunStatus]:
    if (folder / PLAN).exists():
        yield from (RunStatus.of(path, point) for path, point in planned(folder).items())
    elif (folder / SETTINGS).exists():
        yield _single(folder)
    elif inner:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give the --out of a run or a sweep.")
        found = [run for child in sorted(folder.glob("*/")) for run in _runs_in(child, False)]
        if not found:
            raise InputError(f"{folder} holds no run. Give the --out of a run or a sweep.")
        yield from found


def _record(folder: Path) -> dict[str, Any]:
    saved = read_json(folder / SETTINGS)
    whole = all(isinstance(saved.get(part), dict) for part in ("given", "resolved", "fingerprints"))
    if not whole or not {"agents", "algorithm"} <= saved["resolved"].keys():
        raise InputError(f"{folder / SETTINGS} is damaged: some of the settings are missing")
    return saved


def _single(folder: Path) -> RunStatus:
    saved = _record(folder)
    given = {name: value for name, value in saved["given"].items() if name not in HANDLING}
    # The ranks may have decided it.
    return RunStatus.of(folder, given | {"agents": saved["resolved"]["agents"]})


def _metrics(path: Path) -> dict[str, Array]:
    table = read_metrics(path)
    if missing := [name for name in COLUMNS if name not in table]:
        raise InputError(f"{path} is damaged: it has no column {missing[0]}")
    return table if "hops" in table else table | _one_message_a_round(table, path.parent)


def _one_message_a_round(table: Mapping[str, Array], folder: Path) -> dict[str, Array]:
    """What a run of release 0.1.0, which counted no messages, is taken to have sent."""
    degree = np.bincount(read_network(folder)["sources"], minlength=1).max()
    k = table["iteration"]
    sent = k * degree * on_wire(table["bits"] / 8 / np.maximum(k, 1))
    return {"messages": np.full(len(k), np.nan), "hops": k, "wire_bytes": sent}


def _having(groups: list[Group], name: str, values: list[str]) -> list[Group]:
    def has(group: Group, wanted: str) -> bool:
        value = group.settings.get(name)
        if type(value) in (int, float):
            with suppress(ValueError):
                return float(wanted) == value
        forms = [as_text(value), as_text(group.given.get(name)), Path(as_text(value)).name]
        return wanted.lower() in map(str.lower, forms)

    for value in values:
        if not any(has(group, value) for group in groups):
            found = (as_text(group.settings.get(name)) for group in groups)
            raise unknown(f"value of {name}", value, dict.fromkeys(filter(None, found)))
    return [g for g in groups if g.settings.get(name) is None or any(has(g, v) for v in values)]


def _name_methods(groups: list[Group]) -> None:
    """A plug-in that has another's name, as a subclass may, is told apart by its MODULE:NAME."""
    sources: dict[str, set[str]] = {}
    references = {group: as_text(group.given.get("algorithm")) for group in groups}
    for group, reference in references.items():
        group.method = as_text(group.settings["algorithm"])
        sources.setdefault(group.method, set()).add(reference * (":" in reference))
    for group, reference in references.items():
        if ":" in reference and len(sources[group.method]) > 1:
            group.method += f" ({reference})"


def _without_seed(given: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name != "seed"}


def _label(groups: list[Group]) -> None:
    """Name each group by what sets it apart, and by its folder if nothing does."""
    settings = [group.settings | {"algorithm": group.method or None} for group in groups]
    asked = varying(group.given for group in groups)
    others = [name for name in varying(settings) if name in asked and name not in METHOD]
    method = ["codec"] * ("codec" in asked) + ["bits"]
    if len(groups) == 1 or "algorithm" in varying(settings):
        method.insert(0, "algorithm")
    elif "bits" not in asked:
        method.remove("bits")
    for group, known in zip(groups, settings, strict=True):
        shown = [name for name in method if known.get(name) is not None]
        shown += [name for name in others if name in group.given]
        group.label = ", ".join(phrase(name, known[name]) for name in shown)
    taken = Counter(group.label for group in groups)
    for group in groups:
        if taken[group.label] > 1 or not group.label:
            folder = group.runs[0].path.resolve().name
            group.label = f"{group.label} ({folder})" if group.label else folder
