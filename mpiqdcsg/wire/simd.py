"""Eight b-bit codewords are exactly b bytes: one vector shuffle and one shift move them.

A compiler finds that only for b = 8, 16 and 32, so these intrinsics spell it out in LLVM's portable
vector operations, with a loop for each b. They read and write whole vectors, up to SLACK bytes past
the last codeword or byte that counts.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mpiqdcsg.interfaces import Array
from mpiqdcsg.jit import intrinsic

SLACK = 32


class _Group:
    """The instructions for one b. Codeword c sits in lane c, with its first byte on top."""

    def __init__(self, builder: Any, bits: int) -> None:
        from llvmlite import ir

        self.ir, self.builder, self.bits = ir, builder, bits
        self.lane = 32 if all(c * bits % 8 + bits <= 32 for c in range(8)) else 64
        # Part of a shorter vector would be cleared by AMD's EXTRQ, which is very slow beside AVX.
        self.span = bits if bits.bit_count() == 1 else 16 if bits < 16 else 32
        self.shifts = self.vector(self.lane, [self.lane - bits - c * bits % 8 for c in range(8)])
        self.mask = self.vector(32, [(1 << bits) - 1] * 8)
        size = self.lane // 8
        # For each byte of the lanes that holds part of a codeword, which byte of the frame it is.
        self.home = {
            (c + 1) * size - 1 - depth: byte
            for c in range(8)
            for depth, byte in enumerate(range(c * bits // 8, ((c + 1) * bits + 7) // 8))
        }

    def pack(self, codes: Any, frame: Any) -> None:
        build = self.builder
        if self.bits == 1:  # processors have an instruction that gathers a bit from each lane
            lanes = self.load(codes, 32, 8)
            backwards = build.shuffle_vector(lanes, lanes, self.vector(32, [*range(8)][::-1]))
            digits = build.trunc(backwards, self.type(1, 8))
            self.store(build.bitcast(digits, self.ir.IntType(8)), frame)
            return
        lanes = build.zext(build.and_(self.load(codes, 32, 8), self.mask), self.type(self.lane, 8))
        parts = build.bitcast(build.shl(lanes, self.shifts), self.type(8, self.lane))
        sources = [[at for at in self.home if self.home[at] == byte] for byte in range(self.span)]
        packed = self.vector(8, [0] * self.span)
        while any(sources):
            layer = [waiting.pop() if waiting else None for waiting in sources]
            packed = build.or_(packed, self.shuffle(parts, layer))
        self.store(packed, frame)

    def unpack(self, codes: Any, frame: Any) -> None:
        build = self.builder
        parts = self.shuffle(
            self.load(frame, 8, self.span), [*map(self.home.get, range(self.lane))]
        )
        lanes = build.lshr(build.bitcast(parts, self.type(self.lane, 8)), self.shifts)
        self.store(build.and_(build.trunc(lanes, self.type(32, 8)), self.mask), codes)

    def type(self, width: int, count: int) -> Any:
        return self.ir.VectorType(self.ir.IntType(width), count)

    def vector(self, width: int, values: list[int]) -> Any:
        return self.ir.Constant(self.type(width, len(values)), values)

    def shuffle(self, source: Any, picks: list[int | None]) -> Any:
        """The picked bytes of `source`, with 0 for None."""
        count = source.type.count
        indices = self.vector(32, [count if pick is None else pick for pick in picks])
        return self.builder.shuffle_vector(source, self.vector(8, [0] * count), indices)

    def load(self, pointer: Any, width: int, count: int) -> Any:
        cast = self.builder.bitcast(pointer, self.type(width, count).as_pointer())
        return self.builder.load(cast, align=1)

    def store(self, value: Any, pointer: Any) -> None:
        self.builder.store(value, self.builder.bitcast(pointer, value.type.as_pointer()), align=1)


def _for_each_group(move: Callable[[_Group, Any, Any], None], *arguments: Any) -> Any:
    from numba import types
    from numba.core import cgutils

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        codes, frame = (
            context.make_array(arguments[i])(context, builder, values[i]) for i in (0, 1)
        )
        groups, bits = values[2:]
        done = builder.append_basic_block()
        switch = builder.switch(bits, done)
        for b in range(1, 33):
            switch.add_case(b, case := builder.append_basic_block())
            builder.position_at_end(case)
            with cgutils.for_range(builder, groups) as loop:
                move(
                    _Group(builder, b),
                    builder.gep(codes.data, [builder.mul(loop.index, groups.type(8))]),
                    builder.gep(frame.data, [builder.mul(loop.index, groups.type(b))]),
                )
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(*arguments), generate


def _plain_pack(codes: Array, frame: Array, groups: int, bits: int) -> None:
    packed = np.packbits(codes[:, None] >> np.arange(bits)[::-1] & 1)
    frame[: len(packed)] = packed


def _plain_unpack(codes: Array, frame: Array, groups: int, bits: int) -> None:
    digits = np.unpackbits(frame, count=len(codes) * bits).reshape(-1, bits)
    codes[:] = digits @ (1 << np.arange(bits)[::-1])


@intrinsic(_plain_pack)
def pack_groups(typing: Any, codes: Any, frame: Any, groups: Any, bits: Any) -> Any:
    return _for_each_group(_Group.pack, codes, frame, groups, bits)


@intrinsic(_plain_unpack)
def unpack_groups(typing: Any, codes: Any, frame: Any, groups: Any, bits: Any) -> Any:
    return _for_each_group(_Group.unpack, codes, frame, groups, bits)
