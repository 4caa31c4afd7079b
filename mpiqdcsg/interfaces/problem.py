"""The local objectives fᵢ of the agents that one rank holds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, cast

from mpiqdcsg.interfaces.arrays import Array, in_chunks
from mpiqdcsg.interfaces.comm import Partition
from mpiqdcsg.interfaces.penalty import Penalty
from mpiqdcsg.interfaces.terms import Terms


@dataclass(frozen=True)
class Columns:
    """O(d) statistics of a linear model's features, as the objective sees them.

    x is `outputs` runs of numbers, each one weight a feature and then an intercept.
    """

    means: Array
    variances: Array
    outputs: int
    curvature: float
    """A bound on the loss's second derivative: 1 for squared loss, ¼ for logistic."""
    l2: float
    intercept_l2: float
    quadratic: bool
    """Whether the Hessian is constant."""


@dataclass(frozen=True)
class Point:
    """The agents' answers, and what the monitor has found at their mean."""

    X: Array
    mean: Array
    gradient: Array
    """∇f, or the least subgradient."""
    slack: Array
    """Where the penalty holds a coordinate on a kink, how far its gradient is from freeing it."""
    objective: float
    agreed: bool
    """Whether all agents know that they hold the same answer."""


@dataclass(frozen=True)
class Accuracy:
    residual: float
    """A cheap relative measure that falls as the run converges."""
    error: float
    """The relative distance from the farthest agent to the optimum, which a tolerance must meet."""
    certified: bool = False
    """Whether `error` is a proven bound."""
    cause: str | None = None
    """What keeps the error up, and what the user can do."""
    hopeless: bool = False
    """Whether no more rounds would help."""
    notes: Sequence[str] = ()
    infeasible: bool = False


class Certifier(Protocol):
    """A problem's own measure of the error. `accuracy` and `bound` are collective."""

    def accuracy(self, point: Point, tolerance: float, in_full: bool) -> Accuracy:
        """Unless it is wanted `in_full`, a residual above the tolerance may stand for the error."""

    def bound(self, x: Array, slope: float, tolerance: float) -> Accuracy:
        """From μ alone, where ‖∇f(x)‖ ≤ `slope`."""

    def distances(self, x: Array, X: Array) -> Array:
        """What each row of X adds to the error at x."""


class Problem(ABC):
    """f = (1/N) Σ fᵢ + h. Each X is float64, C-ordered, with a row for each agent here.

    A returned gradient may be a buffer that the next call of either gradient overwrites.
    """

    dim: int
    mu: float = 0.0
    """f's strong convexity, or 0. A proven lower bound, unless it has a `certifier`."""
    sampled: bool = False
    """Whether `gradient` is random."""
    shared_minimiser: bool = False
    """The paper's Assumption 4: x* minimises every fᵢ."""
    penalty: Penalty | None = None
    """h, which all agents know. Gradients and values leave it out."""
    terms: Terms | None = None
    """In place of h, each agent's own rᵢ: f = (1/N) Σ (fᵢ + rᵢ)."""
    columns: Columns | None = None

    @abstractmethod
    def exact_gradient(self, X: Array) -> Array:
        """∇fᵢ at each row of X."""

    def gradient(self, X: Array, k: int) -> Array:
        """What the agents see in step k: ∇fᵢ, or an unbiased sample keyed by seed, agent and k."""
        return self.exact_gradient(X)

    def prox(self, X: Array, steps: Array) -> Array:
        """Each row's prox of h or rᵢ, with its own step. A step of 0 is an agent that sits out."""
        if self.terms:
            return self.terms.prox(X, steps)
        return self.penalty.prox(X, steps[:, None]) if self.penalty else X

    def degenerate(self, partition: Partition) -> bool:
        """Collective. Whether f may well be exactly flat along some direction."""
        return False

    def hessians(self, X: Array) -> Array | None:
        """∇²fᵢ at each row of X, where that is cheaper or truer than differences of gradients."""
        return None

    def trial_gradient(self, X: Array, k: int) -> Array:
        """∇fᵢ at points that may be out of its range, so that an overflow is no fault."""
        return self.exact_gradient(X)

    def gradient_chunks(self, X: Array, k: int, width: int) -> Iterable[Array]:
        """`gradient`, `width` coordinates at a time. The caller may overwrite those of X as soon as
        it has their gradient, so only a separable problem can work a chunk at a time."""
        return in_chunks(self.gradient(X, k), width)

    def value(self, X: Array) -> Array | None:
        """fᵢ at each row of X, if known."""
        return None

    def constant_value(self, partition: Partition) -> float | None:
        """Collective. The objective of a constant prediction, which any useful fit must beat."""
        return None

    def certifier(self, partition: Partition) -> Certifier | None:
        """In place of the error from `mu`. It takes its sums from this partition."""
        return None

    def heldout_loss(self, X: Array) -> Array | None:
        """Each agent's mean loss on its own held-out rows, if any are; NaN where it has none."""
        return None

    @abstractmethod
    def smoothness(self, x: Array) -> Array:
        """For each agent, its gradient's Lipschitz constant Lᵢ: a bound, or an estimate near x."""

    def optimum(self) -> Array | None:
        """x*, where it is known or cheap: perhaps on rank 0 alone. It is only for the observer."""
        return None

    def to_user(self, X: Array) -> Array:
        """Rows of X in the data's own units."""
        return X

    def from_user(self, X: Array) -> Array:
        """The inverse of `to_user`."""
        return X

    def fingerprints(self) -> list[str]:
        """A hash of each agent's data here, by which a resumed run notices a change."""
        return []

    def names(self) -> Any:
        """What the coordinates stand for, as a JSON value. A resumed run must find the same."""
        return None

    def describe(self) -> dict[str, Any]:
        """Facts for the summary (JSON values, the same on all ranks): resolved settings under
        their own names, and `notes`, a list of sentences to show to the user."""
        return {}

    def infer(self, sums: Partition, X: Array, roots: Callable[[], Mapping[int, Array]]) -> None:
        """Collective, at answers that have met the tolerance: the last sums that are in frames.

        `roots` is the algorithm's `curvature`.
        """
        return

    def conclude(self, partition: Partition, X: Array, mean: Array, folder: Path) -> dict[str, Any]:
        """Collective, after a good run: score the answer, and let rank 0 write files in `folder`.

        X holds the agents' answers and `mean` their mean. Returns facts for the summary,
        which only rank 0 needs to have.
        """
        return {}


class WrappedProblem:
    """A problem with another `gradient`. What a subclass does not define is the inner one's."""

    def __init__(self, inner: Problem, gradient: Callable[[Array, int], Array]) -> None:
        self.inner, self.gradient, self.dim = inner, gradient, inner.dim

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def gradient_chunks(self, X: Array, k: int, width: int) -> Iterable[Array]:
        return Problem.gradient_chunks(cast(Problem, self), X, k, width)
