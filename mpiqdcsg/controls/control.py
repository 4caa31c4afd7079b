"""What a control is, and the two ways in which one gets between an algorithm and its parts."""

from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable, Set
from dataclasses import replace
from typing import Any, ClassVar, cast

from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Algorithm, Array, Problem, Setup, State, WrappedProblem
from mpiqdcsg.options import Reader
from mpiqdcsg.schedules import Schedule

type Build = Callable[[Setup], Algorithm]
type Step = Callable[[int], None]


class Control(ABC):
    """It acts once, while the algorithm is built, so a run without controls pays nothing.

    What it carries between rounds belongs in the algorithm's `state`, which checkpoints keep.
    """

    needs: ClassVar[Set[str] | str] = frozenset()
    """What the algorithm's `tolerates` must hold: several things, or one."""

    @abstractmethod
    def apply(self, setup: Setup, build: Build) -> Algorithm:
        """Collective. Call `build` on this setup or another, and return the algorithm to run."""

    @property
    def title(self) -> str:
        """Its name in an error."""
        return type(self).__name__

    @property
    def requirements(self) -> Set[str]:
        return {self.needs} if isinstance(self.needs, str) else set(self.needs or ())

    def require(self, field: str, read: Reader) -> None:
        """Put one of its fields in standard form, or refuse it."""
        try:
            setattr(self, field, read(getattr(self, field)))
        except ValueError as error:
            raise InputError(
                f"{self.title}: {field} {error}, not {getattr(self, field)!r}"
            ) from None


class WrappedAlgorithm:
    """An algorithm with another round, and perhaps more state. All else is the inner one's."""

    def __init__(self, inner: Algorithm, wrapper: Callable[[Step, int], None], own: State) -> None:
        self.inner, self.wrapper = inner, wrapper
        self.state = ChainMap[str, Any](own, inner.state)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def step(self, k: int) -> None:
        self.wrapper(self.inner.step, k)

    @property
    def alpha(self) -> Schedule:
        return self.inner.alpha

    @alpha.setter
    def alpha(self, schedule: Schedule) -> None:
        self.inner.reshape(lambda _: schedule)


def around(
    algorithm: Algorithm, wrapper: Callable[[Step, int], None], state: State | None = None
) -> Algorithm:
    """A new algorithm, whose round k is `wrapper(algorithm.step, k)`, with `state` of its own."""
    return cast(Algorithm, WrappedAlgorithm(algorithm, wrapper, state or {}))


def with_problem(setup: Setup, problem: WrappedProblem) -> Setup:
    return replace(setup, problem=cast(Problem, problem))


def seeing(setup: Setup, gradient: Callable[[Array, int], Array]) -> Setup:
    """The setup, with another `gradient`. The exact one, which the monitor reads, stays."""
    return with_problem(setup, WrappedProblem(setup.problem, gradient))
