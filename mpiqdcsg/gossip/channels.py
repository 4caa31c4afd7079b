"""Opens the channels of a run, and adds up what they send."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Unpack

import numpy as np
from numpy.typing import DTypeLike

from mpiqdcsg import codecs, rng
from mpiqdcsg.errors import InputError, unknown
from mpiqdcsg.gossip.channel import Channel
from mpiqdcsg.gossip.checking import checked_once
from mpiqdcsg.gossip.difference import Difference, Midpoints
from mpiqdcsg.gossip.streams import Streams
from mpiqdcsg.gossip.sweeps import Sweeps
from mpiqdcsg.interfaces import Array, Codec, CodecConstants, Format, KeyedRows, Network
from mpiqdcsg.options import read
from mpiqdcsg.transport import NeighborComm, Partition


class Channels:
    """All the channels of one run, on one graph communicator. Collective to make and to close.

    `codec`, `bits` and `constants` are the user's choice; `bits` gives b from each round at which
    it changes. With `midpoints`, the ends of a link that comes and goes share one estimate.
    """

    def __init__(
        self,
        partition: Partition,
        network: Network,
        dim: int,
        seed: int,
        codec: type[Codec],
        bits: Mapping[int, int],
        constants: Mapping[str, Any],
        midpoints: bool = False,
    ) -> None:
        self.partition, self.network, self.dim, self.seed = partition, network, dim, seed
        self.codec, self.bits, self.constants, self.midpoints = codec, bits, constants, midpoints
        self.streams = Streams(partition, network, per_link=False)
        self.opened: dict[str, Channel] = {}
        self.tree: Sweeps | None = None
        self._observers: list[Callable[[Any], None]] = []

    @cached_property
    def comm(self) -> NeighborComm | None:
        """A lone rank has no neighbours, which some MPI libraries cannot bear."""
        if (ranks := self.partition.comm).size == 1:
            return None
        return NeighborComm(ranks, self.streams.source_ranks, self.streams.target_ranks)

    def sweeps(self) -> Sweeps:
        if self.network.period != 1:
            raise InputError("sweeps over a spanning tree need links that are always up")
        if self.tree is None:
            key, chosen = rng.key(self.seed, "sweeps"), _constants(self.codec, {}, self.constants)
            codec = self.codec(Format(self.dim, np.dtype(float), 1, key, chosen))
            self.tree = Sweeps(self.partition, self.streams, codec, self.bits, self._observers)
        return self.tree

    def open(
        self,
        name: str,
        *,
        dim: int | None = None,
        dtype: DTypeLike = np.float64,
        codec: type[Codec] | str | None = None,
        bits: int | None = None,
        difference: bool = False,
        memory: Callable[[float], float] | None = None,
        contract: bool = False,
        **constants: Unpack[CodecConstants],
    ) -> Channel:
        """Implements `interfaces.Opener`."""
        if name in self.opened:
            raise InputError(f"the channel {name!r} is opened twice. Give each its own name.")
        kind = codecs.find(codec) if isinstance(codec, str) else codec or self.codec
        schedule = self.bits if codec is None and bits is None else codecs.bit_plan(kind, bits, {})
        chosen = _constants(kind, constants, self.constants if codec is None else {})
        difference = (difference or memory is not None) and "tracking" not in kind.traits

        # A receiver that misses a frame would lose track of a state that all neighbours share.
        streams = self.streams
        if (difference or "tracking" in kind.traits) and self.network.period != 1:
            streams = Streams(self.partition, self.network, per_link=True)
        key = rng.key(self.seed, f"channel {name}")
        coder = kind(Format(dim or self.dim, np.dtype(dtype), len(streams.ids), key, chosen))
        if kind not in codecs.ALL.values():
            coder = checked_once(coder)
        if difference:
            omega = coder.error(min(schedule.values()))
            gain = 1 / (1 + omega) if contract and "unbiased" in kind.traits else 1.0
            if self.midpoints and streams.per_link:
                coder = Midpoints(coder, gain, streams.neighbours)
            else:
                coder = Difference(coder, gain, memory(omega) if memory else 1.0)
        self.opened[name] = Channel(coder, schedule, streams, self.comm, self._observers)
        return self.opened[name]

    def observe(self, observer: Callable[[Channel], None]) -> None:
        """Have it called whenever a channel has sent, with the frames in place."""
        self._observers.append(observer)

    def reset(self) -> None:
        """Forget the open channels, so that their names can be opened afresh."""
        self.opened.clear()

    @property
    def bytes_sent(self) -> Array:
        """So far, on each link out of this rank's agents."""
        none = np.zeros(len(self.streams.outward), np.int64)
        return sum((channel.bytes_sent for channel in self._carriers().values()), none)

    @property
    def most_bits(self) -> int:
        """The bits on the busiest link out of this rank's agents."""
        return 8 * int(self.bytes_sent.max(initial=0))

    def state(self) -> dict[str, KeyedRows]:
        return {
            f"{name}.{part}": rows
            for name, channel in self._carriers().items()
            for part, rows in channel.state().items()
        }

    def close(self) -> None:
        for part in (vars(self).get("comm"), self.tree):
            if part is not None:
                part.close()

    def _carriers(self) -> dict[str, Channel | Sweeps]:
        return {**self.opened, **({"sweeps": self.tree} if self.tree else {})}


def _constants(
    codec: type[Codec], algorithms: Mapping[str, Any], users: Mapping[str, Any]
) -> dict[str, Any]:
    """The codec's defaults, then the algorithm's, which may be meant for another codec, and then
    the user's."""
    chosen = {name: option.default for name, option in codec.constants.items()}
    known = [*codec.constants, *CodecConstants.__annotations__]
    for name, value in algorithms.items():
        if name not in known:
            keywords = ["dim", "dtype", "codec", "bits", "difference", "memory", "contract"]
            raise unknown("keyword of open", name, dict.fromkeys([*keywords, *known]))
        if value is not None:
            chosen[name] = read(name, codec.constants[name], value) if name in chosen else value
    return chosen | {name: value for name, value in users.items() if value is not None}
