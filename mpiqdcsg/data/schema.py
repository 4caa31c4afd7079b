"""The columns, categories and classes that all agents agree on, and rows as numbers under them."""

import difflib
import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mpiqdcsg.data.matrix import DENSE_FROM, Matrix, Sparse, side_by_side, taken
from mpiqdcsg.data.table import Column, Reading, Table, Text, spell
from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array
from mpiqdcsg.losses import LOSSES


@dataclass(frozen=True)
class Schema:
    source: str
    target: str
    loss: str
    classes: list[str] | list[float] | None
    """In sort order; None in a regression."""
    columns: dict[str, list[str] | None] | None
    """A table's features, each with its categories if it has any. None for a bare matrix."""
    span: tuple[int, int]
    """A matrix's first feature, and one past its last."""
    references: dict[str, str] = field(default_factory=dict)
    """For some columns, a category that has no feature, and that the others are compared with."""
    date_order: str | None = None
    """The order of day and month, where the training rows showed it."""
    dates: list[str] = field(default_factory=list)
    offset: str | None = None
    """The column that is added to each row's score."""

    def with_references(self, spared: int) -> Schema:
        """In each column of categories after the first `spared`, the first is the reference."""
        several = [name for name, levels in (self.columns or {}).items() if len(levels or ()) > 1]
        columns: Any = self.columns and dict(self.columns)
        references = {name: columns[name][0] for name in several[spared:]}
        for name in references:
            columns[name] = columns[name][1:]
        return replace(self, columns=columns, references=references)

    @property
    def width(self) -> int:
        if self.columns is None:
            return self.span[1] - self.span[0]
        return sum(1 if levels is None else len(levels) for levels in self.columns.values())

    @property
    def outputs(self) -> int:
        return len(self.classes or ()) if LOSSES[self.loss].target == "class" else 1

    @property
    def dim(self) -> int:
        return self.outputs * (self.width + 1)

    def names(self) -> Iterator[str]:
        """The name of each feature. A category is `column=category`."""
        if self.columns is None:
            yield from map(str, range(*self.span))
        for name, levels in (self.columns or {}).items():
            yield from [name] if levels is None else (f"{name}={level}" for level in levels)

    def reading(self, given: Reading) -> Reading:
        """How to read more rows of the same kind."""
        columns = self.columns or {}
        words = [name for name, levels in columns.items() if levels is not None]
        words += [self.target] if self.classes and isinstance(self.classes[0], str) else []
        known = [*columns, self.target]
        levels = {**columns, self.target: self.classes}
        na = [name for name in known if "NA" in (self.references.get(name), *(levels[name] or ()))]
        given = replace(given, with_na=na, date_order=given.date_order or self.date_order)
        return replace(given, target=self.target, ignore=(), categorical=words, known=known)

    def features(self, table: Table, order: Array | None = None) -> Matrix:
        """The table's features, or a copy of them with the rows in this order.

        A category that the schema lacks sets none of its column's.
        """
        if self.columns is None:
            return self._matrix(table) if order is None else taken(self._matrix(table), order)
        places, values, first = [], [], 0
        for name, levels in self.columns.items():
            column = table.columns.get(name)
            if column is None:
                raise InputError(f"{table.source} has no column {name!r}, which {self.source} has.")
            if isinstance(column, Text):
                if levels is None:
                    raise not_numbers(table, name, self.source)
                codes = _positions(column, levels)
                places.append(first + np.maximum(codes, 0))
                values.append(codes >= 0)
            else:
                places.append(np.broadcast_to(first, len(table)))
                values.append(column)
            first += 1 if levels is None else len(levels)
        packed = side_by_side(values, order)
        if first == len(values):
            return packed
        indices, pointers = np.stack(places, axis=1), np.arange(len(table) + 1) * len(values)
        indices = indices if order is None else indices[order]
        if len(values) < DENSE_FROM * first:
            return Sparse(packed.ravel(), indices.ravel(), pointers, first)
        whole = np.zeros((len(table), first))
        np.put_along_axis(whole, indices, packed, axis=1)
        return whole

    def targets(self, table: Table) -> Array:
        """The table's targets, as the loss takes them."""
        name = table.target or self.target
        column = table.columns[name]
        if isinstance(column, Text):
            if not self.classes or not isinstance(self.classes[0], str):
                raise not_numbers(table, name, self.source)
            codes = _positions(column, self.classes)
        elif self.classes is None:
            return np.array(column, np.float64)
        else:
            values, inverse = np.unique(column, return_inverse=True)
            codes = _positions(
                Text(inverse, [spell(value + 0.0) for value in values]), self.classes
            )
        if codes.min() < 0:
            raise InputError(
                f"{table.cell(int(codes.argmin()), name)}: this class is not in {self.source}, "
                f"which has {listing(self.classes or ())}. {self._near(column, codes)}"
            )
        return 2.0 * codes - 1.0 if self.outputs == 1 else codes.astype(np.float64)

    def remarks(self, rows: int, variances: Array) -> list[str]:
        """What the user should know about a table's features and classes."""
        if self.columns is None:
            return []
        text = {name: levels for name, levels in self.columns.items() if levels}
        whole = [[self.references.get(name, ""), *levels] for name, levels in text.items()]
        # The variance of 1, 2, …, n. In a file sorted by class, such an id gives the answer away.
        counters = np.isclose(variances, (rows**2 - 1) / 12, rtol=1e-9) & (rows > 20)
        findings: dict[str, Sequence[object]] = {
            "Read as categories": list(text),
            "Reference levels": [f"{name}={level}" for name, level in self.references.items()],
            "Has a different value in most rows, so consider --ignore for": [
                name for name, levels in text.items() if len(levels) > max(20, rows / 2)
            ],
            "Seems to number the rows, so consider --ignore for": [
                at for at in itertools.compress(self.names(), counters) if at not in self.dates
            ],
            "Spelt almost alike, but treated as different values": [
                level for levels in (*whole, self.classes or ()) for level in _alike(levels)
            ],
            "Constant, and so of no use to the model": [
                *itertools.compress(self.names(), variances == 0)
            ],
        }
        return [f"{finding}: {listing(names)}." for finding, names in findings.items() if names]

    def unseen(self, tables: Iterable[Mapping[str, list[str] | None]]) -> list[str]:
        """A note, if the columns of these new tables have categories that the schema lacks."""
        new = {
            f"{name}={level}"
            for table in tables
            for name, levels in (self.columns or {}).items()
            for level in {*(table.get(name) or ())} - {*(levels or ()), self.references.get(name)}
        }
        note = (
            f"Categories that no training row has add nothing to a score: {listing(sorted(new))}."
        )
        return [note] if new else []

    def _near(self, column: Column, codes: Array) -> str:
        cell = column[codes < 0]
        label = cell.levels[cell.codes[0]] if isinstance(cell, Text) else spell(float(cell[0]))
        classes = {spell(name).casefold(): name for name in self.classes or ()}
        near = difflib.get_close_matches(label.casefold(), classes, n=1)
        hint = f": did you mean {classes[near[0]]!r}?" if near else "."
        return f"The cell has {label[:60]!r}{hint} Correct or remove the row."

    def _matrix(self, table: Table) -> Matrix:
        matrix = table.matrix
        if matrix is None:
            raise InputError(f"{table.source} is a table, but {self.source} has no named columns.")
        if table.open_ended and isinstance(matrix, Sparse):
            return matrix.window(self.span[0], self.width)
        if matrix.shape[1] != self.width:
            raise InputError(
                f"{table.source} has {matrix.shape[1]} features, but the model has {self.width}."
            )
        return matrix


def not_numbers(table: Table, name: str, other: str) -> InputError:
    column = table.columns[name]
    assert isinstance(column, Text)
    row = int(np.argmax(column.codes >= 0))
    return InputError(
        f"{table.cell(row, name)}: {column.levels[column.codes[row]][:60]!r} is not a number, but "
        f"the column holds numbers in {other}. Correct it, or use --categorical {name!r}."
    )


def listing(items: Sequence[object], most: int = 6) -> str:
    shown = ", ".join(repr(item) if isinstance(item, str) else spell(item) for item in items[:most])
    return shown + (", …" if len(items) > most else "")


def _alike(levels: Sequence[object]) -> list[object]:
    groups: dict[str, list[object]] = {}
    for level in levels:
        key = unicodedata.normalize("NFKC", str(level)).casefold().rstrip(".")
        groups.setdefault(key, []).append(level)
    return [level for group in groups.values() if len(group) > 1 for level in group]


def _positions(column: Text, levels: Sequence[object]) -> Array:
    position = {spell(level): code for code, level in enumerate(levels)}
    return column.spread([position.get(level, -1) for level in column.levels], -1)
