"""Makes a built-in Python function of a kernel's machine code, without numba."""

import ctypes
import functools
import hashlib
import importlib.util
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from mpiqdcsg.jit.cache import cached
from mpiqdcsg.jit.signature import parameter

METH_FASTCALL = 0x80


class PyMethodDef(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    ]


_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.POINTER(PyMethodDef), ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


_definitions: dict[str, PyMethodDef] = {}


class KernelError(RuntimeError):
    def __str__(self) -> str:
        return "a compiled kernel failed. Run with NUMBA_DISABLE_JIT=1 to see why."


def function_for(
    kernel: Any, digest: str, arguments: tuple[Any, ...], otherwise: Callable[..., Any]
) -> Callable[..., Any]:
    """It runs the kernel on arguments like these, and hands any others to `otherwise`."""
    signature = tuple(map(parameter, arguments))
    key = hashlib.sha256(repr((digest, signature, _toolchain())).encode()).hexdigest()[:32]
    name = f"{kernel.function.__name__.strip('<>')}-{key}"

    def compile() -> bytes:
        from mpiqdcsg.jit.compiler import object_code

        return object_code(kernel, signature, name)

    if name not in _definitions:
        _definitions[name] = _loaded(name, cached(name, compile))
    expected = [x for given in arguments for x in (type(given), getattr(given, "dtype", None))]
    return _new_function(_definitions[name], (otherwise, KernelError, *expected), None)


def _loaded(name: str, code: bytes) -> PyMethodDef:
    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    definition = PyMethodDef(name.encode(), engine.get_function_address(name), METH_FASTCALL, None)
    # Python reads it as long as any function made from it lives, so it is never freed.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))
    return definition


@functools.cache
def _engine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)


@functools.cache
def _toolchain() -> str:
    """A hash of the processor, of the compiler and its settings, and of this package's part."""
    facts = [sys.version, llvmlite.__version__, llvm.get_process_triple(), llvm.get_host_cpu_name()]
    with suppress(RuntimeError):  # LLVM can list them only for some processors
        facts.append(llvm.get_host_cpu_features().flatten())
    settings = {name for name in os.environ if name.startswith("NUMBA_")} - {"NUMBA_CACHE_DIR"}
    facts += [f"{name}={os.environ[name]}" for name in sorted(settings)]
    numba = Path(importlib.util.find_spec("numba").origin)  # type: ignore[union-attr,arg-type]
    sources = [numba.with_name("_version.py"), *sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(repr([facts, *map(Path.read_bytes, sources)]).encode()).hexdigest()
