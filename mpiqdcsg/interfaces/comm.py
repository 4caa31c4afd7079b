"""The ranks of a job, as set-up and the monitor see them. No update may depend on these in a round.

Every method is collective: all ranks call it, in the same order.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, Protocol

from mpiqdcsg.interfaces.arrays import Array

type Merge = Callable[[Array, Array, Array], None]
"""Takes agents' rows, the place among them of each child's parent, and the children's rows. It
turns each agent's row into its subtree's."""


class MatrixSum(NamedTuple):
    """The true sum is at least `shrink`·H less `slack`·diag(H)."""

    H: Array
    shrink: float
    slack: float


class Prior(NamedTuple):
    """What the agents already know of a sum of Hessians."""

    roots: Mapping[int, Array]
    """For this rank's agents and their children: B, where BᵀB is near a multiple of the subtree's
    sum. Both ends of a link hold the same."""
    least: float
    """About the sum's least eigenvalue, where its diagonal is 1."""


class Comm(Protocol):
    rank: int
    size: int

    def run_or_raise_all[T](self, work: Callable[[], T]) -> T:
        """Run `work`, which must not communicate. If it raises on any rank, all ranks raise."""

    def run_on_root[T](self, work: Callable[[], T]) -> T:
        """Run `work` on rank 0 alone. Every rank gets its result, or raises its error."""

    def run_and_combine[T, U](self, work: Callable[[], T], combine: Callable[[list[T]], U]) -> U:
        """Every rank runs `work`, and gets what rank 0 makes of all their results, or an error."""

    def run_collective[T](self, work: Callable[[], T]) -> T:
        """Run `work` that refuses bad settings on every rank, or on none. It sends nothing else."""

    def raise_on_all(self, error: BaseException) -> NoReturn:
        """Raise an error that every rank is raising now."""

    def allgather[T](self, item: T) -> list[T]:
        """Each rank's item, in rank order."""

    def to_root[T](self, item: T) -> list[T]:
        """The same on rank 0, and an empty list elsewhere."""

    def total(self, counts: Sequence[int]) -> list[int]:
        """Each count, summed over the ranks."""


class Partition(Protocol):
    """The agents, placed on ranks. A `rows` array has one row for each of this rank's agents.

    On a user's problem, set-up and the stop test get one whose numbers cross the spanning tree in
    counted frames. There, `bits` keeps only so many bits of each float64, 12 of them for its sign
    and exponent.
    """

    agents: Array
    """This rank's agents, ascending. They need not be consecutive."""
    total: int
    """The number of agents on all ranks."""

    known: dict[str, Any]
    """JSON values that all agents have learnt, so that they need not be sent again."""

    @property
    def comm(self) -> Comm: ...

    def sum(self, rows: Array, bits: int | None = None) -> Array:
        """The sum of all agents' rows, bitwise the same on every layout."""

    def max(self, rows: Array, bits: int | None = None) -> Array:
        """The largest of all agents' values, in each column, rounded up."""

    def merged(self, rows: Array, merge: Merge, runs: Sequence[tuple[int, int]]) -> Array:
        """All agents' rows, merged into one. `runs` are the (count, bits) of its numbers."""

    def reduce(self, rows: Array, bits: int) -> Array | None:
        """The sum, on the rank that `broadcast` starts from."""

    def reduce_matrices(
        self, H: Array, slack: float, prior: Prior | None = None
    ) -> MatrixSum | None:
        """The same for positive semidefinite matrices, with no more than this slack if it can."""

    def broadcast(self, work: Callable[[], Any], size: int, bits: int) -> Array:
        """The `size` numbers that `work` returns on one rank, rounded up."""

    def allgather[T](self, items: Sequence[T]) -> list[T]:
        """Given a small item for each of this rank's agents, all agents' items in agent order."""

    def in_agent_order[T](self, by_rank: list[list[T]]) -> list[T]:
        """From a list for each rank, with an item for each of its agents. It sends nothing."""

    def to_root[T](self, items: Sequence[T]) -> list[T]:
        """As `allgather` on rank 0, and an empty list elsewhere."""

    def scatter(self, portion: Callable[[Array], Any]) -> Any:
        """Rank 0 calls `portion(agents)` for one rank after another, and sends each its own."""
