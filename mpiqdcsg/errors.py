"""The errors that users see: one message each, and an exit status."""

import difflib
import math
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class Error(Exception):
    """A failure that is reported as a message, with no traceback."""

    status = 1


class InputError(Error, ValueError):
    """An option, a file or an argument is wrong. The message says which, and what to do."""

    status = 2


class RunError(Error, RuntimeError):
    """The input was sound, but the run gave no result that can be trusted."""

    def __init__(self, message: str = "", result: Any = None) -> None:
        super().__init__(message)
        self.result = result
        """The `Result` of a run that got as far as writing one."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(
            f"cannot write {path}: {error.strerror or error}. What was saved before is intact; "
            "fix the cause, then add --resume."
        ) from None


def describe(error: BaseException) -> str:
    """What to print for an error: a traceback only where it is not one of the package's own."""
    if not isinstance(error, Error):
        return "".join(traceback.format_exception(error)).rstrip()
    return "\n".join([*getattr(error, "__notes__", ()), f"mpiqdcsg: error: {error}"])


def blame(what: str, cause: Exception) -> RunError:
    """For an exception from the user's own function, with its traceback from there on."""
    error = RunError(f"{what} raised {type(cause).__name__}: {cause}")
    users = cause.__traceback__ and cause.__traceback__.tb_next
    error.add_note("".join(traceback.format_exception(type(cause), cause, users)).rstrip())
    return error


def unknown(kind: str, name: str, choices: Iterable[str], meant: str = "") -> InputError:
    """The error for a name that is not among the choices, with the nearest one suggested.

    `meant` is advice to give in place of that.
    """
    names = list(choices)
    near = difflib.get_close_matches(name, names, n=1)
    hint = f" {meant}" if meant else f" Did you mean {near[0]!r}?" if near else ""
    listing = f" Choose from: {', '.join(names)}." if 0 < len(names) <= 20 else ""
    return InputError(f"unknown {kind} {name!r}.{hint}{listing}")


def counted(count: int, one: str, many: str = "") -> str:
    return f"1 {one}" if count == 1 else f"{count:,} {many or one + 's'}"


def amount(value: float, unit: str = "") -> str:
    """To three digits, with an SI prefix: 1234567, "bit" → 1.23 Mbit. Only seconds get µ or m."""
    value = float(f"{value:.3g}")
    power = min(max(math.log10(value) // 3, -3 * (unit == "s")), 5) if 0 < value < math.inf else 0
    prefix = "nµm kMGTP"[int(power) + 3].strip()
    return f"{value / 1000.0**power:g}{' ' * bool(unit)}{prefix}{unit}"
