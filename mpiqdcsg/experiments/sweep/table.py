"""A sweep's folder. The runs' own folders are the record, and the table is made from them."""

import csv
import io
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpiqdcsg.errors import InputError, writing
from mpiqdcsg.experiments.sweep.grid import Point, name_of, varying
from mpiqdcsg.interfaces.cells import inert
from mpiqdcsg.interfaces.problem import SCORES
from mpiqdcsg.monitor import PAUSES, failure
from mpiqdcsg.store.files import FORMAT, read_json, replacing, write_json
from mpiqdcsg.store.folder import LOCK, SETTINGS, SUMMARY, lock

PLAN, TABLE, RUNS, SETBACK = "sweep.json", "results.csv", "runs", "setback.json"
GOOD = ("iterations", "tolerance", "callback")
UNFINISHED = (*PAUSES, "pending")
MEASURES = (
    "error",
    "consensus_error",
    "optimality_error",
    "lyapunov",
    "objective",
    "gradient_norm",
    "slope",
    "bits_per_link",
    "seconds",
    "clipped",
)


@dataclass(frozen=True)
class Standing:
    """How far one run has come."""

    path: Path
    given: Point
    status: str
    """Its stop reason, or `pending`, `refused` or `failed` if it has none."""
    message: str
    summary: dict[str, Any]

    @classmethod
    def of(cls, path: Path, given: Point) -> "Standing":
        try:
            if (path / SUMMARY).exists():
                summary = read_json(path / SUMMARY)
                return cls(path, given, summary["stop_reason"], failure(summary) or "", summary)
            if (path / SETBACK).exists():
                setback = read_json(path / SETBACK)
                return cls(path, given, setback["status"], setback["message"], {})
        except InputError:
            # Another process that resumes a run takes its summary away.
            if (path / SUMMARY).exists() or (path / SETBACK).exists():
                raise
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"the results in {path} are damaged: {error!r}") from None
        return cls(path, given, "pending", "", {})

    @property
    def settings(self) -> dict[str, Any]:
        """With what was derived filled in, once that is known."""
        return self.summary.get("settings", {}) | self.given

    @property
    def settled(self) -> bool:
        """Whether to run it again could change nothing."""
        return bool(self.summary) and self.status not in UNFINISHED


def note_setback(path: Path, status: str, message: str) -> None:
    with writing(path):
        path.mkdir(parents=True, exist_ok=True)
    write_json(path / SETBACK, {"format": FORMAT, "status": status, "message": message})


def planned(folder: Path) -> dict[Path, Point]:
    """The runs that a sweep's table lists, by their folders."""
    points = read_json(folder / PLAN).get("runs")
    if not (isinstance(points, list) and all(isinstance(point, dict) for point in points)):
        raise InputError(f"{folder / PLAN} is damaged. Delete it, and run the sweep again.")
    return {folder / RUNS / name_of(point): point for point in points}


def make_folder(folder: Path) -> None:
    if (folder / SETTINGS).exists():
        raise InputError(f"{folder} holds a single run. Give the sweep another --out.")
    if (folder / TABLE).exists() and not (folder / RUNS).exists():
        raise InputError(f"{folder / TABLE} was not made by a sweep. Give another --out.")
    try:
        (folder / RUNS).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot write to {folder}: {error.strerror}. Give another --out."
        ) from None


def tabulate(folder: Path, points: Mapping[Path, Point]) -> list[Standing]:
    """Write the table of these runs, and of those that earlier sweeps began here.

    Under the lock, whoever writes last has seen every run that ended before it.
    """
    with writing(folder), (folder / LOCK).open("a") as file:
        lock(file)
        earlier = planned(folder) if (folder / PLAN).exists() else {}
        listed = {path: earlier[path] for path in earlier if path not in points and path.exists()}
        listed |= points
        standings = [Standing.of(path, point) for path, point in listed.items()]
        write_json(folder / PLAN, {"format": FORMAT, "runs": list(listed.values())})
        with replacing(folder / TABLE) as table:
            table.write(_as_csv(standings).encode(errors="backslashreplace"))
    return standings


def scores(summaries: list[dict[str, Any]]) -> list[str]:
    """The names under which runs on data were scored."""
    found = (name for summary in summaries for name in summary)
    return [name for name in dict.fromkeys(found) if name.endswith(SCORES)]


def as_text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def _as_csv(standings: list[Standing]) -> str:
    swept = [name for name in varying(run.given for run in standings) if name != "seed"]
    names = [*dict.fromkeys(["algorithm", "codec", "bits", *swept]), "seed"]
    measures = [*MEASURES, *scores([run.summary for run in standings])]
    # `objective` is a setting too.
    headings = [f"{name}_value" if name in names else name for name in measures]
    rows: list[list[Any]] = [[*names, "status", "rounds", *headings, "folder", "message"]]
    for run in standings:
        settings, found = run.settings, run.summary
        results = [run.status, found.get("iterations"), *map(found.get, measures)]
        rows.append([*map(settings.get, names), *results, f"{RUNS}/{run.path.name}", run.message])
    text = io.StringIO()
    csv.writer(text).writerows([inert(as_text(cell)) for cell in row] for row in rows)
    return text.getvalue()
