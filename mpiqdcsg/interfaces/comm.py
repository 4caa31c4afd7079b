"""The ranks of a job, as set-up and the monitor see them. No update may depend on these in a round.

Every method is collective: all ranks call it, in the same order.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from mpiqdcsg.interfaces.arrays import Array

T = TypeVar("T")


class Comm(Protocol):
    rank: int
    size: int

    def run_or_raise_all(self, work: Callable[[], T]) -> T:
        """Run `work`, which must not communicate. If it raises on any rank, all ranks raise."""

    def run_on_root(self, work: Callable[[], T]) -> T:
        """Run `work` on rank 0 alone. Every rank gets its result, or raises its error."""

    def allgather(self, item: T) -> list[T]:
        """Each rank's item, in rank order."""


class Partition(Protocol):
    """The agents, placed on ranks. A `rows` array has one row for each of this rank's agents."""

    agents: Array
    """This rank's agents, ascending. They need not be consecutive."""
    total: int
    """The number of agents on all ranks."""

    @property
    def comm(self) -> Comm: ...

    def sum(self, rows: Array) -> Array:
        """The sum of all agents' rows, bitwise the same on every layout."""

    def max(self, rows: Array) -> Array:
        """The largest of all agents' values, in each column."""

    def allgather(self, items: Sequence[T]) -> list[T]:
        """Given a small item for each of this rank's agents, all agents' items in agent order."""

    def scatter(self, portion: Callable[[Array], Any]) -> Any:
        """Rank 0 calls `portion(agents)` for one rank after another, and sends each its own."""
