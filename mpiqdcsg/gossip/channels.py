"""Opens the channels of a run, and adds up what they send."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Unpack

import numpy as np
from numpy.typing import DTypeLike

from mpiqdcsg import codecs, rng
from mpiqdcsg.errors import InputError, unknown
from mpiqdcsg.gossip.channel import Channel
from mpiqdcsg.gossip.checking import check_decoding
from mpiqdcsg.gossip.difference import Difference, Midpoints
from mpiqdcsg.gossip.late import LateChannel
from mpiqdcsg.gossip.streams import Streams
from mpiqdcsg.gossip.sums import TreeSums
from mpiqdcsg.gossip.sweeps import Sweeps
from mpiqdcsg.interfaces import Array, Codec, CodecConstants, Format, KeyedRows, Network
from mpiqdcsg.options import read
from mpiqdcsg.transport import NeighborComm, Partition

MOST_COMMUNICATORS = 512
"""MPI has room for about 2,000."""


class Channels:
    """All the channels of one run. Collective to close.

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
        sums: TreeSums | None = None,
    ) -> None:
        self.partition, self.network, self.dim, self.seed = partition, network, dim, seed
        self.codec, self.bits, self.constants, self.midpoints = codec, bits, constants, midpoints
        self.streams = Streams(partition, network, per_link=False)
        self.opened: dict[str, Channel] = {}
        self.sums = sums
        self._sweeps: Sweeps | None = None
        self._comms: dict[bytes, NeighborComm] = {}
        self._observers: list[Callable[[Any], None]] = []

    def sweeps(self) -> Sweeps:
        if self.network.period != 1:
            raise InputError("sweeps over a spanning tree need links that are always up")
        self.sums = self.sums or TreeSums(self.partition, self.network)
        self._sweeps = self._sweeps or Sweeps(self.sums.tree, self._observers)
        return self._sweeps

    def sweep_codec(self) -> Codec:
        key, chosen = rng.key(self.seed, "sweeps"), _constants(self.codec, {}, self.constants)
        return self.codec(Format(self.dim, np.dtype(float), 1, key, chosen))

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
        difference = difference or memory is not None or self.network.delay > 0
        difference = difference and "tracking" not in kind.traits

        # A receiver that misses a frame would lose track of a state that all neighbours share.
        streams = self.streams
        if (difference or "tracking" in kind.traits) and self.network.period != 1:
            streams = Streams(self.partition, self.network, per_link=True)
        key = rng.key(self.seed, f"channel {name}")
        coder = kind(Format(dim or self.dim, np.dtype(dtype), len(streams.ids), key, chosen))
        if kind not in codecs.ALL.values():
            check_decoding(kind, coder.format, schedule[0])
        if difference:
            omega = coder.error(min(schedule.values()))
            gain = 1 / (1 + omega) if contract and "unbiased" in kind.traits else 1.0
            if self.midpoints and streams.per_link:
                coder = Midpoints(coder, gain, streams.neighbours)
            else:
                coder = Difference(coder, gain, memory(omega) if memory else 1.0)
        if self.partition.comm.size > 1 and not self._comms:
            # Made in a round, one would wait for a rank that has left its loop.
            for k in range(min(self.network.period or 1, MOST_COMMUNICATORS)):
                self._connect(self.network.weights(k).link != 0)
        make = LateChannel if self.network.delay else Channel
        self.opened[name] = make(coder, schedule, streams, self._connect, self._observers)
        return self.opened[name]

    def observe(self, observer: Callable[[Channel], None]) -> None:
        """Have it called whenever a channel has sent, with the frames in place."""
        self._observers.append(observer)

    def reset(self) -> None:
        """Forget the open channels, so that their names can be opened afresh."""
        self.opened.clear()

    @property
    def sent(self) -> Array:
        """Bytes, and then messages, so far on each link out of this rank's agents."""
        total = np.zeros((2, len(self.streams.outward)), np.int64)
        if self.sums:
            uses = self.sums.tree.uses
            used = np.flatnonzero((uses[0] | uses[1])[self.streams.outward])
            total[:, used] = self.tree_totals @ uses[:, self.streams.outward[used]]
        return sum((channel.sent for channel in self.opened.values()), total)

    @property
    def neighbour_ranks(self) -> list[int]:
        return self.streams.target_ranks.tolist()

    @property
    def most_bits(self) -> int:
        """The bits on the busiest link out of this rank's agents."""
        return 8 * int(self.sent[0].max(initial=0))

    def busiest(self) -> tuple[int, int]:
        """Collective. The most bits on any link, and the most messages."""
        if not self.opened:
            return self.busiest_on_tree()
        most = self.partition.max(self.sent.max(axis=1, initial=0)[None])
        return 8 * int(most[0]), int(most[1])

    def busiest_on_tree(self) -> tuple[int, int]:
        """The same for sweeps and sums alone, which every rank knows."""
        if self.sums is None or not self.tree_totals.any():
            return 0, 0
        most = (self.tree_totals @ self.sums.tree.roles).max(axis=1, initial=0)
        return 8 * int(most[0]), int(most[1])

    def state(self) -> dict[str, KeyedRows]:
        links = self.streams.outward
        return {
            f"{name}.messages": KeyedRows(links, channel.sent[1], len(links))
            for name, channel in self.opened.items()
        } | {
            f"{name}.{part}": rows
            for name, channel in self._carriers().items()
            for part, rows in channel.state().items()
        }

    def close(self) -> None:
        for comm in self._comms.values():
            comm.close()
        if self.sums:
            self.sums.tree.close()

    def _carriers(self) -> dict[str, Channel | Sweeps]:
        on_tree = {"sweeps": self._sweeps, "sums": self.sums and self.sums.sweeps}
        return {**self.opened, **{name: sweeps for name, sweeps in on_tree.items() if sweeps}}

    @property
    def tree_totals(self) -> Array:
        """Bytes, and then messages, so far on each link up the tree and on each link down."""
        totals = [part.totals for part in self._carriers().values() if isinstance(part, Sweeps)]
        return np.sum(totals, axis=0)

    def _connect(self, live: Array) -> NeighborComm | None:
        """Collective. MPI sends an empty message to a neighbour with no frame, so each pattern of
        live links has its own communicator. Random links have too many, and share one."""
        if self.partition.comm.size == 1:
            return None
        if self.network.period is None and self._comms:
            return next(iter(self._comms.values()))
        if self.network.period is None or len(self._comms) >= MOST_COMMUNICATORS:
            live = np.ones_like(live)
        pairs = np.unique(self._rank_pairs[live])
        sources, targets = divmod(pairs, self.partition.comm.size)
        pairs, sources, targets = (part[sources != targets] for part in (pairs, sources, targets))
        if (comm := self._comms.get(pairs.tobytes())) is None:
            me = self.partition.comm.rank
            comm = NeighborComm(self.partition.comm, sources[targets == me], targets[sources == me])
            self._comms[pairs.tobytes()] = comm
        # Some MPI libraries cannot bear a call from a rank with no neighbours.
        return comm if comm.sources.size or comm.destinations.size else None

    @cached_property
    def _rank_pairs(self) -> Array:
        ranks = self.partition.ranks
        return ranks[self.network.sources] * self.partition.comm.size + ranks[self.network.targets]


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
