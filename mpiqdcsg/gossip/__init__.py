"""The round, without the engine: channels that carry frames between a network's agents."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mpiqdcsg import codecs, rng
from mpiqdcsg.gossip.channel import Channel
from mpiqdcsg.gossip.difference import Difference
from mpiqdcsg.gossip.streams import Streams
from mpiqdcsg.interfaces import Array, Codec, Format, Network, Rows
from mpiqdcsg.transport import Block, Links

__all__ = ["Channel", "Channels", "Coding"]


@dataclass(frozen=True)
class Coding:
    """The user's choice of codec. `bits` gives b from each round at which it changes."""

    codec: type[Codec]
    bits: Mapping[int, int]
    constants: Mapping[str, Any] = field(default_factory=dict)


class Channels:
    """All the channels of one run, on one graph communicator. Collective to make and to close."""

    def __init__(self, block: Block, network: Network, coding: Coding, dim: int, seed: int) -> None:
        self.block, self.network, self.coding = block, network, coding
        self.dim, self.seed = dim, seed
        self.streams = streams = Streams(block, network, per_link=False)
        # A lone rank has no neighbours, which some MPI libraries cannot bear.
        self.links = None
        if block.size > 1:
            self.links = Links(block, streams.source_ranks, streams.target_ranks)
        self.opened: dict[str, Channel] = {}

    def open(
        self,
        name: str,
        *,
        dim: int | None = None,
        dtype: Any = np.float64,
        codec: type[Codec] | str | None = None,
        bits: int | None = None,
        memory: Callable[[float], float] | None = None,
        contract: bool = False,
        **constants: Any,
    ) -> Channel:
        """Implements `interfaces.algorithm.Opener`."""
        coding = self.coding
        if codec is not None:
            kind = codecs.ALL[codec] if isinstance(codec, str) else codec
            coding = Coding(kind, {0: bits or kind.default_bits})
        kind = coding.codec
        defaults = {name: option.default for name, option in kind.constants.items()}
        given = {name: value for name, value in coding.constants.items() if value is not None}
        differences = memory is not None and "tracking" not in kind.traits

        # A receiver that misses a frame would lose track of a state that all neighbours share.
        streams = self.streams
        if (differences or "tracking" in kind.traits) and self.network.period != 1:
            streams = Streams(self.block, self.network, per_link=True)
        key = rng.key(self.seed, f"channel {name}")
        coder = kind(
            Format(
                dim or self.dim,
                np.dtype(dtype),
                len(streams.ids),
                key,
                defaults | constants | given,
            )
        )
        if memory is not None and differences:
            omega = coder.error(min(coding.bits.values()))
            gain = 1 / (1 + omega) if contract and "unbiased" in kind.traits else 1.0
            coder = Difference(coder, gain, memory(omega))
        channel = Channel(coder, coding.bits, self.block.agents, self.network, streams, self.links)
        self.opened[name] = channel
        return channel

    @property
    def sent(self) -> Array:
        """The bytes sent so far on each link out of this rank's agents."""
        none = np.zeros(len(self.streams.outward), np.int64)
        return sum((channel.sent for channel in self.opened.values()), none)

    @property
    def most_bits(self) -> int:
        """The bits on the busiest link out of this rank's agents."""
        return 8 * int(self.sent.max(initial=0))

    @property
    def clipping(self) -> list[Array]:
        """`Codec.clipping` for this rank's agents, from each channel that has a range."""
        tallies = (channel.codec.clipping for channel in self.opened.values())
        return [tally[: len(self.block.agents)] for tally in tallies if tally is not None]

    def state(self) -> dict[str, Rows]:
        rows = {}
        for name, channel in self.opened.items():
            streams = channel.streams
            rows[f"{name}.sent"] = Rows(streams.outward, channel.sent, len(streams.outward))
            for part, values in channel.codec.state.items():
                rows[f"{name}.{part}"] = Rows(streams.ids, values, streams.owned)
        return rows

    def close(self) -> None:
        if self.links is not None:
            self.links.close()
