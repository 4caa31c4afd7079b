"""What a control is, and the two ways in which one gets between an algorithm and its parts."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Algorithm, Array, Problem, Setup, slices
from mpiqdcsg.interfaces.option import Reader

Build = Callable[[Setup], Algorithm]
Step = Callable[[int], None]


class Control(ABC):
    """It acts once, while the algorithm is built, so a run without controls pays nothing.

    What it carries between rounds belongs in the algorithm's `state`, which checkpoints keep.
    """

    needs: ClassVar[str | None] = None
    """What the algorithm's `tolerates` must hold."""

    @abstractmethod
    def apply(self, setup: Setup, build: Build) -> Algorithm:
        """Collective. Call `build` on this setup or another, and return the algorithm, changed."""

    @property
    def title(self) -> str:
        """Its name in an error."""
        return type(self).__name__

    def require(self, field: str, read: Reader) -> None:
        """Put one of its fields in standard form, or refuse it."""
        try:
            setattr(self, field, read(getattr(self, field)))
        except ValueError as error:
            raise InputError(
                f"{self.title}: {field} {error}, not {getattr(self, field)!r}"
            ) from None


def around(algorithm: Algorithm, wrapper: Callable[[Step, int], None]) -> Algorithm:
    """Let round k be `wrapper(step, k)`, where `step` is the round as it was."""
    step = algorithm.step
    algorithm.step = lambda k: wrapper(step, k)  # type: ignore[method-assign]
    return algorithm


def altered(setup: Setup, **changes: Any) -> Setup:
    """The setup, on a problem that shares all but these attributes with its own."""
    problem: Problem = copy.copy(setup.problem)
    vars(problem).update(changes)
    return replace(setup, problem=problem)


def seeing(setup: Setup, gradient: Callable[[Array, int], Array], **changes: Any) -> Setup:
    """The setup, with another `gradient`. The exact one, which the monitor reads, stays."""
    return altered(
        setup, gradient=gradient, gradient_slices=lambda X, k: slices(gradient(X, k)), **changes
    )
