"""Names for the arrays that pass between rooms."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

State = dict[str, Array]
"""Named arrays with a row for each agent or stream. They are restored in place."""

SLICE = 16384
"""Long vectors are worked on in slices of this many coordinates, which stay in the cache."""
