"""What a loss declares."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from mpiqdcsg.interfaces import Array


@dataclass(frozen=True)
class Loss:
    """A convex function of one row's scores and its target.

    Scores have a line for each output and a column for each row. Beside its `Loss`, a file has the
    kernel `slopes(scores, targets, count)`, which turns the first `count` columns into derivatives.
    """

    name: str
    target: Literal["number", "sign", "class"]
    """A number, ±1, or the position of a class, which then has an output of its own."""
    curvature: float
    """A bound on the second derivative."""
    bounded: bool
    """Whether the first derivative is bounded too."""
    value: Callable[[Array, Array], Array]
    """Each row's loss, from the scores and the targets."""
