"""The frames of one exchange, in one bitarray: those that a rank sends, then those it receives."""

import sys
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from bitarray import bitarray

from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array, Field, aligned_zeros
from mpiqdcsg.jit import kernel
from mpiqdcsg.wire.simd import SLACK, pack_groups, unpack_groups

SHORT_BITS = 512
"""Up to this much, bitarray's own calls pack a rank's frames. Beyond it they are too slow."""


type Transfer = tuple[list[Array], Callable[[], None]]
"""For one piece: each field's codewords, and the call that moves them to or from the frames."""


class Frames:
    """All are laid out alike: `pieces` gives the fields of each piece in turn."""

    def __init__(self, pieces: Sequence[tuple[Field, ...]], sent: int, received: int) -> None:
        if sys.byteorder != "little":
            raise InputError(
                "this machine is big-endian, and would pack other frames than the rest"
            )
        self.fields = [field for fields in pieces for field in fields]
        if not all(field.codewords > 0 and 1 <= field.bits <= 32 for field in self.fields):
            raise InputError("a field of a frame holds at least one codeword, of 1 to 32 bits")
        self.length = length = sum(field.length for field in self.fields)
        self.short = 8 * length * sent <= SHORT_BITS
        pitch = length if self.short else length + SLACK
        self.bits = bitarray(8 * (sent * pitch + received * length + SLACK), endian="big")
        self.bytes = np.frombuffer(memoryview(self.bits), np.uint8)
        self.outgoing = self.bytes[: sent * pitch].reshape(sent, pitch)[:, :length]
        self.incoming = self.bytes[sent * pitch : -SLACK]
        self.starts = np.r_[np.arange(sent) * pitch, sent * pitch + np.arange(received) * length]
        self._spread = bytearray(8 * length * sent if self.short else 0)
        self._packed = bitarray(endian="big")
        self._place = slice(len(self._spread))

        # Pieces take turns, so those that are alike share their codewords' memory.
        rows = sent + received
        codes = {fields: [_codewords(rows, count) for count, _ in fields] for fields in set(pieces)}
        pack = (
            (_spread, np.frombuffer(self._spread, np.uint8)) if self.short else (_pack, self.bytes)
        )
        self.packers = self._transfers(pieces, codes, sent, *pack)
        """For the frames sent. Call them in order, and then `seal` if the frames are short."""
        self.unpackers = self._transfers(pieces, codes, rows, _unpack, self.bytes)
        """For every frame, sent or received."""

    def seal(self) -> None:
        self._packed.clear()
        self._packed.pack(self._spread)
        self.bits[self._place] = self._packed

    def _transfers(
        self,
        pieces: Sequence[tuple[Field, ...]],
        codes: dict[tuple[Field, ...], list[Array]],
        rows: int,
        move: Callable[..., None],
        buffer: Array,
    ) -> list[Transfer]:
        transfers: list[Transfer] = []
        offset = 0
        for fields in pieces:
            arrays, calls = [array[:rows] for array in codes[fields]], []
            for array, field in zip(arrays, fields, strict=True):
                calls.append(partial(move, array, int(field.bits), buffer, self.starts, offset))
                offset += field.length
            transfers.append((arrays, calls[0] if len(calls) == 1 else partial(_in_turn, calls)))
        return transfers


def _codewords(rows: int, count: int) -> Array:
    """With the slack that packing and unpacking run into."""
    padded = aligned_zeros((rows * count + SLACK // 4,), np.uint32)
    return padded[: rows * count].reshape(rows, count)


def _in_turn(calls: Sequence[Callable[[], None]]) -> None:
    for call in calls:
        call()


@kernel
def _spread(codes: Array, bits: int, out: Array, starts: Array, offset: int) -> None:
    """A byte for each bit, as `bitarray.pack` takes them. The padding stays zero."""
    for i in range(codes.shape[0]):
        at = np.uint64(8 * (starts[i] + offset))
        for j in range(codes.shape[1]):
            code = codes[i, j]
            for bit in range(bits):
                out[at + np.uint64(j * bits + bit)] = code >> (bits - 1 - bit) & 1


@kernel
def _pack(codes: Array, bits: int, out: Array, starts: Array, offset: int) -> None:
    count = codes.shape[1]
    whole, used = divmod(count * bits, 8)
    for i in range(codes.shape[0]):
        frame = out[starts[i] + offset :]
        pack_groups(codes[i], frame, (count + 7) // 8, bits)
        if used:  # the last group ran on into the next row's codewords
            frame[whole] &= 0xFF00 >> used & 0xFF


@kernel
def _unpack(codes: Array, bits: int, frames: Array, starts: Array, offset: int) -> None:
    for i in range(codes.shape[0]):
        unpack_groups(codes[i], frames[starts[i] + offset :], (codes.shape[1] + 7) // 8, bits)
