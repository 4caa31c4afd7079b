"""An algorithm is written once, in matrix form, over the agents that a rank holds."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces.arrays import Array, KeyedRows, aligned_zeros
from mpiqdcsg.interfaces.channel import Opener
from mpiqdcsg.interfaces.codec import Codec
from mpiqdcsg.interfaces.comm import Partition
from mpiqdcsg.interfaces.earlier import Earlier
from mpiqdcsg.interfaces.network import Network
from mpiqdcsg.interfaces.problem import Problem
from mpiqdcsg.interfaces.sweeps import Sweeps
from mpiqdcsg.options import Option


@dataclass(frozen=True)
class Setup:
    """What an algorithm is given. `partition` is for its constructor, and never for a round."""

    problem: Problem
    network: Network
    partition: Partition
    x0: Array
    """Where every agent starts."""
    constants: Mapping[str, Any]
    """The algorithm's and the codec's, with None for those that are left to be derived."""
    open: Opener
    seed: int
    sweeps: Callable[[], Sweeps]
    """Opens the spanning tree, for frames that only its links carry."""
    codec: Callable[[], Codec]
    """Makes the user's codec, for one stream of the problem's vectors on that tree."""
    bits: Callable[[int], int]
    """The user's b in each round."""
    idle_bytes: float = 0.0
    """The links' bandwidth times their latency, if the user gave either."""
    earlier: Earlier | None = None
    """After `--resume --without`. x0 is then the earlier run's answer."""

    @cached_property
    def start(self) -> Array:
        """X₀, with a row for each of this rank's agents. It is the algorithm's to keep."""
        X = aligned_zeros((len(self.partition.agents), len(self.x0)))
        X[...] = self.x0
        return X

    @cached_property
    def smoothness(self) -> float:
        """L = max Lᵢ. Collective."""
        own = self.partition.comm.run_or_raise_all(lambda: self.problem.smoothness(self.x0))
        return float(self.partition.max(own)) or 1.0


class Report(NamedTuple):
    slope: float
    """A proven bound on ‖∇f‖ at the answer."""
    movement: float
    """The next step's length, relative to the answer."""


class Algorithm(ABC):
    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Raised whenever the same settings come to give other frames, by a change here or below."""
    constants: ClassVar[Mapping[str, Option]] = {}
    codec: ClassVar[str | type[Codec]] = "float64"
    """The default codec."""
    accepts: ClassVar[frozenset[str]] = frozenset({"precise"})
    """A codec must have one of these traits."""
    tolerates: ClassVar[frozenset[str]] = frozenset()
    """Any of: `changing` links, `directed` links, `asymmetric` weights, an `l1` penalty,
    `bounds`, and

    prox       it takes each agent's own term from `problem.prox`, whose result is its answer
    sleep      an agent changes nothing in a round in which it is not `network.awake`
    delay      it converges though its channels show estimates that are some rounds old
    reshaping  it reads `alpha` in every round, and is sound with any other small steps
    nudges     X is the whole iterate and `alpha` its step, so X may be moved between rounds
    """
    exact: ClassVar[bool] = False
    """Whether it converges linearly to x* with full gradients, and so stops on a tolerance."""
    needs_exact_gradients: ClassVar[bool] = False
    inherited: ClassVar[Sequence[str]] = ()
    """The arrays of `state` that it wants in `Setup.earlier`."""

    notes: Sequence[str] = ()
    """Sentences to show to the user."""
    alpha: Callable[[int], float]
    """The gradient step αₖ, in an algorithm that tolerates `reshaping` or `nudges`."""
    should_stop: Callable[[], bool] | None = None
    """Define it to end the run. It is asked between rounds, may read only `state`, and must give
    one answer on all ranks: decide at the root of a `TreeReduce`, and broadcast that."""
    residual: Callable[[], Array | float] | None = None
    """Define it if it solves more than the problem states, such as a constraint of its own. It
    gives each agent's relative distance from being optimal, for the stop test in place of ‖∇f‖."""
    report: Callable[[], Report] | None = None
    """Define it if all agents hold the same answer, and the frames tell all of them how good it is.
    The stop test then needs no measurement."""

    def __init__(self, setup: Setup) -> None:
        if self.needs_exact_gradients and setup.problem.sampled:
            raise InputError(
                f"{self.name} needs exact gradients. Give --batch full, or leave out --algorithm."
            )
        self.setup = setup
        self.problem = setup.problem
        self.X = setup.start
        self.state: MutableMapping[str, Array | KeyedRows] = {"X": self.X}
        """Everything that a round leaves for the next, with a row for each agent or stream."""
        self.resolved: dict[str, Any] = {}
        """The constants in use, for the summary."""

    @abstractmethod
    def step(self, k: int) -> None:
        """Round k = 0, 1, …: update the arrays of `state` in place."""

    def answer(self) -> Array:
        """Each agent's answer. It changes no state."""
        return self.X

    def curvature(self) -> Mapping[int, Array]:
        """What the links of the spanning tree have learnt of the Hessian, as `Prior.roots`."""
        return {}

    def reshape(self, change: Callable[[Callable[[int], float]], Callable[[int], float]]) -> None:
        """Take the steps `change(alpha)` from now on."""
        self.alpha = change(self.alpha)

    def expected_rounds(self, tolerance: float) -> float:
        """Roughly how many rounds this relative error takes. Collective."""
        if not self.exact or self.problem.sampled:
            return self.condition / self.setup.network.constants["gap"] / tolerance**2
        return (self.condition + 2 / self.setup.network.constants["gap"]) * -math.log(tolerance)

    @property
    def condition(self) -> float:
        """L/μ, or a guess where μ is not known. Collective."""
        return self.setup.smoothness / self.problem.mu if self.problem.mu > 0 else 1e4

    def constant(self, name: str, derive: Callable[[], Any]) -> Any:
        """The user's value for a constant, or else the derived one."""
        given = self.setup.constants[name]
        self.resolved[name] = derive() if given is None else given
        return self.resolved[name]
