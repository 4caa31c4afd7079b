"""`--resume --without`: a new run for the agents that are left, from where the last was."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mpiqdcsg import algorithms
from mpiqdcsg.engine import resume
from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array
from mpiqdcsg.settings import validate
from mpiqdcsg.store import checkpoint, folder
from mpiqdcsg.store.checkpoint import ANSWER
from mpiqdcsg.store.files import replacing
from mpiqdcsg.tables.files import opening


class Succession(NamedTuple):
    earlier: Path
    record: resume.RunRecord
    without: list[str]
    """All that have been lost."""
    path: Path

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Succession | None:
        """None unless these settings lose more agents from a saved run."""
        if not (given.get("resume") and given.get("without") and given.get("out")):
            return None
        if not ((earlier := Path(given["out"]).expanduser()) / folder.SETTINGS).exists():
            return None
        record = resume.read_record(earlier)
        before = record["given"].get("without", [])
        if not (new := [name for name in dict.fromkeys(given["without"]) if name not in before]):
            return cls(earlier, record, before, earlier)
        earlier, tail = earlier.resolve(), re.sub(r"[^\w.]+", "-", "-".join(new))[:100]
        return cls(earlier, record, before + new, Path(f"{earlier}-without-{tail}"))

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        others = {name: value for name, value in given.items() if name != "without"}
        merged = resume.inherit(self.record, others, self.earlier)
        start = str(self.path / folder.START)
        return merged | {"without": self.without, "out": str(self.path), "start": start}

    def hand_over(self, given: Mapping[str, Any]) -> None:
        """Copy what the new run starts from, so that it never needs the earlier folder again."""
        arrays: dict[str, Any] = folder.read_network(self.earlier)
        arrays |= self._state(validate(self.settings(given)).algorithm)
        if (self.earlier / folder.SUMMARY).exists():  # so it is no older than the checkpoint
            with opening(path := self.earlier / folder.SOLUTION):
                arrays[ANSWER] = np.load(path, allow_pickle=False)
        if ANSWER not in arrays:
            raise InputError(
                f"the run in {self.earlier} saved no answer to go on from. For a fresh start, "
                "give its settings and --without, with no --resume."
            )
        with replacing(self.path / folder.START) as file:
            np.savez(file, **arrays | {ANSWER: arrays[ANSWER].mean(axis=0)})

    def _state(self, algorithm: Any) -> dict[str, Array]:
        if not (path := self.earlier / folder.CHECKPOINT).exists():
            return {}
        method = algorithms.find(algorithm or self.record["resolved"]["algorithm"])
        with ExitStack() as stack:
            saved = checkpoint.Saved(stack, path, self.record["run"])
            names = {ANSWER, *method.inherited} & {*saved.manifest["arrays"]}
            return {name: saved.whole(name) for name in names}
