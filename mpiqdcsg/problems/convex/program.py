"""One agent's cvxpy model, compiled once, and then solved by Clarabel for many parameters:

minimise  a·cost + q·y + (w/2)‖y‖²    subject to the constraints, where y is a vector in the model
"""

import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from mpiqdcsg.errors import InputError, RunError
from mpiqdcsg.interfaces import Array

try:
    import clarabel
    import cvxpy
    from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones
    from cvxpy.utilities.canonical import Canonical
except ModuleNotFoundError as error:
    error.add_note("cvxpy models need the extra cvxpy: pip install 'mpiqdcsg[cvxpy]'")
    raise

ACCURACY, MOST_ITERATIONS = 1e-11, 50
SETTINGS = {
    "verbose": False,
    "max_threads": 1,
    "max_iter": MOST_ITERATIONS,
    "tol_gap_abs": ACCURACY / 1e3,
    **dict.fromkeys(["tol_gap_rel", "tol_feas"], ACCURACY),
    # Either would forbid an update of the linear term.
    **dict.fromkeys(["presolve_enable", "chordal_decomposition_enable"], False),
}
USUAL = 100.0
"""The size to which very small or large constants are brought."""
INFINITE = 1e20
"""Solvers take a bound of this size for none."""
RETRIES = [
    {"max_step_fraction": 0.8, "max_iter": 200},
    {"max_step_fraction": 0.6, "max_iter": 400, "equilibrate_enable": False},
    *({"max_iter": 200, "tol_gap_rel": gap, "tol_feas": 10 * gap} for gap in (1e-10, 1e-9, 1e-8)),
]
"""Now and then the solver's long steps stall, or go round in a cycle. In a cone, its last steps
may spoil an answer that was nearly good enough."""
Status = clarabel.SolverStatus


def entries(given: Any) -> int:
    return 0 if (vector := _vector(given)) is None else int(vector.size)


class Program:
    """y is `above` or more in its first entries, and equals `equal` in the rest."""

    def __init__(self, cost: Any, constraints: Any, above: Any = None, equal: Any = None) -> None:
        if isinstance(cost, cvxpy.Minimize | cvxpy.Maximize):
            cost = cost.args[0] if isinstance(cost, cvxpy.Minimize) else -cost.args[0]
        self.cost, self.above, self.equal = _vector(cost), _vector(above), _vector(equal)
        own = _flat(constraints)
        _check(self.cost, own, self.above, self.equal)
        self.inequalities = self.above.size if self.above is not None else 0
        self.dim = self.inequalities + (self.equal.size if self.equal is not None else 0)
        y, q = cvxpy.Variable(self.dim), cvxpy.Parameter(self.dim, value=np.arange(1, self.dim + 1))
        ties = [] if self.above is None else [self.above <= y[: self.inequalities]]
        ties += [] if self.equal is None else [self.equal == y[self.inequalities :]]
        self.problem = cvxpy.Problem(cvxpy.Minimize(cvxpy.sum(self.cost) + q @ y), own + ties)
        self.variables = [variable for variable in self.problem.variables() if variable is not y]

        # Only y's entries of the linear term follow the parameter, so that shows their columns.
        marked = self._compiled()[0]["c"].copy()
        q.value = np.zeros(self.dim)
        data, *self._inverse = self._compiled()
        self.c, (self.A, self.b) = data["c"], _finite(data)
        self.columns = np.argsort(marked - self.c)[-self.dim :]
        self._ties = self.A[:, self.columns]
        """One entry in each column, in the row that ties that entry of y to the model."""
        if self._ties.nnz < self.dim:
            raise InputError("usage must be finite. Leave out a resource that has no limit")
        self.P = sparse.triu(data.get("P", sparse.csc_array((len(self.c),) * 2)), format="csc")
        self._cones = dims_to_solver_cones(data["dims"])
        self.solution: Any = None
        self._solver: Any = None
        self._weights: tuple[float, ...] = ()
        """a, w and the factor on the whole objective, for which the solver was made."""
        self._asked, self.units = b"", np.ones(self.dim)

    @property
    def cost_size(self) -> float:
        """The cost's largest coefficient."""
        return float(max(np.abs(self.c).max(), np.abs(self.P.data).max(initial=0)))

    @property
    def length(self) -> float:
        """The least distance that the model's constants mark out."""
        steepest = np.abs(self.P.data).max(initial=0) or np.inf
        sizes = np.abs(np.concatenate([self.b, self.c / steepest]))
        return float(sizes[sizes > 0].min()) if sizes.any() else 1.0

    def coefficient_sizes(self) -> Array:
        """For each entry of y, the largest coefficient in the expression that it is tied to."""
        others = abs(self.A[:, np.setdiff1d(np.arange(len(self.c)), self.columns)])
        if not others.shape[1]:
            return np.zeros(self.dim)
        return others.max(axis=1).toarray().ravel()[self._ties.indices]

    def count_in(self, units: Array) -> None:
        """Let y count in these units from now on."""
        rows, columns = np.ones(self.A.shape[0]), np.ones(self.A.shape[1])
        rows[self._ties.indices], columns[self.columns] = 1 / units, units
        self.A = sparse.csc_array(self.A * rows[:, None] * columns)
        self.b, self.units = self.b * rows, units

    def minimiser(self, q: Array, w: float, centre: Array | None = None) -> Array:
        """y, where w is positive and a is 1. `solution` then holds all the variables.

        Given a `centre`, y is taken from there, so that a large one costs the solver no digits.
        """
        centre = np.zeros(self.dim) if centre is None else centre
        if (asked := np.concatenate([q, centre, [w]]).tobytes()) != self._asked:
            self.solution, self._asked = self._solve(1.0, q, w, centre), asked
        found = self.solution.found
        if found.status in (Status.PrimalInfeasible, Status.AlmostPrimalInfeasible):
            raise RunError("its own constraints cannot all hold, so the problem is infeasible")
        if found.status in (Status.DualInfeasible, Status.AlmostDualInfeasible):
            raise RunError("its cost has no lower bound on its own constraints")
        if not _is_solved(found):
            raise RunError(
                f"Clarabel could not solve its model ({found.status}). Give the variables and "
                "the constraints units in which their numbers are nearer to 1"
            )
        return centre + self.solution.x[self.columns]

    def doubt(self) -> Array:
        """How far the last minimiser is from what the solver finds by another path."""
        other = self._new_solver(self.solution.data, RETRIES[0]).solve()
        return np.abs(self.solution.length * np.array(other.x) - self.solution.x)[self.columns]

    def minimum(self, a: float, q: Array) -> float:
        """Of a·cost + q·y. It is −∞ where that is unbounded, or the solver cannot tell."""
        found = self._solve(a, q, 0.0, np.zeros(self.dim))
        if not _is_solved(found.found):
            return -np.inf
        cost, y = self.values(found)
        # What the solver left of its own duality gap comes off, so that this is a lower bound.
        gap = abs(found.obj_val - found.obj_val_dual) * found.length**2 / found.unit
        return a * cost + float((q * y).sum()) - gap

    def values(self, solution: Any = None) -> tuple[float, Array]:
        """The cost, and the expressions that y is tied to."""
        self.problem.unpack_results(solution or self.solution, *self._inverse)
        parts = [np.ravel(part.value) for part in (self.above, self.equal) if part is not None]
        return float(np.sum(self.cost.value)), np.concatenate(parts) / self.units

    def named_values(self) -> dict[str, Array]:
        """At `solution`. cvxpy numbers unnamed variables across a process, and this from 0."""
        self.values()
        names = [variable.name() for variable in self.variables]
        unnamed = [name for name in names if re.fullmatch(r"var\d+", name)]
        names = [f"var{unnamed.index(name)}" if name in unnamed else name for name in names]
        names = [
            f"{n}-{names[:i].count(n)}" if names.count(n) > 1 else n for i, n in enumerate(names)
        ]
        return {n: np.array(v.value) for n, v in zip(names, self.variables, strict=True)}

    def _compiled(self) -> Any:
        with warnings.catch_warnings(action="ignore"):  # of how fast cvxpy compiles it
            return self.problem.get_problem_data(cvxpy.CLARABEL, solver_opts={})

    def _solve(self, a: float, q: Array, w: float, centre: Array) -> _Solution:
        """A function of its arguments alone, so that a resumed run gives the same bits."""
        unit = 1 / (max(a * self.cost_size, w) or np.abs(q).max() or 1.0)
        c, b = unit * a * self.c, self.b.copy()
        if (a, w, unit) != self._weights:
            self._solver = self._new_solver((unit * a, unit * w, c, b), {})
            self._weights = a, w, unit
        c[self.columns] = unit * q
        b[self._ties.indices] -= self._ties.data * centre
        # The solver's tolerances are partly absolute, so the variables get a unit of length.
        largest = float(max(np.abs(c).max(), np.abs(b).max())) or 1.0
        if largest > USUAL**2:
            bend = unit * max(a * np.abs(self.P.data).max(initial=0), w)
            gain, length = 1 / (max(bend, np.abs(c).max() / largest) or 1.0), largest / USUAL
            data = gain * unit * a, gain * unit * w, gain * c / length, b / length
            found = self._tried(self._new_solver(data, {}), data, gain * unit, length)
            # A far smaller answer has no digits left: that was only a loose bound.
            if _is_solved(found.found) and np.abs(found.x).max() >= largest / 100:
                return found

        def solved_in(length: float) -> _Solution:
            data = unit * a, unit * w, c / length, b / length
            self._solver.update(q=data[2], b=data[3])
            return self._tried(self._solver, data, unit, length)

        found = solved_in(largest / USUAL if largest < 0.1 else 1.0)
        size = max(np.abs(c).max(), np.abs(found.x).max(), 1e-9 * largest)
        if _is_solved(found.found) and size < found.length / 2:  # within a loose bound
            finer = solved_in(size / USUAL)
            return finer if _is_solved(finer.found) else found
        return found

    def _tried(self, solver: Any, data: tuple[Any, ...], unit: float, length: float) -> _Solution:
        found = solver.solve()
        for changes in RETRIES:
            if found.iterations != MOST_ITERATIONS and _is_solved(found):
                break
            found = self._new_solver(data, changes).solve()
        return _Solution(found, data, unit, length)

    def _new_solver(self, data: tuple[Any, ...], changes: Mapping[str, Any]) -> Any:
        (a, w, c, b), settings = data, clarabel.DefaultSettings()
        for name, value in {**SETTINGS, **changes}.items():
            setattr(settings, name, value)
        P = sparse.csc_array((np.full(self.dim, w), (self.columns, self.columns)), self.P.shape)
        P = sparse.csc_array(P + a * self.P)
        return clarabel.DefaultSolver(P, c, self.A, b, self._cones, settings)


class _Solution:
    """Clarabel's, with what it was given. cvxpy is told that it is solved, since the solver's own
    verdict is by our very tight tolerances."""

    status = Status.Solved

    def __init__(self, found: Any, data: tuple[Any, ...], unit: float, length: float) -> None:
        self.found, self.data, self.unit, self.length = found, data, unit, length
        self.x = length * np.array(found.x)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.found, name)


def _is_solved(found: Any) -> bool:
    gap = abs(found.obj_val - found.obj_val_dual) / max(1.0, abs(found.obj_val))
    nearly = found.status == Status.AlmostSolved or (gap <= 1e-4 and found.r_dual <= 1e-4)
    return found.status == Status.Solved or (nearly and found.r_prim <= 1e-7)


def _finite(data: Mapping[str, Any]) -> tuple[Any, Array]:
    """A and b, where each inequality with an infinite bound has become 0 ≤ a positive number."""
    b, first = data["b"], data["dims"].zero
    void = (b >= INFINITE) & np.isin(np.arange(len(b)) - first, np.arange(data["dims"].nonneg))
    if not np.isfinite(b[~void]).all():
        raise InputError("it holds a NaN, or an infinity that is no loose bound")
    A = sparse.csc_array(sparse.csc_array(data["A"]) * ~void[:, None])
    A.eliminate_zeros()
    return A, np.where(void, np.abs(b[~void]).max(initial=0) or 1.0, b)


def fixed(given: Any) -> Any:
    """With the present values in place of its parameters, which the next agent may set anew."""
    if isinstance(given, cvxpy.Parameter):
        if given.value is None:
            raise InputError(f"the parameter {given.name()} has no value")
        return cvxpy.Constant(given.value.copy() if hasattr(given.value, "copy") else given.value)
    if _is_list(given):
        return [*map(fixed, given)]
    if isinstance(given, Canonical) and given.parameters() and given.args:
        return given.copy(fixed(given.args))
    return given


def _is_list(given: Any) -> bool:
    objects = isinstance(given, np.ndarray) and given.dtype == object and given.ndim > 0
    return objects or isinstance(given, list | tuple | Iterator)


def _flat(given: Any) -> list[Any]:
    if _is_list(given):
        return [part for item in given for part in _flat(item)]
    return [] if given is None else [given]


def _vector(given: Any) -> Any:
    """An expression, a number or lists of either, as one vector in row-major order."""
    for part in (parts := _flat(given)):
        if isinstance(part, cvxpy.Constraint):
            raise InputError(f"{part} is a constraint, where an expression is needed")
    vectors = [cvxpy.vec(cvxpy.Constant(0.0) + part, order="C") for part in parts]
    return cvxpy.hstack(vectors) if vectors else None


def _check(cost: Any, constraints: list[Any], above: Any, equal: Any) -> None:
    if entries(cost) != 1:
        raise InputError(f"the cost has {entries(cost)} entries, and must be one number")
    for number, constraint in enumerate(constraints):
        if not isinstance(constraint, cvxpy.Constraint):
            raise InputError(f"constraint {number} is {constraint!r}, and no cvxpy constraint")
        if not constraint.is_dcp():
            raise InputError(f"constraint {number} is not convex by cvxpy's rules: {constraint}")
    shapes = {
        "the cost must be convex": cost.is_convex(),
        "what is shared must be real": all(v is None or v.is_real() for v in (above, equal)),
        "usage must be convex": above is None or above.is_convex(),
        "balance, or the shared variable, must be affine": equal is None or equal.is_affine(),
    }
    for rule, holds in shapes.items():
        if not holds:
            raise InputError(f"{rule} by cvxpy's rules")
    for part in (cost, *constraints, above, equal):
        for variable in part.variables() if part is not None else ():
            if variable.attributes["boolean"] or variable.attributes["integer"]:
                raise InputError(
                    f"the variable {variable.name()} takes whole numbers, so the problem is not "
                    "convex. Let it range over an interval"
                )
