"""The function through which Python calls a kernel, written in LLVM's instructions:

    PyObject *entry(PyObject *expected, PyObject **arguments, Py_ssize_t count)

`expected` is a tuple: the function that takes over when the arguments are not as expected, the
exception to raise if the kernel fails, and then each argument's type and dtype. Objects are read as
the C macros of Python and NumPy read them. That takes a few nanoseconds an argument, which counts
in a round of a few microseconds.
"""

from typing import Any

from llvmlite import ir

from mpiqdcsg.jit.signature import Parameter, Signature

OBJECT, DOUBLE = ir.IntType(8).as_pointer(), ir.DoubleType()
INT, SIZE = ir.IntType(32), ir.IntType(64)
HEAD = object.__basicsize__
TYPE, ITEMS = HEAD - 8, tuple.__basicsize__
"""The offsets of an object's type, and of a tuple's items."""
DATA, NDIM, SHAPE, STRIDES, DTYPE, FLAGS = (HEAD + 8 * field for field in (0, 1, 2, 3, 5, 6))
"""Offsets in NumPy's PyArrayObject_fields."""
CONTIGUOUS, WRITEABLE = {"C": 1, "F": 2, "A": 0}, 0x400
PY_EQ = 2

type Unboxed = Any
"""A number as i64 or double, an array as (data, shape, strides), or None."""


class Entry:
    def __init__(self, module: Any, name: str) -> None:
        kind = ir.FunctionType(OBJECT, [OBJECT, OBJECT, SIZE])
        function = ir.Function(module, kind, name)
        self.expected, self.arguments, self.count = function.args
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.mismatch = function.append_basic_block()

    def unbox(self, signature: Signature) -> list[Unboxed]:
        """Check the arguments, and go on only if they fit the signature."""
        build = self.builder
        with build.goto_block(self.mismatch):
            passed = self.arguments, self.count, OBJECT(None)
            build.ret(self._call("PyObject_Vectorcall", OBJECT, self._item(0), *passed))
        self._require(self.count, SIZE(len(signature)))
        given = [self._checked(i, parameter) for i, parameter in enumerate(signature)]
        values = [*map(self._value, given, signature, strict=True)]
        failed = build.icmp_unsigned("!=", self._call("PyErr_Occurred", OBJECT), OBJECT(None))
        with build.if_then(failed, likely=False):
            build.ret(OBJECT(None))
        return values

    def fail(self) -> None:
        self._call("PyErr_SetNone", ir.VoidType(), self._item(1))
        self.builder.ret(OBJECT(None))

    def _checked(self, i: int, parameter: Parameter) -> Any:
        given = self._field(self.arguments, 8 * i, OBJECT)
        kind, dtype = self._item(2 + 2 * i), self._item(3 + 2 * i)
        self._require(self._field(given, TYPE, OBJECT), kind)
        if parameter.ndim is not None:
            theirs = self._field(given, DTYPE, OBJECT)
            same = self._call("PyObject_RichCompareBool", INT, theirs, dtype, INT(PY_EQ))
            self._require(same, INT(1))
            self._require(self._field(given, NDIM, INT), INT(parameter.ndim))
            mask = WRITEABLE | CONTIGUOUS["C"] | CONTIGUOUS["F"] * (parameter.layout != "C")
            flags = WRITEABLE * parameter.writeable | CONTIGUOUS[parameter.layout]
            self._require(self.builder.and_(self._field(given, FLAGS, INT), INT(mask)), INT(flags))
        return given

    def _value(self, given: Any, parameter: Parameter) -> Unboxed:
        if parameter.dtype is None:
            return None
        if parameter.ndim is not None:
            data, *sizes = (self._field(given, at, OBJECT) for at in (DATA, SHAPE, STRIDES))
            axes = range(parameter.ndim)
            return data, *([self._field(each, 8 * axis, SIZE) for axis in axes] for each in sizes)
        name, result = {
            "b": ("PyObject_IsTrue", INT),
            "i": ("PyLong_AsLongLong", SIZE),
            "u": ("PyLong_AsUnsignedLongLongMask", SIZE),
            "f": ("PyFloat_AsDouble", DOUBLE),
        }[parameter.dtype[1]]
        return self._call(name, result, given)

    def _require(self, found: Any, wanted: Any) -> None:
        fits = self.builder.append_basic_block()
        self.builder.cbranch(self.builder.icmp_unsigned("==", found, wanted), fits, self.mismatch)
        self.builder.position_at_end(fits)

    def _item(self, index: int) -> Any:
        return self._field(self.expected, ITEMS + 8 * index, OBJECT)

    def _field(self, pointer: Any, offset: int, kind: Any) -> Any:
        place = self.builder.gep(pointer, [SIZE(offset)])
        return self.builder.load(self.builder.bitcast(place, kind.as_pointer()))

    def _call(self, name: str, result: Any, *arguments: Any) -> Any:
        module, kind = self.builder.module, ir.FunctionType(result, [a.type for a in arguments])
        function = module.globals.get(name) or ir.Function(module, kind, name)
        return self.builder.call(function, arguments)
