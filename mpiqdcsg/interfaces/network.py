"""Who talks to whom, and with what weight."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from mpiqdcsg.interfaces.arrays import Array


class Weights(NamedTuple):
    """The mixing matrix A of one round."""

    link: Array
    """For each link j → i, aᵢⱼ. A link whose weight is 0 is idle, and sends nothing."""
    own: Array
    """For each agent, aᵢᵢ."""


class Network(Protocol):
    """Agents 0 … N − 1, and every one-way link that is ever used. Every rank holds all of it."""

    @property
    def names(self) -> Sequence[str]:
        """Each agent's name, for results and errors."""

    @property
    def sources(self) -> Array:
        """Where each link starts (int64). Links are sorted by target, then by source."""

    @property
    def targets(self) -> Array:
        """Where each link ends. There are no loops.

        Every link has its reverse if the network is `symmetric`; otherwise it may not.
        """

    @property
    def directed(self) -> bool:
        """If so, only the columns of A sum to 1. Otherwise its rows do too, in every round."""

    @property
    def symmetric(self) -> bool:
        """Whether A equals its transpose in every round."""

    @property
    def period(self) -> int | None:
        """The weights repeat after this many rounds: 1 if they never change, None if never."""

    @property
    def uptime(self) -> float:
        """The mean share of rounds in which a link is not idle."""

    @property
    def order(self) -> Array:
        """The agents, neighbours close together. Ranks take consecutive runs of it."""

    @property
    def parents(self) -> Array:
        """Each agent's parent in a breadth-first tree from the centre; −1 for the root.

        The tree takes every link both ways.
        """

    @property
    def constants(self) -> dict[str, float]:
        """`gap`, 1 − σ₂, and `lambda_min`, the least eigenvalue, of a round's mean A.

        Where A is not symmetric, `lambda_min` is that of its symmetric part. `connectivity` is λ₂
        of the unweighted Laplacian of all the links, taken both ways. A lone agent has all at 1.
        """

    @property
    def notes(self) -> Sequence[str]:
        """What was changed or assumed in reading the network, to be said aloud."""

    @property
    def fingerprint(self) -> str:
        """A hash of the links and the weights of every round."""

    @property
    def positions(self) -> Array | None:
        """N × 2 coordinates to draw the agents at, where the file gave them."""

    def weights(self, k: int) -> Weights:
        """The weights of round k, a function of the seed and k alone. Do not write to them."""
