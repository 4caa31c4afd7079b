"""The user's own function, one agent at a time, with everything that it returns checked."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from mpiqdcsg import rng
from mpiqdcsg.curvature import largest_curvatures
from mpiqdcsg.errors import Error, InputError, RunError, blame
from mpiqdcsg.interfaces import Array, Network, Partition, Penalty, Problem, as_points
from mpiqdcsg.interfaces.arrays import MOST_DIMENSIONS
from mpiqdcsg.jit import kernel
from mpiqdcsg.problems.convex.shared import ModelProx
from mpiqdcsg.problems.private import PrivateTerms

PRIVATE, SOLVED = "private", "solved"

type SampleGradient = Callable[[Array, np.random.Generator], ArrayLike]


@dataclass(frozen=True)
class Objective:
    """One agent's fᵢ. Only `dim`, and `gradient` or `prox`, are needed."""

    dim: int
    gradient: Callable[[Array], ArrayLike] | None = None
    sample_gradient: SampleGradient | None = None
    """An unbiased sample of the gradient. Its generator is keyed by seed, agent and round."""
    value: Callable[[Array], float] | None = None
    smoothness: float | None = None
    """A Lipschitz constant of the gradient."""
    optimum: ArrayLike | None = None
    """The minimiser of the mean of all agents' objectives. It fills the error columns."""
    mu: float | None = None
    """Strong convexity. The mean over agents must be a lower bound for the whole objective's."""
    prox: Callable[[Array, float], ArrayLike] | None = None
    """prox(x, step) of a convex term rᵢ that is added to fᵢ, such as a projection onto a set."""

    @classmethod
    def from_cvxpy(cls, x: Any, cost: Any, constraints: Any = ()) -> Objective:
        """A cvxpy model in the variable `x`, or a list of them, that all agents share."""
        prox = ModelProx(x, cost, constraints)
        return cls(prox.program.dim, prox=prox)


@dataclass(frozen=True, eq=False)
class Coupled:
    """One agent's cvxpy model in its own variables. The agents minimise the sum of their costs,
    subject to Σ usage ≤ 0 and Σ balance = 0."""

    cost: Any
    constraints: Any = ()
    usage: Any = None
    balance: Any = None

    def __post_init__(self) -> None:
        from mpiqdcsg.problems.convex.program import fixed

        vars(self).update({name: fixed(part) for name, part in vars(self).items()})


def from_objectives(
    partition: Partition, network: Network, source: Any, batch: int | None, seed: int
) -> Problem:
    """Collective. `source` is the user's function of the agent, or what it returns."""
    numbers = {name: number for number, name in enumerate(network.everyone)}
    names = [network.names[agent] for agent in partition.agents]

    def made() -> list[Any]:
        local.extend(_made(source, numbers[name], name, len(numbers)) for name in names)
        return [_outline(f) for f in local]

    local: list[Any] = []
    outlines = partition.comm.run_and_combine(made, partition.in_agent_order)
    if all(outlines):
        return Objectives(partition, network.names, local, outlines, batch, seed)
    if any(outlines) or batch:
        fault = "--batch does not apply" if batch else "all agents must have one"
        partition.comm.raise_on_all(InputError(f"where an agent has a Coupled model, {fault}"))
    from mpiqdcsg.problems.convex.coupled import CoupledProblem

    return CoupledProblem(partition, network.names, local)


class Objectives(Problem):
    """`batch` is how many samples to average; 0 for the exact gradient; None for 1 if possible."""

    def __init__(
        self,
        partition: Partition,
        names: Sequence[str],
        local: list[Objective],
        outlines: Sequence[tuple[Any, ...]],
        batch: int | None,
        seed: int,
    ) -> None:
        self.agents, self.agent_names, self.local = partition.agents.tolist(), names, local
        self.k = 0
        self.key = rng.key(seed, "samples")
        dims, mus, samplers, values, terms = zip(*outlines, strict=True)
        self.dim, self.has_value = int(dims[0]), all(values)
        self.mu = max(0.0, math.fsum(mu or 0.0 for mu in mus) / partition.total)
        self.batch = int(all(samplers)) if batch is None else batch
        self.sampled = self.batch > 0
        self.G = np.empty((len(self.agents), self.dim))
        partition.comm.run_or_raise_all(lambda: self._check_agreement(dims, samplers))
        first = self.local[0].optimum if self.agents[0] == 0 else None
        known = next((told for told in partition.comm.allgather(first) if told is not None), None)
        self.known = None if known is None else np.full(self.dim, np.ravel(known), np.float64)
        if len(set(terms)) > 1 or terms[0] in (PRIVATE, SOLVED):
            doubt = self._doubt if SOLVED in terms else None
            self.terms = PrivateTerms(self, len(local), self._prox, doubt)
            self.terms.curvatures[:] = [getattr(f.prox, "curvature", 0.0) for f in local]
            self.terms.lengths[:] = [getattr(f.prox, "length", 0.0) for f in local]
        elif terms[0]:  # it is no secret, and the methods that use that can prove their answers
            self.penalty = _spread(local[0])

    def exact_gradient(self, X: Array) -> Array:
        return self._fill(X, self._gradient)

    def gradient(self, X: Array, k: int) -> Array:
        self.k = k
        return self._fill(X, self._sample) if self.sampled else self.exact_gradient(X)

    def trial_gradient(self, X: Array, k: int) -> Array:
        self.k = k
        return self._fill(X, self._where_defined, finite=False)

    def value(self, X: Array) -> Array | None:
        if not self.has_value:
            return None
        values, copies = np.empty(len(X)), X.copy()
        for i, f in enumerate(self.local):
            try:
                values[i] = np.asarray(f.value(copies[i])).item() if f.value else 0.0
                if self.terms and isinstance(f.prox, Penalty):
                    values[i] += f.prox.value(X[i])
                elif self.terms and isinstance(f.prox, ModelProx):
                    values[i] += f.prox.cost(self.terms.V[i], self.terms.steps[i])
            except Exception as cause:
                raise blame(f"the value of {self._who(i)}", cause) from cause
        return values

    def smoothness(self, x: Array) -> Array:
        """Where it is not given: twice the largest curvature at x."""
        given = np.array(
            [f.smoothness or getattr(f.prox, "curvature", math.nan) for f in self.local]
        )
        if not np.isnan(given).any():
            return given
        X = np.broadcast_to(x, self.G.shape)
        V = np.array([rng.generator(self.key, i).normal(size=self.dim) for i in self.agents])
        return np.where(np.isnan(given), largest_curvatures(self.exact_gradient, X, V), given)

    def optimum(self) -> Array | None:
        return self.known

    def describe(self) -> dict[str, Any]:
        return {"batch": self.batch or "full"}

    def _gradient(self, i: int, x: Array) -> ArrayLike:
        return gradient(x) if (gradient := self.local[i].gradient) else np.zeros(self.dim)

    def _prox(self, i: int, v: Array, step: float) -> Array:
        if not (prox := self.local[i].prox) or not np.abs(v).max() < 1e150:  # the monitor says
            return v
        try:
            x = np.asarray(prox(v, step), float)
        except Error as error:
            raise type(error)(f"{self._who(i)}: {error}.") from None
        except Exception as cause:
            raise blame(f"the prox of {self._who(i)}", cause) from cause
        if x.shape != v.shape and not x.size == v.size == 1:
            raise InputError(f"the prox of {self._who(i)} has shape {x.shape}, not {v.shape}")
        if not np.isfinite(x).all():
            raise RunError(f"the prox of {self._who(i)} holds a NaN or an infinity")
        return x.reshape(v.shape)

    def _doubt(self, i: int, v: Array, step: float) -> float:
        return prox.doubt(v, step) if isinstance(prox := self.local[i].prox, ModelProx) else 0.0

    def _check_agreement(self, dims: Sequence[int], samplers: Sequence[bool]) -> None:
        for name, dim, sampler in zip(self.agent_names, dims, samplers, strict=True):
            if dim != self.dim:
                raise InputError(
                    f"agent {name} has dim {dim}, but {self.agent_names[0]} has {self.dim}"
                )
            if self.sampled and not sampler:
                raise InputError(f"--batch needs a sample_gradient, and agent {name} has none")

    def _where_defined(self, i: int, x: Array) -> ArrayLike:
        try:
            return self._gradient(i, x)
        except ValueError, ArithmeticError:  # as math.log and math.exp raise
            return np.full(self.dim, np.nan)

    def _sample(self, i: int, x: Array) -> ArrayLike:
        generator = rng.generator(self.key, self.agents[i], self.k)
        draw: Any = self.local[i].sample_gradient
        if self.batch == 1:
            return draw(x, generator)
        return sum(np.asarray(draw(x.copy(), generator)) for _ in range(self.batch)) / self.batch

    def _fill(
        self, X: Array, gradient: Callable[[int, Array], ArrayLike], finite: bool = True
    ) -> Array:
        G, X = self.G, as_points(X, self.G.shape)
        G[...] = X  # the user's function gets a copy, which it is free to change
        for i, x in enumerate(G):
            try:
                g = np.asarray(gradient(i, x))
            except Exception as cause:
                raise blame(f"the gradient of {self._who(i)}", cause) from cause
            if g.dtype.kind not in "fiu" or (g.shape != x.shape and not g.size == x.size == 1):
                raise InputError(
                    f"the gradient of {self._who(i)} has shape {g.shape} and type {g.dtype}; "
                    f"it must be {self.dim} real numbers, of shape {x.shape}"
                )
            G[i] = g
        # Where X itself has blown up, the fault is the step's, and the monitor reports it.
        if finite and (i := _first_not_finite(G)) >= 0 and np.abs(X[i]).max() < 1e30:
            raise RunError(f"the gradient of {self._who(i)} holds a NaN or an infinity")
        return G

    def _who(self, i: int) -> str:
        return f"agent {self.agent_names[self.agents[i]]} in round {self.k}"


def _made(source: Any, agent: int, name: str, agents: int) -> Objective | Coupled:
    who = f"the objective of agent {name}"
    try:
        f = source if isinstance(source, Objective | Coupled) else source(agent, agents)
    except InputError as error:
        raise InputError(f"{who}: {error}") from None
    except Exception as cause:
        raise blame(who, cause) from cause
    if isinstance(f, Coupled):
        return f
    if not isinstance(f, Objective):
        raise InputError(f"{who} must be an mpiqdcsg.Objective or Coupled, not {type(f).__name__}")
    if not isinstance(f.dim, int | np.integer) or not 1 <= f.dim <= MOST_DIMENSIONS:
        raise InputError(f"{who}: dim must be from 1 to {MOST_DIMENSIONS:,}, not {f.dim!r}")
    if not math.isfinite(f.mu or 0) or not 0 <= (f.smoothness or 0) < math.inf:
        raise InputError(f"{who}: mu must be finite, and smoothness finite and positive")
    if f.smoothness and (f.mu or 0) > f.smoothness:
        raise InputError(f"{who}: mu ({f.mu}) cannot exceed smoothness ({f.smoothness})")
    if f.optimum is not None and np.size(f.optimum) not in (1, f.dim):
        raise InputError(f"{who}: optimum has {np.size(f.optimum)} numbers, but dim is {f.dim}")
    if not (f.gradient or f.prox) or not all(map(callable, filter(None, [f.gradient, f.prox]))):
        raise InputError(f"{who} needs a function as its gradient, its prox or both")
    if isinstance(f.prox, Penalty) and {np.shape(v) for v in astuple(f.prox)} - {(), (f.dim,)}:
        raise InputError(f"{who}: its prox must have one number, or {f.dim}, for each bound")
    return f


def _outline(f: Objective | Coupled) -> tuple[Any, ...]:
    """What the other agents are told. A hash shows whether they all have the same simple term."""
    if isinstance(f, Coupled):
        return ()
    term = SOLVED if isinstance(f.prox, ModelProx) else PRIVATE if f.prox else ""
    if isinstance(f.prox, Penalty) and f.gradient:
        term = hashlib.sha256(np.array(astuple(_spread(f))).data).hexdigest()[:16]
    valued = bool(f.value) or (not f.gradient and term == SOLVED)
    return f.dim, f.mu, bool(f.sample_gradient), valued, term


def _spread(f: Objective) -> Penalty:
    return Penalty(*(np.full(f.dim, part) for part in astuple(cast(Penalty, f.prox))))


@kernel
def _first_not_finite(G: Array) -> int:
    for i in range(len(G)):
        finite = True
        for j in range(G.shape[1]):
            finite &= abs(G[i, j]) < math.inf
        if not finite:
            return i
    return -1
