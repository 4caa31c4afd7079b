"""Writes a sweep's folder. The runs' own folders are the record; the table is made from them."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mpiqdcsg.errors import InputError, writing
from mpiqdcsg.store.files import FORMAT, replacing, write_json
from mpiqdcsg.store.folder import LOCK, SETTINGS, lock
from mpiqdcsg.store.sweep import (
    FAILURE,
    PLAN,
    RUNS,
    TABLE,
    Point,
    RunStatus,
    as_text,
    planned,
    scores,
    varying,
)
from mpiqdcsg.tables.escaping import inert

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


def record_failure(path: Path, status: str, message: str) -> None:
    with writing(path):
        path.mkdir(parents=True, exist_ok=True)
    write_json(path / FAILURE, {"format": FORMAT, "status": status, "message": message})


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


def tabulate(folder: Path, points: Mapping[Path, Point]) -> list[RunStatus]:
    """Write the table of these runs, and of those that earlier sweeps began here.

    Under the lock, whoever writes last has seen every run that ended before it.
    """
    with writing(folder), (folder / LOCK).open("a") as file:
        lock(file)
        earlier = planned(folder) if (folder / PLAN).exists() else {}
        listed = {path: earlier[path] for path in earlier if path not in points and path.exists()}
        listed |= points
        statuses = [RunStatus.of(path, point) for path, point in listed.items()]
        write_json(folder / PLAN, {"format": FORMAT, "runs": list(listed.values())})
        with replacing(folder / TABLE) as table:
            table.write(_as_csv(statuses).encode(errors="backslashreplace"))
    return statuses


def _as_csv(statuses: list[RunStatus]) -> str:
    swept = [name for name in varying(run.given for run in statuses) if name != "seed"]
    names = [*dict.fromkeys(["algorithm", "codec", "bits", *swept]), "seed"]
    measures = [*MEASURES, *scores(statuses)]
    # `objective` is a setting too.
    headings = [f"{name}_value" if name in names else name for name in measures]
    rows: list[list[Any]] = [[*names, "status", "rounds", *headings, "folder", "message"]]
    for run in statuses:
        settings, found = run.settings, run.summary
        results = [run.status, found.get("iterations"), *map(found.get, measures)]
        rows.append([*map(settings.get, names), *results, f"{RUNS}/{run.path.name}", run.message])
    text = io.StringIO()
    csv.writer(text).writerows([inert(as_text(cell)) for cell in row] for row in rows)
    return text.getvalue()
