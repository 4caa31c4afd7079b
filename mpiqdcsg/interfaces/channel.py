"""An algorithm's only way to its neighbours. It knows nothing of MPI or bits."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from mpiqdcsg.interfaces.arrays import Array
from mpiqdcsg.interfaces.codec import Codec


class Neighbours(NamedTuple):
    """The links into this rank's agents. Agent i's are `starts[i]` … `starts[i + 1]`, by source."""

    starts: Array
    links: Array
    """Each one's number in the network."""
    theirs: Array
    """The slot of the stream that comes in on it."""
    mine: Array
    """The slot of the stream that goes back the other way."""


class Channel(Protocol):
    """Below, Q is what the frames decode to. A returned array is overwritten by the next call."""

    codec: Codec
    neighbours: Neighbours

    @property
    def error(self) -> float:
        """The codec's ω."""

    @property
    def weights(self) -> Array:
        """aᵢⱼ for each of `neighbours` in the round last sent; 0 where the link is idle."""

    def __call__(self, X: Array, k: int) -> Array:
        """Send X in round k, and return A·Q."""

    def send(self, X: Array, k: int, senders: Array | None = None) -> None:
        """Encode X and start the exchange. X is free to change afterwards.

        `senders`, the same mask of all N agents on every rank, silences the rest.
        One of the calls below must follow before the next `send`.
        """

    def receive(self) -> Array:
        """Q, by slot. A silent stream's row holds what it last did, or nothing of use."""

    def average(self) -> Array:
        """A·Q. An agent's own term is its own decoded frame."""

    def average_slices(self) -> Iterable[Array]:
        """`average`, cut by `slices` and made one slice at a time."""

    def disagreement(self) -> Array:
        """(I − A)·Q, as Σⱼ aᵢⱼ(qᵢ − qⱼ), so that with symmetric weights the rows sum to 0."""
