"""What a kernel's machine code assumes about each argument."""

from typing import Any, Literal, NamedTuple

import numpy as np

type Layout = Literal["C", "F", "A"]
"""C or F for a contiguous array, and A for any other."""


class Parameter(NamedTuple):
    dtype: str | None
    """None for the argument None."""
    ndim: int | None = None
    """None for a number."""
    layout: Layout = "A"
    writeable: bool = False


type Signature = tuple[Parameter, ...]


def parameter(argument: Any) -> Parameter:
    if argument is None:
        return Parameter(None)
    if isinstance(argument, np.ndarray):
        flags = argument.flags
        layout: Layout = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
        return Parameter(argument.dtype.str, argument.ndim, layout, flags.writeable)
    for kind in (bool, int, float):
        if isinstance(argument, kind):
            return Parameter(np.dtype(kind).str)
    if isinstance(argument, np.bool_ | np.integer | np.floating):
        return Parameter(argument.dtype.str)
    raise TypeError(f"a kernel takes arrays, numbers and None, not {type(argument).__name__}")
