"""One round on one channel: encode, exchange, decode, mix, and count the bytes."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, partial

import numpy as np

from mpiqdcsg.codecs import bits_in_round
from mpiqdcsg.errors import InputError
from mpiqdcsg.gossip.mixing import Chunk
from mpiqdcsg.gossip.plan import ExchangePlan
from mpiqdcsg.gossip.streams import Streams
from mpiqdcsg.interfaces import Array, Codec, Field, KeyedRows, aligned_zeros
from mpiqdcsg.transport import NeighborComm
from mpiqdcsg.wire import Frames

MOST_KEPT_PLANS = 64
SHORT_DIM = 256
"""A plan for only some senders is kept if the vectors are no longer than this."""
SPARE_BYTES = 1 << 16
"""About how much memory a channel keeps in frames that the present exchange does not use."""


class Channel:
    """Implements `interfaces.Channel`. `bits` gives b from each round at which it changes."""

    def __init__(
        self,
        codec: Codec,
        bits: Mapping[int, int],
        streams: Streams,
        connect: Callable[[Array], NeighborComm | None],
        observers: Sequence[Callable[[Channel], None]],
    ) -> None:
        self.codec, self.neighbours, self.k = codec, streams.neighbours, -1
        self.error = codec.error(min(bits.values()))
        self._bits, self._streams, self._observers = bits, streams, observers
        self._connect = connect
        format, agents = codec.format, len(streams.agents)
        self._shape = (agents, format.dim)
        self.width = min(codec.width or format.dim, format.dim)
        # Chunks take turns, so those of one width share the memory for decoding and for mixing.
        widths = codec.widths()
        arrays = {
            width: [aligned_zeros((rows, width), format.dtype) for rows in (format.slots, agents)]
            for width in set(widths)
        }
        self._scratch = [arrays[width] for width in widths]
        spare = SPARE_BYTES // (format.slots * codec.frame_bytes(max(bits.values())) + 1000)
        self._frames = lru_cache(max(1, spare))(partial(_frames, codec))
        self._plan: ExchangePlan
        self._plans: dict[object, ExchangePlan] = {}
        self._replan_at: float = 0
        self._in_flight = False
        self._sent = np.zeros((2, len(streams.outward)), np.int64)
        self._uncounted = 0

    def send(self, X: Array | Iterator[Array], k: int, senders: Array | None = None) -> None:
        """A vector that is never whole in memory may come as an iterator of its chunks."""
        if self._in_flight:
            raise InputError(f"round {k} sends on a channel whose last frames were not received")
        if isinstance(X, np.ndarray) and X.shape != self._shape:  # the kernels check no bounds
            raise InputError(f"this channel sends arrays of shape {self._shape}, not {X.shape}")
        if k >= self._replan_at or senders is not None:
            self._choose_plan(k, senders)
        plan = self._plan
        for piece, pack in plan.outgoing:
            self.codec.encode(plan.select(X, piece), piece, k)
            pack()
        for action in plan.start:
            action()
        self.k, self._in_flight = k, True
        self._uncounted += 1
        for observer in self._observers:
            observer(self)

    def chunks(self) -> Iterable[Chunk]:
        if self._in_flight:
            self._in_flight = False
            self._plan.wait()
        elif self.k < 0:
            raise InputError("nothing can be received on a channel before something is sent")
        elif self.codec.estimate is not None:  # a second decoding would move the estimate again
            return self._plan.incoming
        if len(chunks := self._plan.incoming) > 1:
            return map(self._decode, chunks)
        self._decode(chunks[0])
        return chunks

    def receive(self) -> Array:
        estimate = self.codec.estimate
        for chunk in self.chunks():
            if estimate is None:
                self._Q[chunk.piece.slots, chunk.first : chunk.first + self.width] = chunk.values()
        return self._Q if estimate is None else estimate

    def average(self) -> Array:
        return self._joined(Chunk.average)

    def disagreement(self) -> Array:
        return self._joined(Chunk.disagreement)

    def __call__(self, X: Array, k: int) -> Array:
        self.send(X, k)
        return self.average()

    def arrived(self) -> bool:
        """Move the exchange on without waiting. Returns whether `chunks` would not wait either."""
        return self._plan.request is None or self._plan.request.Test()

    @property
    def weights(self) -> Array:
        return self._plan.weights

    @property
    def fields(self) -> list[Field]:
        """Those of each frame in the last exchange."""
        return self._plan.frames.fields

    def frame(self, slot: int) -> bytes:
        """The last frame of a stream that sent one in the last exchange."""
        frames = self._plan.frames
        start = frames.starts[self._plan.slots.searchsorted(slot)]
        return frames.bytes[start : start + frames.length].tobytes()

    def sent_frames(self) -> Iterator[tuple[int, memoryview]]:
        """The frames that this rank last sent, each after its sender's place in `Streams.ends`."""
        frames = self._plan.frames
        everything = frames.bytes.data
        for place, start in self._plan.sent_frames:
            yield place, everything[start : start + frames.length]

    def traffic(self) -> Array:
        """The bytes that the last exchange sent to each other rank that got any."""
        return self._plan.messages()

    @property
    def sent(self) -> Array:
        """Bytes, and then messages, so far on each link out of this rank's agents."""
        self._count()
        return self._sent

    def clipping(self) -> Array | None:
        """The first two columns of `Codec.clipping`, with a row for each of this rank's agents."""
        if (tallies := self.codec.clipping) is None:
            return None
        streams, by_agent = self._streams, np.zeros((self._shape[0], 2))
        uptime = streams.network.uptime if streams.per_link else 1.0
        np.add.at(by_agent[:, 0], streams.rows, tallies[: streams.owned, 0])
        np.maximum.at(by_agent[:, 1], streams.rows, tallies[: streams.owned, 1] / uptime)
        return by_agent

    def by_stream(self, values: Array) -> KeyedRows:
        return KeyedRows(self._streams.ids, values, self._streams.owned)

    def state(self) -> dict[str, KeyedRows]:
        """References to all that later rounds depend on, between one exchange and the next."""
        links = self._streams.outward
        kept = {name: self.by_stream(values) for name, values in self.codec.state.items()}
        return {"sent": KeyedRows(links, self.sent[0], len(links)), **kept}

    def in_flight(self) -> Array | None:
        """The memory of the frames that were sent and not yet decoded, if there are any."""
        return self._plan.frames.bytes if self._in_flight else None

    def _decode(self, chunk: Chunk) -> Chunk:
        chunk.unpack()
        if chunk.needs_decoding:
            self.codec.decode(chunk.piece, self.k)
        return chunk

    def _joined(self, mix: Callable[[Chunk], Array]) -> Array:
        for chunk in self.chunks():
            if self.width == self._shape[1]:
                return mix(chunk)
            self._mixed[:, chunk.first : chunk.first + self.width] = mix(chunk)
        return self._mixed

    def _count(self) -> None:
        if self._uncounted:
            live, random = self._plan.live_out, self._streams.network.period is None
            self._sent[0] += live * (self._uncounted * self._plan.frames.length)
            self._sent[1] += (live | random) * self._uncounted  # an idle link gets an empty message
            self._uncounted = 0

    def _choose_plan(self, k: int, senders: Array | None) -> None:
        """On a fixed network, one plan serves until b changes."""
        self._count()
        network, plans = self._streams.network, self._plans
        bits = bits_in_round(self._bits, k)
        key = (bits, k % (network.period or 1), None if senders is None else senders.tobytes())
        if key in plans:
            self._plan = plans[key]
        else:
            keep = bool(network.period) and len(plans) < MOST_KEPT_PLANS
            # All ranks must keep the same plans, for a persistent collective pairs with no other.
            keep &= senders is None or self._shape[1] <= SHORT_DIM
            self._plan = ExchangePlan(
                self._streams, self.codec, bits, network.weights(k), senders, self._frames,
                self._scratch, self._connect, keep,
            )  # fmt: skip
            if keep:
                plans[key] = self._plan
        changes = (since for since in self._bits if since > k)
        fixed = network.period == 1 and senders is None
        self._replan_at = min(changes, default=math.inf) if fixed else 0

    @cached_property
    def _Q(self) -> Array:
        return np.zeros((self.codec.format.slots, self._shape[1]), self.codec.format.dtype)

    @cached_property
    def _mixed(self) -> Array:
        return np.zeros(self._shape, self.codec.format.dtype)


def _frames(codec: Codec, bits: int, sent: int, received: int) -> Frames:
    return Frames([tuple(codec.fields(width, bits)) for width in codec.widths()], sent, received)
