"""What `solve` returns."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array
from mpiqdcsg.store import folder
from mpiqdcsg.store.files import read_json
from mpiqdcsg.store.metrics import read_metrics


class Result:
    """A run's folder. Each part is read when it is first asked for."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.folder = Path(path).absolute()

    @cached_property
    def summary(self) -> dict[str, Any]:
        return read_json(self.folder / folder.SUMMARY)

    @cached_property
    def metrics(self) -> dict[str, Array]:
        """The columns of metrics.csv."""
        return read_metrics(self.folder / folder.METRICS)

    @cached_property
    def solution(self) -> Array:
        """Agents × dim: each agent's answer."""
        return np.array(self._mapped())

    @cached_property
    def mean(self) -> Array:
        """The mean of the agents' answers."""
        return np.asarray(self._mapped().mean(axis=0))

    @cached_property
    def model(self) -> Any:
        """The fitted model of a run on data."""
        from mpiqdcsg.problems.linear import Model

        if self.summary["settings"]["data"] is None:
            raise InputError("only a run on data has a model to predict with")
        return Model.read(self.folder)

    def predict(self, X: Any) -> Array:
        """The model's predictions for rows like those that it was fitted to."""
        return self.model.predict(X)

    def __repr__(self) -> str:
        facts = (f"{name}={self.summary[name]!r}" for name in ("stop_reason", "iterations"))
        return f"Result({str(self.folder)!r}, {', '.join(facts)})"

    def _mapped(self) -> Array:
        path = self.folder / folder.SOLUTION
        try:
            return np.load(path, mmap_mode="r", allow_pickle=False)
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"{path} is missing or damaged: {error}") from None
