"""Kernels: functions that numba compiles on their first call, and keeps on disk.

Declaring a kernel does not import numba, so `--help` stays quick. A kernel allocates nothing: it
loops over arrays that its caller made. It may call other kernels.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


class Kernel(functools.partial[Any]):
    """Stands in for a compiled function. Being a partial, it adds no Python frame to a call."""

    function: Callable[..., Any]
    is_intrinsic: bool

    def __new__(cls, function: Callable[..., Any], is_intrinsic: bool = False) -> "Kernel":
        self = super().__new__(cls, lambda *arguments: self.compiled(*arguments))
        self.function, self.is_intrinsic = function, is_intrinsic
        return self

    @functools.cached_property
    def compiled(self) -> Any:
        from mpiqdcsg.jit import compiler

        build = compiler.intrinsic if self.is_intrinsic else compiler.dispatcher
        compiled = build(self.function)
        self.__setstate__((compiled, (), None, self.__dict__))  # type: ignore[attr-defined]
        return compiled

    @property
    def _numba_type_(self) -> Any:
        """How numba sees this kernel when another one calls it."""
        from mpiqdcsg.jit import compiler

        return compiler.type_of(self.compiled)


def kernel(function: Function) -> Function:
    """Compile `function` when it is first called. Pass its arguments by position."""
    return cast(Function, Kernel(function))


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """`numba.extending.intrinsic`, put off until a kernel that calls it is compiled."""
    return Kernel(function, is_intrinsic=True)
