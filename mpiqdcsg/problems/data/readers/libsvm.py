"""LIBSVM files, `label index:value …`, read by scikit-learn."""

import codecs
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from mpiqdcsg.errors import InputError
from mpiqdcsg.problems.data import limits
from mpiqdcsg.problems.data.matrix import Sparse
from mpiqdcsg.problems.data.readers import files
from mpiqdcsg.problems.data.table import Table

_ROW = re.compile(r"[^\s:;]+[ \t]+(qid:\d+\s+)?-?\d+:[^\s:,;]*(\s|$)")


def recognises(path: Path) -> bool:
    """Whether the first row with more than one word is a label and then `index:value`."""
    with files.as_text(path) as file:
        lines = (line.partition("#")[0].strip() for line in file.read(1 << 16).splitlines())
        rows = itertools.islice((line for line in lines if len(line.split()) > 1), 1)
        return any(_ROW.match(row) for row in rows)


def read(path: Path) -> Table:
    from sklearn.datasets import load_svmlight_file

    with files.as_bytes(path) as file:
        if file.peek(3).startswith(codecs.BOM_UTF8):
            file.read(3)
        try:
            # Whether indices start at 0 or at 1 is settled later, for all shards together.
            features, labels = load_svmlight_file(file, zero_based=True)
        except (ValueError, OverflowError) as error:
            raise _first_fault(path) or InputError(f"{path}: {error}") from None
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
