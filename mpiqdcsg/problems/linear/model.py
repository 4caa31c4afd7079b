"""A fitted linear model, in the data's own columns, units and labels."""

import csv
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mpiqdcsg.data import readers
from mpiqdcsg.data.cleaning import gaps, interpreted
from mpiqdcsg.data.readers import arrays
from mpiqdcsg.data.schema import Schema
from mpiqdcsg.data.table import Reading, spell
from mpiqdcsg.errors import InputError, writing
from mpiqdcsg.interfaces import Array
from mpiqdcsg.tables.escaping import inert

FORMAT = 1
DIALECT = ("separator", "decimal", "header", "missing", "date_order")


@dataclass(frozen=True)
class Model:
    schema: Schema
    coefficients: Array
    """A row for each output: one weight a feature, and then the intercept."""
    reading: Reading

    def scores(self, X: Any) -> Array:
        """Rows × outputs, before any link function. A row that lacks a value scores NaN."""
        reading = self.schema.reading(self.reading)
        if isinstance(X, str | os.PathLike):
            table = readers.read(X, reading)
        else:
            by_position = self.schema.columns is None and hasattr(X, "columns")
            table = arrays.features(np.asarray(X) if by_position else X, reading, "X")
        table.columns.pop(table.target or self.schema.target, None)
        table = interpreted(table, reading)
        scores = (
            self.schema.features(table) @ self.coefficients[:, :-1].T + self.coefficients[:, -1]
        )
        for rows in gaps(table).values():
            scores[rows] = np.nan
        return scores

    def predict(self, X: Any) -> Array:
        """A number or a label for each row of an array, sparse matrix, data frame or file.

        A row that lacks a value gets NaN, or None if the labels are text.
        """
        scores = self.scores(X)
        if self.schema.classes is None:
            return scores[:, 0]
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
            writer.writerow(["feature", *(inert(spell(head)) for head in heads)])
            writer.writerows(zip(_names(self.schema), *self.coefficients.tolist(), strict=True))
        dialect = {name: getattr(self.reading, name) for name in DIALECT}
        facts = {"format": FORMAT, "schema": asdict(self.schema), "reading": dialect}
        with writing(description):
            description.write_text(json.dumps(facts, indent=1) + "\n")

    @classmethod
    def read(cls, folder: str | os.PathLike[str]) -> "Model":
        """The model in a run's folder."""
        try:
            facts = json.loads(Path(folder, "model.json").read_text())
            if facts["format"] != FORMAT:
                raise ValueError(f"its format is {facts['format']}, not {FORMAT}")
            schema = Schema(**{**facts["schema"], "span": tuple(facts["schema"]["span"])})
            with Path(folder, "model.csv").open(newline="", encoding="utf-8") as file:
                names, *columns = (column[1:] for column in zip(*csv.reader(file), strict=True))
            if list(names) != _names(schema):
                raise ValueError("the lines of model.csv have been changed")
            coefficients = np.array(columns, np.float64).reshape(schema.outputs, len(names))
            return cls(schema, coefficients, Reading(**facts["reading"]))
        except (OSError, ValueError, KeyError, TypeError, csv.Error) as error:
            raise InputError(
                f"{folder} holds no model that can be read ({error}). "
                "Only a finished run on data writes one."
            ) from None


def winners(scores: Array) -> Array:
    """The position of each row's class, from scores of shape outputs × rows."""
    return (scores[0] > 0).astype(np.int64) if len(scores) == 1 else scores.argmax(axis=0)


def _names(schema: Schema) -> list[str]:
    return [*map(inert, schema.names()), "intercept"]
