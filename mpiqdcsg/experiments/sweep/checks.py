"""Tries a sweep's inputs before any run starts.

A network or a problem that is refused in every combination is bad input. One that is refused in
only some, and a method that is unsound, are left to become rows of the table.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mpiqdcsg.engine.assembly import assemble
from mpiqdcsg.engine.execution import single_threaded
from mpiqdcsg.engine.resume import check_same_run, read_record
from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Algorithm
from mpiqdcsg.settings import Method, checked, validate
from mpiqdcsg.settings.catalogue import in_group
from mpiqdcsg.settings.declaration import DATA, NETWORK, PAPER, PROBLEM
from mpiqdcsg.settings.method import CONDITIONS
from mpiqdcsg.store.folder import SETTINGS
from mpiqdcsg.store.sweep import Point
from mpiqdcsg.transport import Comm


class Idle(Algorithm):
    """Stands in for the algorithm, so that only the inputs can be refused."""

    name = "idle"
    tolerates = frozenset(CONDITIONS)

    def step(self, k: int) -> None:
        pass


def check_inputs(points: Mapping[Path, Point]) -> None:
    """Load each value once, not each combination. `points` are keyed by their folders."""
    _check_some_method_is_sound(points)
    names = {name for group in (NETWORK, PAPER, DATA, PROBLEM) for name in in_group(group)}
    passed: set[str] = set()
    refused: dict[str, InputError] = {}
    tried = set()
    # Runs that have begun come first, to be held against what their files now hold.
    for path in sorted(points, key=lambda path: not (path / SETTINGS).exists()):
        inputs = {name: value for name, value in points[path].items() if name in names}
        values = frozenset(f"{name} {value}" for name, value in inputs.items() if name != "seed")
        if values <= passed or values in tried:
            continue
        tried.add(values)
        try:
            loaded = _load(inputs)
        except InputError as error:
            refused = dict.fromkeys(sorted(values), error) | refused
            continue
        passed |= values
        if (path / SETTINGS).exists():
            check_same_run(read_record(path), loaded, path)
    for value, refusal in refused.items():
        if value not in passed:
            raise refusal


def _check_some_method_is_sound(points: Mapping[Path, Point]) -> None:
    first = None
    for point in points.values():
        try:
            Method.of(validate(point))
        except InputError as error:
            first = first or error
        else:
            return
    raise first or InputError("the grid is empty")


def _load(inputs: Point) -> dict[str, Any]:
    with Comm.alone() as comm, single_threaded():
        job = assemble(comm, validate(checked(inputs | {"algorithm": Idle})))
        return {"fingerprints": job.fingerprints(), "resolved": job.resolved()}
