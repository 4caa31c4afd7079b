"""How a setting is declared, and the readers that check its value.

A reader takes text from the command line, or a value from TOML or Python. It returns the value in
its one standard form, or raises ValueError with the end of a sentence.
"""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mpiqdcsg.errors import InputError

type Reader = Callable[[Any], Any]


@dataclass(frozen=True)
class Option:
    help: str
    read: Reader
    metavar: str | tuple[str, ...] | None = None
    """A tuple where the command line takes several words."""
    default: Any = None


def spelt(name: str) -> str:
    """A setting's name as an option."""
    return f"--{name.replace('_', '-')}"


def read(name: str, option: Option, value: Any) -> Any:
    try:
        return option.read(value)
    except ValueError as error:
        raise InputError(f"{spelt(name)} {error}, not {value!r}") from None


def _finite(value: Any) -> float:
    """The value as a float, or NaN, which fails every comparison."""
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except TypeError, ValueError, OverflowError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def whole(low: int, high: int = 2**53) -> Reader:
    def reader(value: Any) -> int:
        number = _finite(value)
        if not (low <= number <= high and number.is_integer()):
            limits = (
                f"of at least {low}"
                if high == 2**53 and not number > high
                else f"from {low} to {high:,}"
            )
            raise ValueError(f"must be a whole number {limits}")
        return int(number)

    return reader


def number(requirement: str, holds: Callable[[float], bool]) -> Reader:
    def reader(value: Any) -> float:
        if not holds(found := _finite(value)):
            raise ValueError(f"must be {requirement}")
        return found

    return reader


positive = number("a positive number", lambda x: x > 0)
not_negative = number("a number of at least 0", lambda x: x >= 0)
below_one = number("at least 0 and less than 1", lambda x: 0 <= x < 1)
share = number("more than 0 and at most 1", lambda x: 0 < x <= 1)


def interval(value: Any) -> list[float]:
    ends = [_finite(end) for end in value] if hasattr(value, "__len__") else []
    if isinstance(value, str) or len(ends) != 2 or not 0 < ends[1] - ends[0] < math.inf:
        raise ValueError("must be two numbers, the lower one first")
    return ends


def flag(value: Any) -> bool:
    if value not in (True, False):
        raise ValueError("must be true or false")
    return bool(value)


def one_of(*choices: str) -> Reader:
    def reader(value: Any) -> str:
        if (name := str(value).lower()) not in choices:
            raise ValueError(f"must be one of {', '.join(choices)}")
        return name

    return reader


def word_or(word: str, other: Reader) -> Reader:
    def reader(value: Any) -> Any:
        try:
            return word if str(value).lower() == word else other(value)
        except ValueError as error:
            raise ValueError(f"{error}, or {word!r}") from None

    return reader


def text(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError("must be text")
    return os.fspath(value)


def anything(value: Any) -> Any:
    """For a name, a path or a Python object, which the package that uses it checks."""
    return os.fspath(value) if isinstance(value, os.PathLike) else value
