"""The frames of one exchange, in one bitarray: those that a rank sends, then those it receives."""

from collections.abc import Callable

import numpy as np
from bitarray import bitarray

from mpiqdcsg.interfaces import Array
from mpiqdcsg.jit import bound, kernel
from mpiqdcsg.wire.lanes import SLACK, pack_groups, unpack_groups

SHORT_BITS = 512
"""Up to this much, bitarray's own calls pack a rank's frames. Beyond it they are too slow."""


def codewords(rows: int, count: int) -> Array:
    """Room for a field's codewords, with the slack that packing and unpacking run into."""
    return np.zeros(rows * count + SLACK // 4, np.uint32)[: rows * count].reshape(rows, count)


class Frames:
    def __init__(self, length: int, sent: int, received: int) -> None:
        self.short = 8 * length * sent <= SHORT_BITS
        pitch = length if self.short else length + SLACK
        self.bits = bitarray(8 * (sent * pitch + received * length + SLACK), endian="big")
        self.bytes = np.frombuffer(memoryview(self.bits), np.uint8)
        self.outgoing = self.bytes[: sent * pitch].reshape(sent, pitch)[:, :length]
        self.incoming = self.bytes[sent * pitch : -SLACK]
        self.starts = np.arange(sent + received) * length
        self.starts[:sent] += np.arange(sent) * (pitch - length)
        self.starts[sent:] += sent * (pitch - length)
        self._spread = bytearray(8 * length * sent if self.short else 0)
        self._packed = bitarray(endian="big")
        self._place = slice(len(self._spread))

    def packer(self, codes: Array, bits: int, offset: int) -> Callable[[], None]:
        """A call that packs a field at byte `offset` of each frame sent. Pack fields in order."""
        if self.short:
            return bound(_spread, codes, bits, self._spread, self.starts, offset)
        return bound(_pack, codes, bits, self.bytes, self.starts, offset)

    def seal(self) -> None:
        """Finish short frames, after their last field."""
        self._packed.clear()
        self._packed.pack(self._spread)
        self.bits[self._place] = self._packed

    def unpacker(self, codes: Array, bits: int, offset: int) -> Callable[[], None]:
        """A call that unpacks a field from every frame, sent or received."""
        return bound(_unpack, codes, bits, self.bytes, self.starts, offset)


@kernel
def _spread(codes: Array, bits: int, out: bytearray, starts: Array, offset: int) -> None:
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
            frame[whole] &= 0xFF00 >> used


@kernel
def _unpack(codes: Array, bits: int, frames: Array, starts: Array, offset: int) -> None:
    for i in range(codes.shape[0]):
        unpack_groups(codes[i], frames[starts[i] + offset :], (codes.shape[1] + 7) // 8, bits)
