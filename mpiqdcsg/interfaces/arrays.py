"""Names for the arrays that pass between rooms."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

Array = NDArray[Any]

State = dict[str, Array]
"""Named arrays with a row for each agent or stream. They are restored in place."""

MOST_DIMENSIONS = 100_000_000

SLICE = 16384
"""Long vectors are worked on in slices of this many coordinates, which stay in the cache."""


class Rows(NamedTuple):
    """One array of state, labelled so that it can be saved and dealt out to another layout."""

    keys: Array
    """The agent or link of each row."""
    values: Array
    owned: int
    """How many of the first rows belong to this rank. The rest are copies of its neighbours'."""


def slices(X: Array) -> list[Array]:
    """Contiguous views that cover X: one agent's long vector in slices, or else X whole."""
    if X.shape[1] <= SLICE or len(X) > 1:
        return [X]
    return [X[:, first : first + SLICE] for first in range(0, X.shape[1], SLICE)]
