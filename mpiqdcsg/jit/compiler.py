"""From a kernel to object code. All that is used of numba beyond its documented interface is here,
and tests/jit fails if that changes.

numba would do each kernel's work several times over: one that is only called by others would get
its own machine code and Python wrapper, again for each constant argument, and then be optimised
again in each caller. Here it is optimised once, in the caller.
"""

import ctypes
import functools
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.core import codegen, compiler, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.types.misc import unliteral
from numba.core.typing.templates import AbstractTemplate
from numba.extending import intrinsic, typeof_impl

from mpiqdcsg.jit.entry import Entry, Unboxed
from mpiqdcsg.jit.signature import Parameter, Signature

TYPING, TARGET = cpu_target.typing_context, cpu_target.target_context
# Without numba's runtime there is no reference counting in loops, and none of it to link.
OPTIONS = {
    "_nrt": False,
    "nopython": True,
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
    "error_model": "numpy",
}

# Unrolling loops of unknown length is a fifth of the time to compile, and gains no speed here.
llvm.set_option("", "-unroll-runtime=false")


@global_compiler_lock
def object_code(kernel: Any, signature: Signature, name: str) -> bytes:
    """It defines the one symbol `name`, and needs only those of Python and the C library."""
    typeof_impl.register(type(kernel), lambda callee, _: _callee_type(callee))
    lowered = _lowered(kernel, tuple(map(_numba_type, signature)))
    library = Unoptimised(TARGET.codegen(), name)
    library.add_ir_module(_entry(lowered, signature, name))
    library.add_linking_library(lowered.library)
    library.finalize()
    module = library._final_module
    # numba's names are unique only within one process, so nothing else may link to them.
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != name and not _needs_numba(symbol):
            symbol.linkage = "internal"
    passes, builder = TARGET.codegen()._module_pass_manager()
    passes.run(module, builder)
    for symbol in (*module.functions, *module.global_variables):
        if _needs_numba(symbol):
            raise TypeError(f"the kernel {name} needs {symbol.name}, which only numba can link")
    return TARGET.codegen()._tm.emit_object(module)


def _needs_numba(symbol: Any) -> bool:
    """Whether it is one of numba's own functions, or an address within this process."""
    if symbol.is_declaration:
        return not (symbol.name.startswith("llvm.") or hasattr(ctypes.pythonapi, symbol.name))
    return symbol.name.startswith("numba.dynamic.globals")


class Unoptimised(codegen.JITCodeLibrary):
    """Instructions that are linked, and neither optimised nor made into machine code."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class Compiler(compiler.Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = Unoptimised(TARGET.codegen(), "kernel")


@functools.cache
def _lowered(kernel: Any, arguments: tuple[Any, ...]) -> Any:
    options = OPTIONS | {"forceinline": kernel.forceinline}
    flags = cpu_target.options.parse_as_flags(compiler.Flags(), options)
    flags.no_compile = True
    found = compiler.compile_extra(
        TYPING, TARGET, kernel.function, arguments, None, flags, {}, pipeline_class=Compiler
    )
    TARGET.insert_user_function(found.fndesc, found.fndesc, [found.library])
    return found


@functools.cache
def _callee_type(kernel: Any) -> Any:
    """numba's type for a kernel or an intrinsic that another calls."""
    if kernel.plain:
        made = intrinsic(kernel.function)
        TYPING.refresh()
        return TYPING.resolve_value_type(made)

    class Template(AbstractTemplate):
        key = kernel.function

        def generic(self, arguments: tuple[Any, ...], keywords: Any) -> Any:
            return _lowered(kernel, tuple(map(unliteral, arguments))).signature

        def get_impl_key(self, signature: Any) -> Any:
            return _lowered(kernel, signature.args).fndesc

    return types.Function(Template)


def _numba_type(parameter: Parameter) -> Any:
    if parameter.dtype is None:
        return types.none
    number = numba.from_dtype(np.dtype(parameter.dtype))
    if parameter.ndim is None:
        return number
    return types.Array(number, parameter.ndim, parameter.layout, readonly=not parameter.writeable)


def _entry(lowered: Any, signature: Signature, name: str) -> Any:
    entry, described = Entry(TARGET.create_module(name), name), lowered.fndesc
    builder, kinds, result = entry.builder, described.argtypes, described.restype
    values = [_native(builder, *pair) for pair in zip(entry.unbox(signature), kinds, strict=True)]
    callee = TARGET.declare_function(builder.module, described)
    status, found = TARGET.call_conv.call_function(builder, callee, result, kinds, values)
    with builder.if_then(status.is_error, likely=False):
        entry.fail()
    builder.ret(TARGET.get_python_api(builder).from_native_value(result, found))
    return builder.module


def _native(builder: Any, value: Unboxed, kind: Any) -> Any:
    """An argument as numba's code takes it."""
    if value is None:
        return TARGET.get_dummy_value()
    if not isinstance(kind, types.Array):
        narrow = builder.fptrunc if isinstance(kind, types.Float) else builder.trunc
        return narrow(value, TARGET.get_value_type(kind))
    data, shape, strides = value
    array = TARGET.make_array(kind)(TARGET, builder)
    size = TARGET.get_abi_sizeof(TARGET.get_data_type(kind.dtype))
    data = builder.bitcast(data, array.data.type)
    TARGET.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
    )
    return array._getvalue()
