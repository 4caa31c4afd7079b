"""The decorators. A kernel gets machine code for each signature that it is called with."""

import functools
import hashlib
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from mpiqdcsg.jit.timing import COMPILING

_LOADING = threading.RLock()
"""Threads that loaded at once would each make an engine, and all but one would then be freed."""


class Kernel(functools.partial[Any]):
    """Stands in for a compiled function. Being a partial, it adds no Python frame to a call."""

    function: Callable[..., Any]
    forceinline: bool
    plain: Callable[..., Any] | None

    def __new__(
        cls,
        function: Callable[..., Any],
        /,
        forceinline: bool = False,
        plain: Callable[..., Any] | None = None,
    ) -> Kernel:
        self = super().__new__(cls, lambda *arguments: self._specialise(*arguments))
        self.function, self.forceinline, self.plain = function, forceinline, plain
        return self

    def _specialise(self, *arguments: Any) -> Any:
        """Put a function for such arguments first. It passes any others on to those before it."""
        if os.environ.get("NUMBA_DISABLE_JIT", "") not in ("", "0"):
            found = self.plain or self.function
        else:
            with _LOADING, COMPILING:
                from mpiqdcsg.jit.loader import function_for

                found = function_for(self, _digest(self), arguments, otherwise=self.func)
        # The only way to give a partial its function after it was made.
        self.__setstate__((found, (), None, self.__dict__))  # type: ignore[attr-defined]
        return found(*arguments)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` when it is first called. Pass its arguments by position."""
    return cast(Function, Kernel(function))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel too long for the compiler to inline by itself, in a loop that should vectorise."""
    return cast(Function, Kernel(function, forceinline=True))


def intrinsic(plain: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`numba.extending.intrinsic`, for kernels to call. `plain` does the same in Python."""
    return lambda generator: Kernel(generator, plain=plain)


def _digest(value: Any) -> str:
    """Of all that a kernel is compiled from. One made in a function has its free variables too."""
    if type(value) is not Kernel:
        return repr(value)
    function = value.function
    free = [_digest(cell.cell_contents) for cell in function.__closure__ or ()]
    source = source_digest(sys.modules[function.__module__])
    return f"{source} {function.__name__} {function.__code__.co_firstlineno} {free}"


@functools.cache
def source_digest(module: ModuleType) -> str:
    """A hash of the source and numeric constants of every module that its kernels can reach."""
    modules, digest = [module], hashlib.sha256()
    for reached in modules:
        digest.update(Path(str(reached.__file__)).read_bytes())
        for name, value in vars(reached).items():
            if name.isupper() and type(value) in (int, float):
                digest.update(repr(value).encode())
            home = sys.modules[value.function.__module__] if type(value) is Kernel else value
            if isinstance(home, ModuleType) and home not in modules and _has_kernels(home):
                modules.append(home)
    return digest.hexdigest()


def _has_kernels(module: ModuleType) -> bool:
    return any(type(value) is Kernel for value in vars(module).values())
