"""What `solve` returns."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array
from mpiqdcsg.store import folder
from mpiqdcsg.store.files import read_json
from mpiqdcsg.store.metrics import read_metrics
from mpiqdcsg.store.summary import Summary, read_summary

if TYPE_CHECKING:
    from mpiqdcsg.problems.linear import Model


class Result:
    """A run's folder. Each part that is not among those `known` is read when first asked for."""

    def __init__(
        self, path: str | os.PathLike[str], known: Mapping[str, Any] | None = None
    ) -> None:
        self.folder, self._parts = Path(path).absolute(), dict(known or {})

    @property
    def summary(self) -> Summary:
        return self._part("summary", lambda: read_summary(self.folder / folder.SUMMARY))

    @property
    def metrics(self) -> dict[str, Array]:
        """The columns of metrics.csv."""
        return self._part("metrics", lambda: read_metrics(self.folder / folder.METRICS))

    @property
    def solution(self) -> Array:
        """Agents × dim: each agent's answer."""
        return self._part("solution", lambda: np.array(self._mapped()))

    @property
    def mean(self) -> Array:
        """The mean of the agents' answers."""
        return self._part("mean", lambda: np.asarray(self._mapped().mean(axis=0)))

    @property
    def model(self) -> Model:
        """The fitted model of a run on data."""
        from mpiqdcsg.problems.linear import Model

        if self.summary["settings"]["data"] is None:
            raise InputError("only a run on data has a model to predict with")
        return self._part("model", lambda: Model.read(self.folder))

    @property
    def local(self) -> list[dict[str, Array]]:
        """For `Coupled` models: each agent's variables, by name."""
        if "violation" not in self.summary:
            raise InputError("only Coupled models have local variables")

        def read() -> list[dict[str, Array]]:
            agents = read_json(self.folder / folder.LOCAL)["agents"]
            return [{name: np.array(value) for name, value in own.items()} for own in agents]

        return self._part("local", read)

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The model's predictions for rows like those that it was fitted to."""
        return self.model.predict(X, offset)

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """Each class's probability, with the classes in the order of `summary["classes"]`."""
        return self.model.predict_proba(X, offset)

    def __repr__(self) -> str:
        reason, k = self.summary["stop_reason"], self.summary["iterations"]
        return f"Result({str(self.folder)!r}, stop_reason={reason!r}, iterations={k})"

    def _part[T](self, name: str, read: Callable[[], T]) -> T:
        if name not in self._parts:
            self._parts[name] = read()
        return self._parts[name]

    def _mapped(self) -> Array:
        path = self.folder / folder.SOLUTION
        try:
            return np.load(path, mmap_mode="r", allow_pickle=False)
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"{path} is missing or damaged: {error}") from None
