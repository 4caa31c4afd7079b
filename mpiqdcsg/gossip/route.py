"""Everything about one exchange that can be worked out before the values are known."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from mpiqdcsg import wire
from mpiqdcsg.errors import InputError
from mpiqdcsg.gossip.streams import Streams
from mpiqdcsg.interfaces import Array, Codec, Field, Piece
from mpiqdcsg.jit import kernel
from mpiqdcsg.transport import Links, Parcels


class Layout:
    """Where each field of each piece lies in a frame, and room to code one piece."""

    def __init__(self, codec: Codec, bits: int) -> None:
        dim, slots = codec.format.dim, codec.format.slots
        self.bits = bits
        self.length = 0
        self.pieces: list[tuple[int, Array, list[tuple[Array, Field, int]]]] = []
        rooms: dict[int, tuple[Array, Sequence[Field], list[Array]]] = {}
        for first in range(0, dim, codec.width or dim):
            width = min(codec.width or dim, dim - first)
            if width not in rooms:
                fields = codec.fields(width, bits)
                if not all(field.codewords > 0 and 1 <= field.bits <= 32 for field in fields):
                    raise InputError("a codec's field holds at least one codeword, of 1 to 32 bits")
                codes = [wire.codewords(slots, field.codewords) for field in fields]
                rooms[width] = np.zeros((slots, width), codec.format.dtype), fields, codes
            values, fields, codes = rooms[width]
            self.pieces.append((first, values, placed := []))
            for field, room in zip(fields, codes, strict=True):
                placed.append((room, field, self.length))
                self.length += field.length

    def cut(
        self, slots: Array, ids: Array, transfer: Callable[[Array, int, int], Callable[[], None]]
    ) -> list[Piece]:
        """The pieces of these slots' frames."""
        pieces, rows, streams = [], len(slots), ids[slots]
        for first, values, placed in self.pieces if rows else ():
            codes = [room[:rows] for room, _, _ in placed]
            moves = [transfer(room[:rows], field.bits, offset) for room, field, offset in placed]
            move = moves[0] if len(moves) == 1 else partial(_in_turn, moves)
            pieces.append(Piece(slots, streams, first, self.bits, codes, values[:rows], move))
        return pieces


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
        self.frames = wire.Frames(layout.length, len(self.own), len(slots) - len(self.own))
        self.outgoing = layout.cut(self.own, streams.ids, self.frames.packer)
        self.incoming = layout.cut(slots, streams.ids, self.frames.unpacker)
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


def _in_turn(calls: Sequence[Callable[[], None]]) -> None:
    for call in calls:
        call()


@kernel
def _copy_frames(frames: Array, origins: Array, out: Array) -> None:
    for i in range(len(origins)):
        frame = frames[origins[i] :]
        for j in range(out.shape[1]):
            out[i, j] = frame[j]
