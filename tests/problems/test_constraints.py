"""Terms and sets, shared and private, against central solves by SciPy and cvxpy."""

import json
from pathlib import Path

import numpy as np
import plain
import pytest
from launching import python
from scipy.optimize import lsq_linear, nnls
from sklearn.datasets import load_diabetes

import mpiqdcsg
from mpiqdcsg import Algorithm, InputError, Objective, RunError, prox, solve

cp = pytest.importorskip("cvxpy")

TIGHT = {"solver": cp.CLARABEL, "tol_gap_abs": 1e-13, "tol_gap_rel": 1e-13, "tol_feas": 1e-13}


def distance(X, x):
    return np.linalg.norm(X - x, axis=-1).max() / np.linalg.norm(x)


def regression(agent, dim=5):
    random = np.random.default_rng(agent)
    return random.normal(size=(4, dim)), random.normal(1, 3, 4)


def with_terms(term, **fields):
    def objective(agent, agents):
        A, b = regression(agent)
        return Objective(5, lambda x: A.T @ (A @ x - b), prox=term(agent), **fields)

    return objective


def central(agents, constraints=lambda x: [], extra=lambda x: 0):
    x = cp.Variable(5)
    cost = sum(cp.sum_squares(A @ x - b) / 2 for A, b in map(regression, range(agents)))
    cp.Problem(cp.Minimize(cost + extra(x)), constraints(x)).solve(**TIGHT)
    return x.value


NORMAL = np.arange(1.0, 6)
SETS = {
    "box": (prox.box(-0.1, NORMAL / 20), lambda x: [x >= -0.1, x <= NORMAL / 20]),
    "ball": (prox.ball(0.3, 0.1), lambda x: [cp.norm(x - 0.1) <= 0.3]),
    "simplex": (prox.simplex(0.5), lambda x: [x >= 0, cp.sum(x) == 0.5]),
    "halfspace": (prox.halfspace(NORMAL, 1.7), lambda x: [NORMAL @ x <= 1.7]),
}


@pytest.mark.parametrize("name", SETS)
def test_a_ready_made_set_projects(name):
    project, constraints = SETS[name]
    for v in np.random.default_rng(0).normal(size=(4, 5)) * [[0.01], [1], [1], [30]]:
        x = cp.Variable(5)
        cp.Problem(cp.Minimize(cp.sum_squares(x - v)), constraints(x)).solve(cp.CLARABEL)
        np.testing.assert_allclose(project(v.copy(), 0.7), x.value, atol=1e-4)


@pytest.mark.parametrize("algorithm", [None, "pg-extra"])
def test_each_agent_may_have_another_kind_of_term(algorithm):
    terms = [project for project, _ in SETS.values()] + [prox.l1(0.4), None]
    result = solve(objective=with_terms(terms.__getitem__), agents=6, algorithm=algorithm)
    x = central(
        6, lambda x: [c for _, own in SETS.values() for c in own(x)], lambda x: 0.4 * cp.norm1(x)
    )
    assert result.summary["settings"]["algorithm"] == (algorithm or "admm")
    assert distance(result.solution, x) <= 1e-6 and not result.summary["certified"]


@pytest.mark.parametrize("algorithm", [None, "primal-dual", "admm", "pg-extra"])
def test_a_term_that_all_share_is_certified(algorithm):
    objective = with_terms(lambda agent: prox.l1(0.5, low=-0.05), mu=0.5)
    result = solve(objective=objective, agents=6, algorithm=algorithm)
    x = central(6, lambda x: [x >= -0.05], lambda x: 3 * cp.norm1(x))
    assert result.summary["settings"]["algorithm"] == (algorithm or "quasi-newton")
    assert distance(result.solution, x) <= 1e-6 and result.summary["certified"]


@pytest.mark.parametrize("seed", range(12))
def test_private_boxes_at_any_scale_need_no_tuning(seed):
    random = np.random.default_rng(seed)
    agents, dim = random.integers(1, 12), random.integers(2, 9)
    steep, long = 10.0 ** random.uniform(-6, 6, 2)
    A = steep * random.normal(size=(agents, 10, dim)) * 10 ** random.uniform(-1, 0, dim)
    b = steep * long * random.normal(size=(agents, 10))
    low, high = long * random.uniform([[[-2]], [[0.1]]], [[[0.05]], [[2]]], (2, agents, dim))

    def objective(i, agents):
        project = lambda x, step: x.clip(low[i], high[i])  # noqa: E731
        return Objective(dim, lambda x: A[i].T @ (A[i] @ x - b[i]), prox=project)

    result = solve(objective=objective, agents=agents, graph=["random", "ring"][seed % 2])
    bounds = low.max(0) / long, high.min(0) / long
    x = lsq_linear(A.reshape(-1, dim) / steep, b.ravel() / steep / long, bounds, "bvls", 1e-15).x
    assert distance(result.solution, long * x) <= 1e-6
    assert ((low <= result.solution) & (result.solution <= high)).all()


def test_a_gradient_is_never_asked_for_far_outside_its_set():
    def objective(agent, agents):
        return Objective(2, lambda x: np.log(x) + agent, prox=prox.box(0.1 + agent / 10, [9, 0.45]))

    assert distance(solve(objective=objective, agents=3).solution, np.exp([-1, -1])) <= 1e-6


def test_the_optimum_may_be_the_origin():
    def objective(agent, agents):
        return Objective(3, lambda x: x + 1 + agent, prox=prox.box(0, 1 + agent))

    assert np.abs(solve(objective=objective, agents=4, start=1).solution).max() <= 1e-6


@pytest.mark.parametrize(
    "objective",
    [
        lambda i, n: Objective(2, lambda x: x - (i - 1), prox=prox.ball(9 + i)),
        lambda i, n: Objective(2, lambda x: (1 + i) * x, prox=prox.ball(9 + i)),
        lambda i, n: Objective.from_cvxpy(x := cp.Variable(2), cp.sum_squares(x + 1), [x >= 0]),
    ],
)
def test_the_origin_is_found_inside_the_sets_and_by_a_solver(objective):
    assert np.abs(solve(objective=objective, agents=3, start=1).solution).max() <= 1e-6


@pytest.mark.parametrize(
    "objective",
    [
        lambda i, n: Objective(2, lambda x: np.full(2, -1e-10), prox=prox.box(1, 2 + i)),
        lambda i, n: Objective(2, prox=lambda x, t: (x + 1e-10 * t * (1 + i)) / (1 + 1e-10 * t)),
    ],
)
def test_a_small_objective_is_not_taken_for_a_minimum(objective):
    assert distance(solve(objective=objective, agents=3, start=1).solution, [2, 2]) <= 1e-6


@pytest.mark.parametrize("spread", [0, 1])
def test_a_nearly_flat_coordinate_is_not_taken_for_solved(spread):
    def objective(i, agents):
        return Objective(2, lambda x: [1, 1e-10] * (x - i), prox=prox.box(-1, 9 + spread * i))

    with pytest.raises(RunError, match="misses the tolerance"):
        solve(objective=objective, agents=3, drop=0.1, iterations=500, tolerance=1e-6)


def test_a_sum_of_norms_is_solved():
    def parts(agent, x):
        random = np.random.default_rng([3, agent])
        return cp.norm(random.normal(size=(4, 3)) @ x - random.normal(size=4)), [x >= -0.5]

    x = cp.Variable(3)
    result = solve(
        objective=lambda i, n: Objective.from_cvxpy(x, *parts(i, x)), agents=4, tolerance=2e-4
    )
    cp.Problem(cp.Minimize(sum(parts(i, x)[0] for i in range(4))), [x >= -0.5]).solve(cp.CLARABEL)
    assert distance(result.solution, x.value) <= 2e-4


def test_a_far_start_does_not_make_the_answer_look_like_the_origin():
    def objective(agent, agents):
        at = np.random.default_rng(agent).normal(size=3)
        return Objective(3, prox=lambda x, t: x - (x - at).clip(-t, t))

    median = np.median([np.random.default_rng(agent).normal(size=3) for agent in range(5)], axis=0)
    assert distance(solve(objective=objective, agents=5, start=1e9).solution, median) <= 1e-6


def test_a_problem_with_no_lower_bound_ends():
    with pytest.raises(RunError, match=r"diverged.*bounded below"):
        solve(objective=lambda i, n: Objective(2, np.ones_like, prox=prox.box(high=i)), agents=3)


def test_sampled_gradients_settle_under_private_sets():
    def objective(agent, agents):
        def sample(x, random):
            return x - [agent / 4, 3] + random.normal(size=2)

        return Objective(2, lambda x: x - [agent / 4, 3], sample, mu=1, prox=prox.box(0, 1 + agent))

    assert (
        distance(solve(objective=objective, agents=3, iterations=3000).solution, [0.25, 1]) < 0.03
    )


def test_a_personal_answer_stays_in_its_own_set():
    def objective(agent, agents):
        return Objective(1, lambda x: x - 9, smoothness=1, prox=prox.box(0, 1 + agent))

    folder = solve(objective=objective, agents=3, personalise=2).folder
    np.testing.assert_allclose(np.load(folder / "personal.npy").ravel(), [1, 2, 3])


@pytest.mark.parametrize(("size", "limit"), [(1e-6, 1), (1e6, np.inf), (1, 1e9), (1, np.inf)])
def test_a_cvxpy_model_may_have_any_size_and_loose_bounds(size, limit):
    def objective(agent, agents):
        x = cp.Variable(2)
        cost = cp.sum_squares(x - size * np.array([agent, -2]))
        return Objective.from_cvxpy(x, cost, [x >= 0, x <= np.array([limit, 5 * size])])

    assert distance(solve(objective=objective, agents=3).solution, [size, 0]) <= 1e-6


def test_agents_with_only_sets_find_a_common_point():
    centres = np.random.default_rng(0).normal(size=(5, 2)) + 10
    result = solve(objective=lambda i, n: Objective(2, prox=prox.ball(3, centres[i])), agents=5)
    assert np.linalg.norm(result.mean - centres, axis=1).max() <= 3 + 1e-4


@pytest.mark.parametrize("gap", [1.0, 1e-3])
def test_sets_that_do_not_meet_are_infeasible(gap):
    boxes = [prox.box(1 + gap, 3), prox.box(0, 1), None, None]
    with pytest.raises(RunError, match="infeasible: the agents' sets") as failure:
        solve(objective=with_terms(boxes.__getitem__), agents=4)
    summary = failure.value.result.summary
    assert summary["stop_reason"] == "infeasible" and summary["iterations"] < 3000


def model(agent, agents):
    x, slack, (A, b) = cp.Variable(5), cp.Variable(4), regression(agent)
    constraints = [slack == A @ x - b, x[agent % 5] >= 0.1 * agent, cp.norm(x) <= 2]
    return Objective.from_cvxpy(x, cp.sum_squares(slack) / 2, constraints)


def test_a_cvxpy_model_with_private_variables_is_compiled_once(monkeypatch):
    calls, compiled = [], cp.Problem.get_problem_data
    monkeypatch.setattr(
        cp.Problem, "get_problem_data", lambda *a, **k: calls.append(1) or compiled(*a, **k)
    )
    result = solve(objective=model, agents=4, tolerance=1e-5)
    assert len(calls) == 2 * 4  # the second only fills in the parameter
    x = central(4, lambda x: [cp.norm(x) <= 2] + [x[i] >= 0.1 * i for i in range(4)])
    costs = [((A @ x - b) ** 2).sum() / 2 for A, b in map(regression, range(4))]
    assert distance(result.solution, x) <= 1e-5
    assert result.summary["objective"] == pytest.approx(np.mean(costs), 1e-4)


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda x: (cp.sqrt(x[0]), []), InputError, "agent 0: the cost must be convex"),
        (lambda x: (x, []), InputError, "2 entries"),
        (lambda x: (0, [cp.norm(x) >= 1]), InputError, "constraint 0 is not convex"),
        (lambda x: (0, [x == cp.Variable(2, boolean=True)]), InputError, "whole numbers"),
        (lambda x: (0, [x >= 1, x <= 0]), RunError, "agent 0.*own constraints.*infeasible"),
    ],
)
def test_a_bad_model_names_its_fault(build, error, words):
    with pytest.raises(error, match=words):
        solve(objective=lambda *_: Objective.from_cvxpy(x := cp.Variable(2), *build(x)), agents=2)


@pytest.mark.parametrize(
    ("term", "error", "words"),
    [
        (lambda x, step: x[:2], InputError, "the prox of agent 0.*shape"),
        (lambda x, step: x * np.nan, RunError, "the prox of agent 0.*NaN"),
        (lambda x: x, RunError, "the prox of agent 0.*TypeError"),
        (prox.box([0, 0], 1), InputError, "one number, or 5"),
    ],
)
def test_a_bad_prox_names_its_agent(term, error, words):
    with pytest.raises(error, match=words):
        solve(objective=with_terms(lambda agent: term), agents=2)


@pytest.mark.parametrize("algorithm", ["quasi-newton", "primal-dual", "nids", "qdcsg"])
def test_a_method_that_would_ignore_the_terms_is_refused(algorithm):
    with pytest.raises(InputError, match=r"each agent's own.*Choose from: admm, pg-extra"):
        solve(objective=with_terms(lambda agent: prox.ball(1)), agents=3, algorithm=algorithm)


def test_a_changed_set_is_noticed_on_resuming():
    solve(
        objective=with_terms(lambda i: prox.ball(0.2)), agents=3, iterations=9, out="a", resume=True
    )
    with pytest.raises(InputError, match="objective has changed"):
        solve(objective=with_terms(lambda i: prox.ball(0.3)), iterations=20, out="a", resume=True)


class Projected(Algorithm):
    """Projected gradient steps on the mean of all agents' gradients, which one process can see."""

    name, exact, change = "projected", True, np.inf

    def step(self, k):
        moved = self.X - self.problem.gradient(self.X, k).mean(axis=0) / self.setup.smoothness
        self.change = np.linalg.norm(np.maximum(moved, 0) - self.X, axis=1)
        self.X[...] = np.maximum(moved, 0)


def test_a_plug_in_with_its_own_constraint_stops_on_its_own_residual():
    class WithResidual(Projected):
        def residual(self):
            return 1e3 * self.change / (np.linalg.norm(self.X, axis=1) + 1e-300)

    X, y = load_diabetes(return_X_y=True)
    fit = {"data": (X, y), "agents": 3, "l2": 0, "intercept": "none", "standardize": True}
    result = solve(**fit, algorithm=WithResidual)
    assert distance(result.solution[:, :-1], nnls(X, y)[0]) <= 1e-6
    with pytest.raises(RunError, match="give it a `residual`"):
        solve(**fit, algorithm=Projected)


def test_the_range_of_the_projected_method_is_a_constraint():
    problem = plain.Quadratics(5, 6)
    result = solve(
        objective=problem, agents=5, algorithm="qdcsg-projected", range=(0.7, 1.2), tolerance=0.03
    )
    assert distance(result.solution, problem.optimum.clip(0.7, 1.2)) <= 0.03
    assert distance(problem.optimum, problem.optimum.clip(0.7, 1.2)) > 0.1


def test_a_range_that_misses_the_bounds_is_refused():
    objective = with_terms(lambda agent: prox.box(2, 9), mu=0.5)
    with pytest.raises(InputError, match="no point in --range"):
        solve(objective=objective, agents=3, algorithm="qdcsg-projected", range=(0, 1))


SCRIPT = """
import json, sys, mpiqdcsg
sys.path.insert(0, sys.argv[1])
from test_constraints import model
mpiqdcsg.solve(objective=model, agents=4, capture=True, resume=True, **json.loads(sys.argv[2]))
"""


@pytest.mark.slow
def test_any_layout_and_a_break_give_the_same_bits():
    Path("script.py").write_text(SCRIPT)
    faults, here = {"sleep": 0.2, "delay": 1, "tolerance": 1e-4}, Path(__file__).parent
    whole = solve(objective=model, agents=4, capture=True, out="whole", **faults).summary
    with pytest.raises(RunError, match="misses the tolerance"):
        solve(
            objective=model,
            agents=4,
            capture=True,
            out="broken",
            resume=True,
            iterations=7,
            **faults,
        )
    path = {"PYTHONPATH": f"{here.parent / 'support'}:{Path(mpiqdcsg.__file__).parents[1]}"}
    python("script.py", here, json.dumps(faults | {"out": "broken"}), ranks=2, env=path)
    assert mpiqdcsg.Result("broken").summary["state_sha256"] == whole["state_sha256"]
    assert mpiqdcsg.audit("whole", objective=model).rounds == whole["iterations"]
