"""Reads a sweep's folder: which runs it lists, and how far each has come."""

import csv
import hashlib
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpiqdcsg.errors import InputError
from mpiqdcsg.settings.catalogue import DECLARED
from mpiqdcsg.stopping import StopReason
from mpiqdcsg.store.files import read_json
from mpiqdcsg.store.folder import SUMMARY
from mpiqdcsg.store.summary import SCORES, failure, read_summary
from mpiqdcsg.tables.escaping import inert

PLAN, TABLE, RUNS, FAILURE = "sweep.json", "results.csv", "runs", "setback.json"
HANDLING = ("out", "resume", "checkpoint_every", "time_limit", "stall_timeout")
"""Settings that change no result, and so make no new run."""

type Point = dict[str, Any]
"""One run's settings, as JSON holds them."""


@dataclass(frozen=True)
class RunStatus:
    """How far one run has come."""

    path: Path
    given: Point
    status: str
    """Its stop reason, or `pending`, `refused` or `failed` if it has none."""
    message: str
    summary: Mapping[str, Any]

    @classmethod
    def of(cls, path: Path, given: Point) -> RunStatus:
        try:
            if (path / SUMMARY).exists():
                summary = read_summary(path / SUMMARY)
                return cls(path, given, summary["stop_reason"], failure(summary) or "", summary)
            if (path / FAILURE).exists():
                failed = read_json(path / FAILURE)
                return cls(path, given, failed["status"], failed["message"], {})
        except InputError:
            # Another process that resumes a run takes its summary away.
            if (path / SUMMARY).exists() or (path / FAILURE).exists():
                raise
        except KeyError as error:
            raise InputError(f"the results in {path} are damaged: {error!r}") from None
        return cls(path, given, "pending", "", {})

    @property
    def settings(self) -> dict[str, Any]:
        """With what was derived filled in, once that is known."""
        return self.summary.get("settings", {}) | self.given

    @property
    def reason(self) -> StopReason | None:
        return StopReason(self.status) if self.summary else None

    @property
    def ending(self) -> str:
        return self.reason.message if self.reason else self.status.replace("pending", "unfinished")

    @property
    def unfinished(self) -> bool:
        return self.reason.paused if self.reason else self.status == "pending"

    @property
    def ended(self) -> bool:
        """Whether to run it again could change nothing."""
        return self.reason is not None and not self.reason.paused

    @property
    def succeeded(self) -> bool:
        return self.ended and not self.message


def planned(folder: Path) -> dict[Path, Point]:
    """The runs that a sweep's table lists, by their folders."""
    points = read_json(folder / PLAN).get("runs")
    if not (isinstance(points, list) and all(isinstance(point, dict) for point in points)):
        raise InputError(f"{folder / PLAN} is damaged. Delete it, and run the sweep again.")
    return {folder / RUNS / name_of(point): point for point in points}


def name_of(point: Point) -> str:
    """A run's name depends on its own settings alone, so a larger grid finds it again."""
    usual = {name: DECLARED[name]["option"].default for name in point if name in DECLARED}
    return digest({name: value for name, value in point.items() if value != usual.get(name)})


def varying(points: Iterable[Mapping[str, Any]]) -> list[str]:
    """The names of the settings that are not the same in all."""
    listed = list(points)
    every = dict.fromkeys(name for point in listed for name in point)
    return [name for name in every if any(p.get(name) != listed[0].get(name) for p in listed)]


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]


def scores(runs: Sequence[RunStatus]) -> list[str]:
    """The names under which any of these runs was scored."""
    return [name for name in SCORES if any(name in run.summary for run in runs)]


def as_text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def as_csv(rows: Sequence[Mapping[str, Any]]) -> bytes:
    """Of rows that all have the same keys. No cell is a formula to a spreadsheet."""
    text, lines = io.StringIO(), [*rows[:1], *(row.values() for row in rows)]
    csv.writer(text).writerows([inert(as_text(cell)) for cell in line] for line in lines)
    return text.getvalue().encode(errors="backslashreplace")
