"""How a vector becomes codewords. `wire` turns those into the bits of a frame."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.interfaces.arrays import CHUNK, Array, State
from mpiqdcsg.options import Option


class Field(NamedTuple):
    """A run of codewords, most significant bit first, padded with zeros to a whole byte."""

    codewords: int
    bits: int

    @property
    def length(self) -> int:
        """In bytes."""
        return -(-self.codewords * self.bits // 8)


@dataclass(frozen=True)
class Format:
    """What both ends of a channel agree on before the first frame.

    A stream is the frames of one agent, or of one link. A rank gives a slot to each stream that it
    sends or receives, and decodes its own frames just as its neighbours do.
    """

    dim: int
    dtype: Any
    slots: int
    key: int
    """For `rng.stream(key, stream, k)`."""
    constants: Mapping[str, Any]


@dataclass(slots=True)
class Piece:
    """What one call of a codec covers: coordinates `first` … of some streams, a row for each."""

    slots: Array
    streams: Array
    """Each row's number among all agents or links, to key its random numbers."""
    first: int
    bits: int
    codes: Sequence[Array]
    """For each field, uint32 codewords: `encode` writes them and `decode` reads them."""
    values: Array
    """Where `decode` writes, unless the codec keeps an `estimate`."""


class Codec(ABC):
    """A frame is its pieces in order, and a piece is its fields in order.

    `encode` must not change what `decode` reads, and `decode` may use only + − × ÷ and √.
    """

    name: ClassVar[str]
    traits: ClassVar[frozenset[str]]
    """What algorithms may rely on:

    grid         it rounds without bias to a grid on `range`
    unbiased     E C(x) = x and E‖C(x) − x‖² ≤ ω‖x‖², with ω from `error`
    contractive  E‖C(x) − x‖² ≤ ω‖x‖², with ω < 1
    float        it rounds to a floating-point type; `precise` if that has 32 bits or more
    tracking     it keeps an `estimate` of each stream, which its frames correct
    """
    bits: ClassVar[range] = range(0)
    """The values of b that it takes, if any."""
    default_bits: ClassVar[int] = 0
    constants: ClassVar[Mapping[str, Option]] = {}
    width: int | None = CHUNK
    """The most coordinates in a piece, or None for the whole vector."""

    estimate: Array | None = None
    """slots × dim: what the receivers of each stream now take its value to be."""
    clipping: Array | None = None
    """For each slot: values clipped, and the sum of (k + 1)⁴ over the rounds that clipped any."""

    def __init__(self, format: Format) -> None:
        self.format = format
        self.state: State = {}
        """Arrays with a row for each slot."""

    @abstractmethod
    def fields(self, width: int, bits: int) -> Sequence[Field]:
        """The layout of a piece of this many coordinates."""

    @abstractmethod
    def encode(self, values: Array, piece: Piece, k: int) -> None:
        """Write `piece.codes` for `values`, which is C-ordered and has a row for each stream."""

    @abstractmethod
    def decode(self, piece: Piece, k: int) -> None:
        """Write `piece.values` from `piece.codes`, or advance `estimate`."""

    def uniform(self, piece: Piece, k: int) -> Array:
        """A random number in [0, 1) for each of the piece's values, the same at both ends."""
        out = np.empty(piece.values.shape)
        rng.fill_uniform(self.format.key, piece.streams, k, piece.first, out)
        return out

    def widths(self) -> list[int]:
        """The coordinates in each piece of a frame."""
        whole, rest = divmod(self.format.dim, self.width or self.format.dim)
        return [self.width or self.format.dim] * whole + [rest] * (rest > 0)

    def frame_bytes(self, bits: int) -> int:
        return sum(field.length for width in self.widths() for field in self.fields(width, bits))

    def start_from(self, first: int, values: Array) -> None:
        """Every stream starts with these values, from coordinate `first` on. All ends know them."""
        if self.estimate is not None:
            self.estimate[:, first : first + len(values)] = values

    def grid(self, bits: int) -> tuple[float, float] | None:
        """ℓ and Δ, if all that `decode` does is turn each codeword m into ℓ + mΔ."""
        return None

    def error(self, bits: int) -> float:
        """ω, as in `traits`: a bound, or a cautious typical value. It sets default constants."""
        return 0.0
