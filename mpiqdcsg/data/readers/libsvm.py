"""LIBSVM files, `label index:value …`, read by scikit-learn."""

import io
import itertools
import re
from collections.abc import Iterator

from mpiqdcsg.data import limits
from mpiqdcsg.data.matrix import Sparse
from mpiqdcsg.data.table import Table
from mpiqdcsg.errors import InputError
from mpiqdcsg.tables.rows import lines

_PAIR = re.compile(r"(-?\d+|qid):[^:,;]*")


def recognises(text: str) -> bool:
    """Whether most of the first words, labels aside, are `index:value`."""
    rows = [words for _, words in _rows(text[: 1 << 14])]
    words = [word for row in rows for word in row[1:]]
    cells = 2 * sum(bool(re.search("[,;|]|.-.*-|/", row[0])) for row in rows) > len(rows)
    return not cells and 2 * sum(bool(_PAIR.fullmatch(word)) for word in words) > len(words)


def read(source: str, text: str) -> Table:
    from sklearn.datasets import load_svmlight_file

    def locate(row: int) -> str:
        return f"line {next(itertools.islice(_rows(text), row, None))[0]}"

    try:
        # Whether indices start at 0 or at 1 is settled later, for all shards together.
        X, y = load_svmlight_file(io.BytesIO(text.replace("\r", "\n").encode()), zero_based=True)
        if X.shape[1] > limits.COEFFICIENTS + 1:
            raise OverflowError("an index is too large")
    except (ValueError, OverflowError) as error:
        # scikit-learn does not say on which line it stopped.
        faults = (f"{source}, line {n}: {f}" for n, words in _rows(text) if (f := _fault(words)))
        raise InputError(next(faults, f"cannot read {source}: {error}")) from None
    return Table(
        source, {"label": y}, Sparse.from_scipy(X), "label", open_ended=True, locate=locate
    )


def _rows(text: str) -> Iterator[tuple[int, list[str]]]:
    rows = (line.partition("#")[0].split() for line in lines(text))
    return ((number, words) for number, words in enumerate(rows, 1) if words)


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
