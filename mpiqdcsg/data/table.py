"""What every reader is asked, and what it returns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from mpiqdcsg.data.matrix import Matrix
from mpiqdcsg.errors import InputError, unknown
from mpiqdcsg.interfaces import Array
from mpiqdcsg.tables.dates import ORDERS
from mpiqdcsg.tables.numbers import MISSING, number

WEIGHT, OFFSET = "sample_weight", "offset"
TARGET_NAMES = ("target", "label", "class", "y")


@dataclass
class Text:
    """A column of words: each row's position in `levels`, or −1 where it has none."""

    codes: Array
    levels: list[str]

    @classmethod
    def of(cls, cells: Iterable[Any]) -> Text:
        seen: dict[Any, int] = {}
        codes = np.array([seen.setdefault(cell, len(seen)) for cell in cells], np.int64)
        return cls(codes, [_spelt_or_blank(cell) for cell in seen])

    @classmethod
    def of_numbers(cls, numbers: Array) -> Text:
        values, codes = np.unique(numbers + 0.0, return_inverse=True)
        levels = [spell(value) for value in values[~np.isnan(values)].tolist()]
        return cls(np.where(np.isnan(numbers), -1, codes), levels)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array) -> Text:
        return Text(self.codes[rows], self.levels)

    def spread(self, values: Any, missing: Any) -> Array:
        """For each row, the one of `values` that stands for its level."""
        return np.array([*values, missing])[self.codes]

    def used(self) -> list[str]:
        return [self.levels[code] for code in np.flatnonzero(np.bincount(self.codes + 1)[1:])]


type Column = Array | Text
"""Numbers are float64, with NaN where one is missing."""


def spell(cell: Any) -> str:
    """A cell as a file would show it."""
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _spelt_or_blank(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    return "" if cell is None or str(cell) in ("nan", "<NA>", "NaT") else spell(cell)


def folded(name: str) -> str:
    """What two spellings of a column's name have in common."""
    return " ".join(name.split()).replace(", ", ",").replace(" ,", ",").casefold()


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
    missing: Sequence[str] | None = None
    date_order: str | None = None
    with_na: Sequence[str] = ()
    """A model's columns in which NA is a category."""
    extras: Mapping[str, str] = field(default_factory=dict)
    """The columns of the weights and of the offsets, by their settings' names."""
    legacy: bool = False
    """Give the columns and rows that release 0.1.0 gave, so that its runs can be resumed."""

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is {self.decimal!r}, but must be '.' or ','.")
        if self.date_order not in (None, *ORDERS):
            raise unknown("--date-order", str(self.date_order), ORDERS)

    @cached_property
    def markers(self) -> frozenset[str]:
        """The cells that mean a missing value, in lower case."""
        if self.missing is None:
            return MISSING
        return frozenset(["", *(m.strip().lower() for m in self.missing), *map(spell, self._codes)])

    @cached_property
    def _codes(self) -> list[float]:
        values = (number(marker, self.decimal or ".") for marker in self.missing or ())
        return [value for value in values if value is not None]

    def is_missing(self, cell: str) -> bool:
        return cell.lower() in self.markers

    def without_codes(self, values: Array) -> Array:
        """The numbers, with NaN for any that is a code for a missing value."""
        return np.where(np.isin(values, self._codes), np.nan, values) if self._codes else values

    def rejoined(self, columns: Iterable[str]) -> Reading:
        """The same, with each name whole again that a list of names had cut at its commas."""
        whole = {folded(name): name for name in columns}
        most = max((name.count(",") for name in whole), default=0) + 1

        def rejoin(parts: Sequence[str]) -> list[str]:
            names, at = list[str](), 0
            while at < len(parts):
                ends = range(at + 1, min(at + most, len(parts)) + 1)
                fits = (end for end in ends[::-1] if folded(",".join(parts[at:end])) in whole)
                end = next(fits, at + 1)
                apart = end == at + 1 or all(folded(part) in whole for part in parts[at:end])
                names += parts[at:end] if apart else [whole[folded(",".join(parts[at:end]))]]
                at = end
            return names

        return replace(self, ignore=rejoin(self.ignore), categorical=rejoin(self.categorical))

    @property
    def names(self) -> list[str]:
        """Every column that is asked for by name."""
        target = [] if self.target is None else [self.target]
        return [
            *self.ignore,
            *self.categorical,
            *self.extras.values(),
            *target,
            *(self.known or ()),
        ]

    def kept(self, source: str, names: Sequence[str]) -> dict[str, int]:
        """The columns to read, with their positions. A name may be given in another letter case."""
        found, whole = {name: position for position, name in enumerate(names)}, self.rejoined(names)
        asked = set(whole.names)
        spare = {folded(name): name for name in names if name not in asked}
        for name in whole.names:
            if name not in found and folded(name) in spare:
                found[name] = found.pop(spare.pop(folded(name)))
            if name not in found and self.known is None:
                raise InputError(f"{source}: {unknown('column', name, names)}")
        if self.target in whole.ignore:
            raise InputError(f"column {self.target!r} is the --target, so --ignore cannot name it.")
        for name in {*self.extras.values()} & {
            self.target or "",
            *whole.ignore,
            *whole.categorical,
        }:
            raise InputError(
                f"column {name!r} holds weights or offsets, so it cannot have another role."
            )
        wanted = found.keys() - whole.ignore
        if self.known is not None:
            wanted = found.keys() & {*self.known, *self.extras.values()}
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
    categorical: set[str] = field(default_factory=set)
    """The columns that the source itself declares to hold categories."""
    extras: dict[str, str] = field(default_factory=dict)
    """As in `Reading`. These columns are no features."""
    dates: list[str] = field(default_factory=list)
    date_order: str | None = None
    """The order of day and month, where a column showed it."""
    locate: Callable[[int], str] = lambda row: f"row {row + 1}"
    notes: list[str] = field(default_factory=list)
    dropped: dict[str, int] = field(default_factory=dict)
    """How many rows were dropped, for each column that the columns before it had left."""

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
