"""Finds algorithms, codecs and objectives: the package's by name, and users' by MODULE:NAME."""

import importlib
import pkgutil
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mpiqdcsg.errors import InputError, unknown


def discover[T](package: str, base: type[T]) -> dict[str, type[T]]:
    """The named subclasses of `base` in a package's modules, so that a new one is one new file."""
    found = {}
    for module in pkgutil.iter_modules(sys.modules[package].__path__, f"{package}."):
        for value in vars(importlib.import_module(module.name)).values():
            if isinstance(value, type) and issubclass(value, base) and "name" in vars(value):
                found[vars(value)["name"]] = value
    return dict(sorted(found.items()))


def find[T](base: type[T], known: Mapping[str, type[T]], choice: object) -> type[T]:
    """The plug-in that a name, MODULE:NAME or a subclass of `base` stands for."""
    kind = base.__name__.lower()
    if isinstance(choice, str) and ":" in choice:
        choice = imported(f"--{kind}", choice)
    elif isinstance(choice, str):
        if choice.startswith("<"):
            raise InputError(f"this run's {kind} was a Python object: pass {kind}= again")
        if (name := choice.lower().replace("_", "-")) not in known:
            raise unknown(kind, choice, known)
        return known[name]
    if not (isinstance(choice, type) and issubclass(choice, base) and hasattr(choice, "name")):
        raise InputError(f"--{kind} must be a name, or a subclass of {base.__name__} that has one")
    return choice


def imported(option: str, reference: str) -> Any:
    """The object that MODULE:NAME names. The module may be in the working directory."""
    module, _, name = reference.removesuffix(".py").replace(".py:", ":").rpartition(":")
    if not all(part.isidentifier() for part in [*module.split("."), name]):
        raise InputError(f"{option} {reference!r} must be MODULE:NAME, such as sensors:local")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        loaded = importlib.import_module(module)
    except Exception as cause:
        error = InputError(f"{option}: cannot import {module!r} from {Path.cwd()}: {cause}")
        if not (isinstance(cause, ModuleNotFoundError) and module.startswith(str(cause.name))):
            error.add_note(traceback.format_exc().rstrip())
        raise error from cause
    if not hasattr(loaded, name):
        raise InputError(f"{option}: the module {module!r} has no {name!r}")
    return getattr(loaded, name)
