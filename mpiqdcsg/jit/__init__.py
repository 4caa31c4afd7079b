"""Kernels: functions that numba compiles on their first call, and keeps on disk.

Declaring a kernel does not import numba, so `--help` stays quick. A kernel allocates nothing: it
loops over arrays that its caller made. It may call other kernels.
"""

import functools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


_spent = 0.0
_since: list[float] = []
_entries: dict[object, Callable[..., Any]] = {}


def busy_seconds() -> float:
    """The time spent so far on loading and compiling kernels, which is no part of any round."""
    return _spent + sum(time.perf_counter() - began for began in _since[:1])


@contextmanager
def busy() -> Iterator[None]:
    global _spent
    _since.append(time.perf_counter())
    try:
        yield
    finally:
        began = _since.pop()
        _spent += 0 if _since else time.perf_counter() - began


class Kernel(functools.partial[Any]):
    """Stands in for a compiled function. Being a partial, it adds no Python frame to a call."""

    function: Callable[..., Any]
    builder: str

    def __new__(cls, function: Callable[..., Any], builder: str) -> "Kernel":
        self = super().__new__(cls, lambda *arguments: self.compiled(*arguments))
        self.function, self.builder = function, builder
        return self

    @functools.cached_property
    def compiled(self) -> Any:
        with busy():
            from mpiqdcsg.jit import compiler

            compiled = getattr(compiler, self.builder)(self.function)
        self.__setstate__((compiled, (), None, self.__dict__))  # type: ignore[attr-defined]
        return compiled

    @property
    def _numba_type_(self) -> Any:
        """How numba sees this kernel when another one calls it."""
        from mpiqdcsg.jit import compiler

        return compiler.type_of(self.compiled)


def kernel(function: Function) -> Function:
    """Compile `function` when it is first called. Pass its arguments by position."""
    return cast(Function, Kernel(function, "dispatcher"))


def inlined(function: Function) -> Function:
    """A kernel too long for the compiler to inline by itself, in a loop that should vectorise."""
    return cast(Function, Kernel(function, "inlined"))


def bound(function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    """A kernel's call with these very arguments, whose types are then looked up only once."""
    kinds = ((a.dtype, a.ndim, a.flags.num) if hasattr(a, "dtype") else type(a) for a in arguments)
    if (key := (function, *kinds)) not in _entries:
        compiled = cast(Kernel, function).compiled
        _entries[key] = compiled.compile(tuple(map(compiled.typeof_pyval, arguments)))
    return functools.partial(_entries[key], *arguments)


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """`numba.extending.intrinsic`, put off until a kernel that calls it is compiled."""
    return Kernel(function, "intrinsic")
