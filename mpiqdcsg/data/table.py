"""What every reader is asked, and what it returns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mpiqdcsg.data.matrix import Matrix
from mpiqdcsg.errors import InputError, unknown
from mpiqdcsg.interfaces import Array

TARGET_NAMES = ("target", "label", "class", "y")


@dataclass
class Text:
    """A column of words: each row's position in `levels`, or −1 where it has none."""

    codes: Array
    levels: list[str]

    @classmethod
    def of(cls, cells: Iterable[Any]) -> "Text":
        seen: dict[Any, int] = {}
        codes = np.array([seen.setdefault(cell, len(seen)) for cell in cells], np.int64)
        return cls(codes, ["" if cell is None else spell(cell) for cell in seen])

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array) -> "Text":
        return Text(self.codes[rows], self.levels)

    def spread(self, values: Any, missing: Any) -> Array:
        """For each row, the one of `values` that stands for its level."""
        return np.array([*values, missing])[self.codes]

    def used(self) -> list[str]:
        return [self.levels[code] for code in np.flatnonzero(np.bincount(self.codes + 1)[1:])]


Column = Array | Text
"""Numbers are float64, with NaN where one is missing."""


def spell(cell: Any) -> str:
    """A cell as a file would show it."""
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def missing(column: Column) -> Array:
    return column.codes < 0 if isinstance(column, Text) else np.isnan(column)


@dataclass(frozen=True)
class Reading:
    """The user's word on how to read a source. None leaves a matter to the reader."""

    target: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    known: Sequence[str] | None = None
    """For rows that a model will score: its columns, with the target last. Only these are read."""

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is {self.decimal!r}, but must be '.' or ','.")

    @property
    def names(self) -> list[str]:
        """Every column that is asked for by name."""
        target = [] if self.target is None else [self.target]
        return [*self.ignore, *self.categorical, *target, *(self.known or ())]

    def kept(self, source: str, names: Sequence[str]) -> dict[str, int]:
        """The columns to read, with their positions. A name may be given in another letter case."""
        found = {name: position for position, name in enumerate(names)}
        asked = set(self.names)
        spare = {name.casefold(): name for name in names if name not in asked}
        for name in self.names:
            if name not in found and name.casefold() in spare:
                found[name] = found.pop(spare.pop(name.casefold()))
            if name not in found and self.known is None:
                raise InputError(f"{source}: {unknown('column', name, names)}")
        if self.target in self.ignore:
            raise InputError(f"column {self.target!r} is the --target, so --ignore cannot name it.")
        wanted = found.keys() - self.ignore if self.known is None else found.keys() & self.known
        return {name: found[name] for name in sorted(wanted, key=found.__getitem__)}


@dataclass
class Table:
    """Named columns. Where the features came as one `matrix`, the only column is the target."""

    source: str
    columns: dict[str, Column]
    matrix: Matrix | None = None
    target: str | None = None
    open_ended: bool = False
    """As in LIBSVM files, the matrix's width is only that of the last feature that is set."""
    classes: bool = False
    """The target is known to name classes, though it may do so with numbers."""
    decimal: str | None = None
    """The decimal mark, where the source as a whole shows it."""
    doubtful: bool = False
    """Where it does not: whether a point, as in 1.250, was taken for the decimal mark."""
    locate: Callable[[int], str] = lambda row: f"row {row + 1}"
    notes: list[str] = field(default_factory=list)
    dropped: dict[str, int] = field(default_factory=dict)
    """How many rows were dropped, by the first column in which they had no value."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()) if self.matrix is None else self.matrix)

    def cell(self, row: int, column: str) -> str:
        return f"{self.source}, {self.locate(int(row))}, column {column!r}"


def distinct_names(names: Iterable[Any]) -> list[str]:
    """Column names, trimmed. A column without one goes by its position, from 1."""
    found: dict[str, None] = {}
    for position, given in enumerate(names, 1):
        name = " ".join(str(given).split()) or str(position)
        while name in found:
            name = f"{name}.{position}"
        found[name] = None
    return list(found)
