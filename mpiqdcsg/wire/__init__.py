"""Codewords of b bits, most significant bit first, with no gaps, padded with zeros to a byte."""

import operator

import numpy as np
from bitarray import bitarray
from numpy.typing import ArrayLike

from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array, Field
from mpiqdcsg.wire.frames import Frames

__all__ = ["Frames", "pack", "unpack"]


def pack(codes: ArrayLike, bits: int) -> bitarray:
    """The frame of these codewords."""
    given = np.ravel(codes)
    layout = _field(given.size, bits)
    frames, top = Frames([(layout,)], 1, 0), 2**layout.bits - 1
    if given.dtype.kind not in "iub" or given.min() < 0 or int(given.max()) > top:
        raise InputError(f"{bits}-bit codewords are whole numbers from 0 to {top}")
    [([field], move)] = frames.packers
    field[0] = given
    move()
    frames.seal()
    return frames.bits[: 8 * frames.length]


def unpack(frame: bytes | bitarray, count: int, bits: int) -> Array:
    """The `count` codewords of a frame, as uint32."""
    if isinstance(frame, bitarray):
        frame = bitarray(frame, endian="big").tobytes()
    layout = _field(count, bits)
    length, given = layout.length, np.frombuffer(frame, np.uint8)
    if given.size != length:
        raise InputError(f"{count} codewords of {bits} bits take {length} bytes, not {given.size}")
    frames = Frames([(layout,)], 0, 1)
    frames.incoming[:] = given
    [([field], move)] = frames.unpackers
    move()
    return field[0]


def _field(count: int, bits: int) -> Field:
    if count < 1 or bits not in range(1, 33):
        raise InputError("a frame holds at least one codeword, of 1 to 32 bits")
    return Field(operator.index(count), int(bits))
