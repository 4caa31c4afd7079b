"""One round on one channel: encode, exchange, decode, mix, and count the bytes."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property

import numpy as np

from mpiqdcsg.errors import InputError
from mpiqdcsg.gossip import mixing
from mpiqdcsg.gossip.layout import Layout
from mpiqdcsg.gossip.route import Route
from mpiqdcsg.gossip.streams import Streams
from mpiqdcsg.interfaces import SLICE, Array, Codec, Network, Piece, slices
from mpiqdcsg.transport import Links

MOST_KEPT_ROUTES = 64
SIDE_BYTES = 1024
"""A route for only some senders is kept if its frames are no longer than this."""


class Channel:
    """Implements `interfaces.Channel`. `bits` gives b from each round at which it changes."""

    def __init__(
        self,
        codec: Codec,
        bits: Mapping[int, int],
        agents: Array,
        network: Network,
        streams: Streams,
        links: Links | None,
    ) -> None:
        self.codec, self.streams, self.neighbours = codec, streams, streams.neighbours
        self.error = codec.error(min(bits.values()))
        self.layout = Layout(codec, bits[0])
        self.observer: Callable[[Channel], None] | None = None
        """Called with each round's frames in place."""
        self.k = -1
        self.route: Route
        self._bits, self._agents, self._network, self._links = bits, agents, network, links
        self._shape = (len(agents), codec.format.dim)
        self._routes: dict[object, Route] = {}
        self._plan_from: float = 0
        self._sent = np.zeros(len(streams.outward), np.int64)
        self._uncounted = 0

    def __call__(self, X: Array, k: int) -> Array:
        self.send(X, k)
        return self.average()

    def send(self, X: Array, k: int, senders: Array | None = None) -> None:
        if X.shape != self._shape:  # the kernels check no bounds
            raise InputError(f"this channel sends arrays of shape {self._shape}, not {X.shape}")
        if k >= self._plan_from or senders is not None:
            self._plan(k, senders)
        route, self.k = self.route, k
        for piece in route.outgoing:
            self.codec.encode(X if self._whole else self._part(X, piece), piece, k)
            piece.transfer()
        self._start()

    def send_slices(self, parts: Iterable[Array], k: int) -> None:
        """`send`, for a rank's only agent, whose vector comes one 1 × width piece at a time."""
        if k >= self._plan_from:
            self._plan(k, None)
        self.k = k
        for piece, part in zip(self.route.outgoing, parts, strict=False):
            if len(piece.slots) > 1:
                piece.values[:] = part
            self.codec.encode(piece.values if len(piece.slots) > 1 else part, piece, k)
            piece.transfer()
        self._start()

    def arrived(self) -> bool:
        """Move the exchange on without waiting. Returns whether `receive` would not wait either."""
        return self.route.arrived()

    def receive(self) -> Array:
        route, codec = self.route, self.codec
        route.finish()
        for piece in route.incoming:
            piece.transfer()
            codec.decode(piece, self.k)
            if codec.estimate is None:
                if route.everyone and len(route.incoming) == 1:
                    return piece.values
                mixing.put(piece.values, piece.slots, piece.first, self._table)
        return self._table

    def average(self) -> Array:
        if self._piecewise:
            self.route.finish()
            for piece in self.route.incoming:
                self._average(piece, piece.first)
        else:
            mixing.average(self.receive(), None, 0.0, *self._terms, self._mixed, 0)
        return self._mixed

    def average_slices(self) -> Iterable[Array]:
        if self._short:
            return (self.average(),)
        if self._piecewise and self.codec.width == SLICE:
            self.route.finish()
            pieces = self.route.incoming
            return (self._average(piece, 0)[:, : piece.values.shape[1]] for piece in pieces)
        return slices(self.average())

    def disagreement(self) -> Array:
        starts, _, theirs, mine = self.neighbours
        mixing.disagreement(self.receive(), starts, theirs, mine, self.weights, self._mixed)
        return self._mixed

    def disagreement_slices(self) -> Iterator[Array]:
        """`disagreement`, one piece at a time and never whole. Nothing, if all links are idle."""
        starts, _, theirs, mine = self.neighbours
        theirs, mine = self.route.slots.searchsorted((theirs, mine))
        self.route.finish()
        for piece in self.route.incoming:
            piece.transfer()
            self.codec.decode(piece, self.k)
            if self.codec.estimate is not None:
                mixing.take(self.codec.estimate, piece.slots, piece.first, piece.values)
            out = np.empty((len(self._agents), piece.values.shape[1]), piece.values.dtype)
            mixing.disagreement(piece.values, starts, theirs, mine, self.weights, out)
            yield out

    def frame(self, slot: int) -> bytes:
        """The last round's frame of a stream that spoke in it."""
        start = self.route.frames.starts[self.route.slots.searchsorted(slot)]
        return self.route.frames.bytes[start : start + self.route.length].tobytes()

    @property
    def sent(self) -> Array:
        """The bytes sent so far on each of `streams.outward`."""
        self._count()
        return self._sent

    def _start(self) -> None:
        for action in self.route.start:
            action()
        self._uncounted += 1
        if self.observer:
            self.observer(self)

    def _count(self) -> None:
        if self._uncounted:
            self._sent += self.route.live_out * (self._uncounted * self.route.length)
            self._uncounted = 0

    def _plan(self, k: int, senders: Array | None) -> None:
        """Choose round k's route. On a fixed network, one serves until b changes."""
        self._count()
        network, format = self._network, self.codec.format
        bits = self._bits[max(since for since in self._bits if since <= k)]
        if bits != self.layout.bits:
            self.layout = Layout(self.codec, bits)
        link, own = network.weights(k)
        self.weights = link[self.streams.inward].astype(format.dtype, copy=False)
        own = own[self._agents].astype(format.dtype, copy=False)
        self._terms = (self.neighbours.starts, self.neighbours.theirs, self.weights, own)

        key = (bits, k % (network.period or 1), None if senders is None else senders.tobytes())
        if network.period and key in self._routes:
            self.route = self._routes[key]
        else:
            keep = bool(network.period) and len(self._routes) < MOST_KEPT_ROUTES
            keep &= senders is None or self.layout.length <= SIDE_BYTES
            live = link != 0 if senders is None else (link != 0) & senders[network.sources]
            self.route = Route(self.streams, self.layout, self._links, live, senders, keep)
            if keep:
                self._routes[key] = self.route
        every_row = not self.streams.per_link and len(self.route.rows) == len(self._agents)
        self._whole = every_row and len(self.layout.pieces) == 1
        self._piecewise = self.route.everyone and self.codec.estimate is None
        self._grid = self.codec.grid(bits) if format.dtype == np.float64 else None
        changes = (since for since in self._bits if since > k)
        fixed = network.period == 1 and senders is None
        self._plan_from = min(changes, default=math.inf) if fixed else 0

    def _part(self, X: Array, piece: Piece) -> Array:
        if len(X) == 1 == len(piece.slots):
            return X[:, piece.first : piece.first + piece.values.shape[1]]
        mixing.take(X, self.route.rows, piece.first, piece.values)
        return piece.values

    def _average(self, piece: Piece, first: int) -> Array:
        """Mix one piece while it is in the cache. A grid is decoded in the same pass."""
        piece.transfer()
        if self._grid:
            mixing.average(piece.codes[0], *self._grid, *self._terms, self._mixed, first)
        else:
            self.codec.decode(piece, self.k)
            mixing.average(piece.values, None, 0.0, *self._terms, self._mixed, first)
        return self._mixed

    @cached_property
    def _short(self) -> bool:
        return len(slices(self._mixed)) == 1

    @cached_property
    def _table(self) -> Array:
        format = self.codec.format
        if self.codec.estimate is not None:
            return self.codec.estimate
        return np.zeros((format.slots, format.dim), format.dtype)

    @cached_property
    def _mixed(self) -> Array:
        return np.zeros(self._shape, self.codec.format.dtype)
