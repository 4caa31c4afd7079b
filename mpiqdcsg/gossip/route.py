"""Everything about one exchange that can be worked out before the values are known."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mpiqdcsg.errors import InputError
from mpiqdcsg.gossip.layout import Layout
from mpiqdcsg.gossip.streams import Streams
from mpiqdcsg.interfaces import Array
from mpiqdcsg.jit import kernel
from mpiqdcsg.transport import Links, Parcels


class Route:
    """The streams that speak, their frames, and the calls that carry those between ranks."""

    def __init__(
        self,
        streams: Streams,
        layout: Layout,
        links: Links | None,
        live: Array,
        senders: Array | None,
        repeated: bool,
    ) -> None:
        self.live_out = live[streams.outward]
        speaking = np.zeros(len(streams.ids), bool)
        if streams.per_link:
            speaking[: streams.owned] = self.live_out
        else:
            speaking[: streams.owned] = True if senders is None else senders[streams.senders]
        speaking[streams.owned + streams.remote_of_link[live[streams.arriving]]] = True
        self.slots = slots = speaking.nonzero()[0]
        self.own = slots[: slots.searchsorted(streams.owned)]
        self.everyone = len(slots) == len(speaking)
        self.rows = streams.rows[self.own]

        self.length = layout.length
        room = layout.room if repeated else layout.lend
        self.frames, self.outgoing, self.incoming = room(len(self.own), len(slots))
        for pieces, theirs in ((self.outgoing, self.own), (self.incoming, slots)):
            ids = streams.ids[theirs]
            for piece in pieces:
                piece.slots, piece.streams = theirs, ids
        self.start: list[Callable[[], object]] = [self.frames.seal] if self.frames.short else []
        self.finish: Callable[[], object] = tuple
        self.arrived: Callable[[], bool] = lambda: True
        if links is not None:
            arrivals = streams.remote_peers[speaking[streams.owned :]]
            into = self._parcels(self.frames.incoming, arrivals, len(streams.source_ranks))
            exchange = links.exchange(self._outbox(streams, live), into, repeated)
            self.start.append(exchange.start)
            self.finish, self.arrived = exchange.finish, lambda: exchange.arrived()

    def _outbox(self, streams: Streams, live: Array) -> Parcels:
        wanted = np.zeros(len(streams.copy_slots), bool)
        wanted[streams.copy_of_link[live[streams.leaving]]] = True
        peers, count = streams.copy_peers[wanted], len(streams.target_ranks)
        if len(self.own) == 1:  # every neighbour gets the same bytes, so they need no copies
            parcels = self._parcels(self.frames.outgoing[0], peers, count)
            return parcels._replace(starts=0 * parcels.starts)
        origins = self.frames.starts[self.own.searchsorted(streams.copy_slots[wanted])]
        outbox = np.empty((len(origins), self.length), np.uint8)
        self.start.append(partial(_copy_frames, self.frames.bytes, origins, outbox))
        return self._parcels(outbox, peers, count)

    def _parcels(self, buffer: Array, peers: Array, count: int) -> Parcels:
        """Parcels that lie end to end, given the neighbouring rank of each frame."""
        if buffer.size >= 2**31:
            raise InputError("a rank would exchange over 2 GiB in a round; use more ranks")
        lengths = np.bincount(peers, minlength=count) * self.length
        return Parcels(buffer, lengths, lengths.cumsum() - lengths)


@kernel
def _copy_frames(frames: Array, origins: Array, out: Array) -> None:
    for i in range(len(origins)):
        frame = frames[origins[i] :]
        for j in range(out.shape[1]):
            out[i, j] = frame[j]
