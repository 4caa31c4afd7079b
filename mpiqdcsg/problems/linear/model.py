"""A fitted linear model, in the data's own columns, units and labels."""

import csv
import json
import os
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mpiqdcsg.data import readers
from mpiqdcsg.data.cleaning import gaps, interpreted
from mpiqdcsg.data.extras import values_of
from mpiqdcsg.data.readers import arrays
from mpiqdcsg.data.schema import Schema
from mpiqdcsg.data.table import OFFSET, Reading, Text, spell
from mpiqdcsg.errors import InputError, writing
from mpiqdcsg.interfaces import Array
from mpiqdcsg.losses import LOSSES
from mpiqdcsg.tables.escaping import inert

FORMAT = 1
DIALECT = ("separator", "decimal", "header", "missing", "date_order")


@dataclass(frozen=True)
class Model:
    schema: Schema
    coefficients: Array
    """A row for each output: one weight a feature, and then the intercept."""
    reading: Reading
    inference: Mapping[str, Array] = field(default_factory=dict)
    """The columns of model.csv that `--inference` adds, with NaN for an empty cell."""

    def scores(self, X: Any, offset: Any = None) -> Array:
        """Rows × outputs, before any link function. A row that lacks a value scores NaN."""
        extras = {OFFSET: self.schema.offset} if self.schema.offset and offset is None else {}
        reading = replace(self.schema.reading(self.reading), extras=extras)
        if isinstance(X, str | os.PathLike):
            table = readers.read(X, reading)
        else:
            by_position = self.schema.columns is None and hasattr(X, "columns")
            table = arrays.features(np.asarray(X) if by_position else X, reading, "X")
        if (name := self.schema.offset) and offset is None and name not in table.columns:
            raise InputError(
                f"{table.source} lacks the model's offsets: give the column {name!r}, or offset="
            )
        table.extras = dict(reading.extras) if offset is None else {}
        table.columns.pop(table.target or self.schema.target, None)
        table = interpreted(table, reading)
        used = {name: c.used() for name, c in table.columns.items() if isinstance(c, Text)}
        for note in self.schema.unseen([used]):
            warnings.warn(note, stacklevel=3)
        scores = (
            self.schema.features(table) @ self.coefficients[:, :-1].T + self.coefficients[:, -1]
        )
        if (shifts := values_of(table, OFFSET) if offset is None else offset) is not None:
            scores += np.reshape(shifts, (-1, 1))
        for rows in gaps(table).values():
            scores[rows] = np.nan
        return scores

    def predict(self, X: Any, offset: Any = None) -> Array:
        """A number or a label for each row of an array, sparse matrix, data frame or file.

        A row that lacks a value gets NaN, or None if the labels are text.
        """
        return self._predictions(self.scores(X, offset))

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """Rows × classes, in the order of `schema.classes`."""
        if self.schema.loss not in ("logistic", "softmax"):
            raise InputError(f"a model with the loss {self.schema.loss} gives no probabilities")
        return probabilities(self.scores(X, offset))

    def rows(self, X: Any) -> Iterator[list[Any]]:
        """A table of the predictions, and of each class's probability, under its headings."""
        scores, headings = self.scores(X), ["prediction"]
        columns = [
            [inert(p) if isinstance(p, str) else p for p in self._predictions(scores).tolist()]
        ]
        if self.schema.classes:
            columns[0] = [spell(p) if isinstance(p, float) and p == p else p for p in columns[0]]
        if self.schema.loss in ("logistic", "softmax"):
            headings += [f"probability_{spell(name)}" for name in self.schema.classes or ()]
            columns += probabilities(scores).T.tolist()
        yield headings
        yield from map(_blank_if_missing, zip(*columns, strict=True))

    def _predictions(self, scores: Array) -> Array:
        if self.schema.classes is None:
            return np.exp(scores[:, 0]) if LOSSES[self.schema.loss].logarithmic else scores[:, 0]
        classes = np.array(self.schema.classes)
        if classes.dtype.kind == "f" and all(spell(c).lstrip("-").isdigit() for c in classes):
            classes = classes.astype(np.int64)
        labels, unknown = classes[winners(scores.T)], np.isnan(scores[:, 0])
        if not unknown.any():
            return labels
        blank: Any = None if labels.dtype.kind == "U" else np.nan
        return np.where(unknown, blank, labels)

    def write(self, folder: Path) -> None:
        """model.csv names the coefficients, and model.json says how to read rows for them."""
        classes = self.schema.classes or ()
        heads = classes if self.schema.outputs > 1 else ["coefficient"]
        table, description = folder / "model.csv", folder / "model.json"
        with writing(table), table.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["feature", *(inert(spell(head)) for head in heads), *self.inference])
            columns = np.vstack([self.coefficients, *self.inference.values()]).tolist()
            writer.writerows(
                map(_blank_if_missing, zip(_names(self.schema), *columns, strict=True))
            )
        dialect = {name: getattr(self.reading, name) for name in DIALECT}
        facts = {"format": FORMAT, "schema": asdict(self.schema), "reading": dialect}
        with writing(description):
            description.write_text(json.dumps(facts, indent=1) + "\n")

    @classmethod
    def read(cls, folder: str | os.PathLike[str]) -> Model:
        """The model in a run's folder."""
        try:
            facts = json.loads(Path(folder, "model.json").read_text())
            if facts["format"] != FORMAT:
                raise ValueError(f"its format is {facts['format']}, not {FORMAT}")
            schema = Schema(**{**facts["schema"], "span": tuple(facts["schema"]["span"])})
            with Path(folder, "model.csv").open(newline="", encoding="utf-8") as file:
                names, *columns = zip(*csv.reader(file), strict=True)
            if list(names[1:]) != _names(schema):
                raise ValueError("the lines of model.csv have been changed")
            coefficients = np.array([column[1:] for column in columns[: schema.outputs]], float)
            inference = {
                heading: np.array([cell or "nan" for cell in cells], float)
                for heading, *cells in columns[schema.outputs :]
            }
            shape = schema.outputs, len(names) - 1
            return cls(schema, coefficients.reshape(shape), Reading(**facts["reading"]), inference)
        except (OSError, ValueError, KeyError, TypeError, csv.Error) as error:
            raise InputError(
                f"{folder} holds no model that can be read ({error}). "
                "Only a finished run on data writes one."
            ) from None


def winners(scores: Array) -> Array:
    """The position of each row's class, from scores of shape outputs × rows."""
    return (scores[0] > 0).astype(np.int64) if len(scores) == 1 else scores.argmax(axis=0)


def probabilities(scores: Array) -> Array:
    """From scores of shape rows × outputs."""
    scores = np.column_stack([0 * scores, scores]) if scores.shape[1] == 1 else scores
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _blank_if_missing(cells: tuple[Any, ...]) -> list[Any]:
    return [cell if cell == cell else None for cell in cells]


def _names(schema: Schema) -> list[str]:
    return [*map(inert, schema.names()), "intercept"]
