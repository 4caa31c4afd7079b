"""The fields of a codec's frame, and the calls that move their codewords."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np

from mpiqdcsg import wire
from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array, Codec, Field, Piece

Call = Callable[[], None]
Room = tuple[wire.Frames, list[Piece], list[Piece]]

LENT_BYTES = 1 << 16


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
        self.lend = lru_cache(max(1, LENT_BYTES // (slots * self.length + 1000)))(self.room)
        """`room`, for a route that is used once and so can share it with later ones."""

    def room(self, sent: int, heard: int) -> Room:
        """Frames and their pieces for this many own streams, and this many in all."""
        frames = wire.Frames(self.length, sent, heard - sent)
        return frames, self._cut(sent, frames.packer), self._cut(heard, frames.unpacker)

    def _cut(self, rows: int, transfer: Callable[[Array, int, int], Call]) -> list[Piece]:
        pieces, unset = [], np.empty(0, np.int64)
        for first, values, placed in self.pieces if rows else ():
            codes = [room[:rows] for room, _, _ in placed]
            moves = [transfer(room[:rows], field.bits, offset) for room, field, offset in placed]
            move = moves[0] if len(moves) == 1 else partial(_in_turn, moves)
            pieces.append(Piece(unset, unset, first, self.bits, codes, values[:rows], move))
        return pieces


def _in_turn(calls: Sequence[Call]) -> None:
    for call in calls:
        call()
