"""LIBSVM files, `label index:value …`, read by scikit-learn."""

import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from mpiqdcsg.data import limits
from mpiqdcsg.data.matrix import Sparse
from mpiqdcsg.data.readers import files
from mpiqdcsg.data.table import Table
from mpiqdcsg.errors import InputError

_PAIR = re.compile(r"(-?\d+|qid):[^:,;]*")


class _Lines(io.RawIOBase):
    """A file for scikit-learn, which knows no byte-order mark and only one kind of line end."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __iter__(self) -> Iterator[bytes]:
        with files.as_text(self.path) as file:
            yield from map(str.encode, file)


def recognises(path: Path) -> bool:
    """Whether most of the first words, labels aside, are `index:value`."""
    with files.as_text(path) as file:
        lines = file.read(1 << 14).splitlines()
    words = [word for line in lines for word in line.partition("#")[0].split()[1:]]
    return 2 * sum(bool(_PAIR.fullmatch(word)) for word in words) > len(words)


def read(path: Path) -> Table:
    from sklearn.datasets import load_svmlight_file

    try:
        # Whether indices start at 0 or at 1 is settled later, for all shards together.
        features, labels = load_svmlight_file(_Lines(path), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise _first_fault(path) or InputError(f"cannot read {path}: {error}") from None
    if features.shape[1] > limits.COEFFICIENTS + 1:
        raise _first_fault(path) or AssertionError
    return Table(
        str(path),
        {"label": labels},
        Sparse.from_scipy(features),
        target="label",
        open_ended=True,
        locate=lambda row: f"line {next(itertools.islice(_rows(path), row, None))[0]}",
    )


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    with files.as_text(path) as file:
        for number, line in enumerate(file, 1):
            if words := line.partition("#")[0].split():
                yield number, words


def _first_fault(path: Path) -> InputError | None:
    """scikit-learn does not say on which line it stopped."""
    for number, words in _rows(path):
        if fault := _fault(words):
            return InputError(f"{path}, line {number}: {fault}")
    return None


def _fault(words: list[str]) -> str | None:
    word, last = words[0], -1
    try:
        float(word)
        for word in words[1:]:
            if word.startswith("qid:"):
                continue
            index, value = word.split(":")
            float(value)
            if int(index) > limits.COEFFICIENTS:
                return (
                    f"index {index[:30]} is beyond the limit of {limits.COEFFICIENTS:,} features. "
                    "Number the features without gaps."
                )
            if int(index) <= last:
                return f"index {index} is out of place. Indices must rise from 0 or 1 along a line."
            last = int(index)
    except ValueError:
        return f"cannot read {word[:60]!r}. A line is a numeric label, then index:value pairs."
    return None
