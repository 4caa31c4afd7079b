"""numba's compiler and cache, adapted to many ranks that start at once."""

import fcntl
import functools
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any

from numba import types
from numba.core.caching import FunctionCache
from numba.core.registry import CPUDispatcher, cpu_target
from numba.extending import intrinsic

from mpiqdcsg.jit import Kernel, busy

__all__ = ["dispatcher", "inlined", "intrinsic", "type_of"]

# Without numba's runtime there is no reference counting in loops, and none of it to start up.
OPTIONS = {"nopython": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

_compiling: list[ExitStack] = []


class Cache(FunctionCache):
    """Loads quickly, lets one process a machine compile, and notices changes in called kernels."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _digest(sys.modules[function.__module__])

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import its whole library of array functions, which only compiling needs.
        found = self._load_overload(signature, context)
        if found is None and len(_compiling) == 1:
            lock = Path(tempfile.gettempdir(), f"mpiqdcsg-{os.getuid()}.lock").open("a")  # noqa: SIM115
            fcntl.flock(_compiling[0].enter_context(lock), fcntl.LOCK_EX)
            found = self._load_overload(signature, context)
        return found


class Dispatcher(CPUDispatcher):
    """Holds the machine's lock, if the cache took it, until the outermost kernel is saved."""

    def compile(self, signature: Any) -> Any:
        _compiling.append(ExitStack())
        try:
            with busy():
                return super().compile(signature)
        finally:
            _compiling.pop().close()


def dispatcher(function: Callable[..., Any], **options: bool) -> Dispatcher:
    compiled = Dispatcher(function, targetoptions=OPTIONS | options)
    compiled._cache = Cache(function)
    return compiled


inlined = functools.partial(dispatcher, forceinline=True)


def type_of(compiled: Any) -> Any:
    if isinstance(compiled, Dispatcher):
        return types.Dispatcher(compiled)
    cpu_target.typing_context.refresh()
    return cpu_target.typing_context.resolve_value_type(compiled)


@functools.cache
def _digest(module: ModuleType) -> str:
    """A hash of the module's source, and of every module whose kernels it can reach."""
    modules = [module]
    for reached in modules:
        for value in vars(reached).values():
            home = sys.modules[value.function.__module__] if isinstance(value, Kernel) else value
            if isinstance(home, ModuleType) and home not in modules and _has_kernels(home):
                modules.append(home)
    sources = (Path(str(reached.__file__)).read_bytes() for reached in modules)
    return hashlib.sha256(b"".join(sources)).hexdigest()


def _has_kernels(module: ModuleType) -> bool:
    return any(type(value) is Kernel for value in vars(module).values())
