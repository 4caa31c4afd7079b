"""Eight float64 numbers at a time, for kernels.

A compiler may not vectorise a sum, because that reorders it. Here the order is written out, so it
is the same whatever the width of the processor's vectors.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from mpiqdcsg.interfaces import Array
from mpiqdcsg.jit import intrinsic

LANES = 8
ELEMENTS = {"float64": "f64", "float32": "f32", "uint32": "i32"}
"""What an array may hold, with LLVM's name for it."""


@functools.cache
def _types() -> Any:
    """numba's `types`, llvmlite's `ir`, and the vector's type in each."""
    from llvmlite import ir
    from numba import types
    from numba.extending import models, register_model

    class Lanes(types.Type):
        pass

    vector = ir.VectorType(ir.DoubleType(), LANES)
    register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, vector))
    return types, ir, Lanes("lanes"), vector


def _spread(builder: Any, value: Any) -> Any:
    _, ir, _, _ = _types()
    empty = ir.VectorType(value.type, LANES)(ir.Undefined)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), LANES)(None))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    if (kind := signature.args[0]).layout != "C" or str(kind.dtype) not in ELEMENTS:
        raise TypeError(f"lanes need a C-ordered array of {' or '.join(ELEMENTS)}, not {kind}")
    array = context.make_array(kind)(context, builder, arguments[0])
    return builder.bitcast(
        builder.gep(array.data, [arguments[1]]), _stored(context, signature).as_pointer()
    )


def _stored(context: Any, signature: Any) -> Any:
    """The vector's type as the array holds it."""
    return _types()[1].VectorType(context.get_data_type(signature.args[0].dtype), LANES)


def _mask(builder: Any, count: Any) -> Any:
    positions = _types()[1].VectorType(count.type, LANES)([count.type(k) for k in range(LANES)])
    return builder.icmp_signed("<", positions, _spread(builder, count))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    from numba.core.cgutils import get_or_insert_function

    kind = _types()[1].FunctionType(result, [argument.type for argument in arguments])
    return builder.call(get_or_insert_function(builder.module, kind, name), arguments)


@contextmanager
def _whole_or_part(context: Any, builder: Any, count: Any) -> Iterator[Any]:
    """Two branches: for a plain load or store of a whole vector, and for a masked one.

    Only AVX-512 does the second as fast as the first, so there it is always taken.
    """
    whole = builder.icmp_signed(">=", count, count.type(LANES))
    _, _, features = context.codegen().magic_tuple()
    with builder.if_else(whole.type(False) if "+avx512f" in features else whole) as branches:
        yield branches


def _window(array: Array, first: int, count: int) -> Array:
    return array.reshape(-1)[first : first + min(max(count, 0), LANES)]


def _plain_load(array: Array, first: int, count: int) -> Array:
    return np.append(_window(array, first, count), np.zeros(LANES))[:LANES]


def _plain_store(array: Array, first: int, count: int, values: Array) -> None:
    _window(array, first, count)[:] = values[: max(count, 0)]


def _plain_across(values: Array) -> float:
    return values[0] if len(values) == 1 else _plain_across(np.add(*np.split(values, 2)))


@intrinsic(lambda value: np.full(LANES, value, np.float64))
def spread(typing: Any, value: Any) -> Any:
    """The value in every lane."""
    types, _, lanes, _ = _types()
    return lanes(types.float64), lambda _, builder, __, arguments: _spread(builder, arguments[0])


@intrinsic(_plain_load)
def load(typing: Any, array: Any, first: Any, count: Any) -> Any:
    """Up to `count` numbers of a C-ordered array from position `first` on, and then zeros."""
    types, ir, lanes, vector = _types()

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, size = _address(context, builder, signature, arguments), array.dtype.bitwidth // 8
        stored, name = _stored(context, signature), ELEMENTS[str(array.dtype)]
        with _whole_or_part(context, builder, arguments[2]) as (whole, part):
            with whole:
                plain = builder.load(address, align=size)
            with part:
                where = address, ir.IntType(32)(size), _mask(builder, arguments[2]), stored(None)
                masked = _call(builder, f"llvm.masked.load.v8{name}.p0", stored, *where)
        found = builder.phi(stored)
        for value in (plain, masked):
            found.add_incoming(value, value.parent)
        return (builder.uitofp if name == "i32" else builder.fpext)(found, vector)

    return lanes(array, types.int64, types.int64), emit


@intrinsic(_plain_store)
def store(typing: Any, array: Any, first: Any, count: Any, values: Any) -> Any:
    """Write up to `count` lanes from position `first` on."""
    types, ir, lanes, _ = _types()

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, size = _address(context, builder, signature, arguments), array.dtype.bitwidth // 8
        rounded = builder.fptrunc(arguments[3], _stored(context, signature))
        name = f"llvm.masked.store.v8{ELEMENTS[str(array.dtype)]}.p0"
        with _whole_or_part(context, builder, arguments[2]) as (whole, part):
            with whole:
                builder.store(rounded, address, size)
            with part:
                where = address, ir.IntType(32)(size), _mask(builder, arguments[2])
                _call(builder, name, ir.VoidType(), rounded, *where)
        return context.get_dummy_value()

    return types.none(array, types.int64, types.int64, lanes), emit


@intrinsic(lambda array, position: None)
def prefetch(typing: Any, array: Any, position: Any) -> Any:
    """Ask for a number to be brought near. A position outside the array does no harm."""
    types, ir, _, _ = _types()

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        read, second_level, data = map(ir.IntType(32), (0, 2, 1))
        address = _address(context, builder, signature, arguments)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, read, second_level, data)
        return context.get_dummy_value()

    return types.none(array, types.int64), emit


@intrinsic(lambda total, left, right: total + left * right)
def add_product(typing: Any, total: Any, left: Any, right: Any) -> Any:
    """total + left·right, rounded twice."""
    lanes = _types()[2]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(arguments[0], builder.fmul(arguments[1], arguments[2]))

    return lanes(lanes, lanes, lanes), emit


@intrinsic(_plain_across)
def across(typing: Any, values: Any) -> Any:
    """The sum of the lanes, by adding halves."""
    types, ir, lanes, _ = _types()

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (total,), index = arguments, ir.IntType(32)
        while half := total.type.count // 2:
            picks = (
                ir.VectorType(index, half)([index(s + k) for k in range(half)]) for s in (0, half)
            )
            total = builder.fadd(*(builder.shuffle_vector(total, total, pick) for pick in picks))
        return builder.extract_element(total, index(0))

    return types.float64(lanes), emit
