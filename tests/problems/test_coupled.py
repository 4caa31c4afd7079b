"""Agents that share resources, against a central solve by cvxpy."""

from pathlib import Path

import numpy as np
import pytest
from launching import cli

from mpiqdcsg import Coupled, InputError, Objective, Result, RunError, solve

cp = pytest.importorskip("cvxpy")


def factory(agent, agents, seed=0, money=1.0, units=1.0, stock=1.0, square=0.0):
    random = np.random.default_rng([seed, agent])
    x = cp.Variable(4, nonneg=True, name="made")
    cost = money * (square * cp.sum_squares(x) - random.uniform(1, 5, 4) @ x)
    usage = cp.multiply(units, random.uniform(0, 2, (3, 4)) @ x - stock * np.array([2, 3, 50]))
    return Coupled(cost, [x <= 2], usage)


def central(build, agents):
    parts = [build(agent, agents) for agent in range(agents)]
    shared = sum(part.usage for part in parts) <= 0
    own = [constraint for part in parts for constraint in part.constraints]
    cost = cp.Problem(cp.Minimize(sum(p.cost for p in parts)), [*own, shared]).solve(cp.CLARABEL)
    return cost, shared.dual_value, parts


@pytest.mark.parametrize("square", [0.0, 0.5])
@pytest.mark.parametrize("seed", range(5))
def test_cost_prices_and_plans_are_right_in_any_units(seed, square):
    random = np.random.default_rng(seed)
    agents, money, units = seed * 3 + 1, 10 ** random.uniform(-5, 5), 10 ** random.uniform(-3, 3, 3)
    result = solve(
        objective=lambda *who: factory(*who, seed, money, units, square=square), agents=agents
    )
    cost, prices, parts = central(lambda *who: factory(*who, seed, square=square), agents)
    for part, own in zip(parts, result.local, strict=True):
        part.cost.variables()[0].value = own["made"].clip(0)
    assert sum(part.cost.value for part in parts) == pytest.approx(cost, 2e-6)
    assert sum(part.usage.value for part in parts).max() <= 1e-5 * agents
    assert result.summary["cost"] == pytest.approx(money * cost, 2e-6)
    assert result.summary["certified"]
    np.testing.assert_allclose(result.mean * units / money, prices, atol=1e-2)


def test_limits_that_do_not_bind_have_no_price():
    result = solve(objective=lambda *who: factory(*who, stock=100), agents=4)
    assert np.abs(result.solution).max() <= 1e-6 and result.summary["violation"] == 0
    np.testing.assert_allclose([own["made"] for own in result.local], 2, rtol=1e-6)


def test_a_balance_and_a_convex_usage_with_unbounded_variables():
    def generator(agent, agents):
        power = cp.Variable()
        cost = (1 + agent) * power**2
        return Coupled(cost, usage=cp.abs(power) - 50, balance=power - 2)

    result, weights = solve(objective=generator, agents=5), 1 / np.arange(1, 6)
    found = [own["var0"] for own in result.local]
    np.testing.assert_allclose(found, 10 * weights / weights.sum(), rtol=3e-3)


@pytest.mark.parametrize("size", [1e-6, 1e9])
def test_the_cost_is_as_certified_whatever_the_size_of_the_variables(size):
    def plant(agent, agents):
        p = cp.Variable()
        cost = (1 + agent) * p + 0.1 / size * p**2
        return Coupled(cost, [p >= 0, p <= 4 * size], balance=p - 2 * size)

    assert solve(objective=plant, agents=5).summary["cost"] == pytest.approx(21.6 * size, 1e-6)


@pytest.mark.parametrize("nothing", [None, 0])
def test_an_agent_may_use_nothing(nothing):
    def agent(i, agents):
        x = cp.Variable(2)
        return Coupled(cp.sum_squares(x - i), usage=x - 1 if i else nothing)

    assert solve(objective=agent, agents=4).summary["cost"] == pytest.approx(6, 1e-6)


def test_a_parameter_that_the_agents_share_keeps_each_agents_value():
    wish, x = cp.Parameter(), cp.Variable()

    def coupled(agent, agents):
        wish.value = agent + 1
        return Coupled((x - wish) ** 2, ([x <= 9 * wish] for _ in range(2)), usage=x - 1)

    def shared(agent, agents):
        wish.value = agent + 1
        return Objective.from_cvxpy(x, (x - wish) ** 2)

    assert solve(objective=coupled, agents=4).summary["cost"] == pytest.approx(9, 1e-6)
    assert solve(objective=shared, agents=4).summary["objective"] == pytest.approx(1.25, 1e-5)


def test_flows_with_logarithmic_utilities_share_a_link_in_proportion():
    def flow(agent, agents):
        rate = cp.Variable(name="rate")
        return Coupled(cp.Maximize((1 + agent) * cp.log(rate)), usage=rate - 10 / agents)

    rates = [own["rate"] for own in solve(objective=flow, agents=4).local]
    np.testing.assert_allclose(rates, [1, 2, 3, 4], rtol=3e-3)


@pytest.mark.parametrize("stock", [-1.0, -1e-3])
def test_a_shortage_is_infeasible(stock):
    with pytest.raises(RunError, match=r"infeasible: whatever the agents do.*usage\[2\]") as error:
        solve(objective=lambda *who: factory(*who, stock=stock), agents=4)
    assert error.value.result.summary["stop_reason"] == "infeasible"


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda i, x: Coupled(x[0]), "needs usage or balance"),
        (
            lambda i, x: Coupled(0, usage=x[: i + 1]),
            "agent 0: another agent has 2 entries of usage",
        ),
        (lambda i, x: Coupled(0, usage=x - np.array([1, np.inf])), "usage must be finite"),
        (lambda i, x: Coupled(0, usage=x <= 1), "is a constraint"),
        (lambda i, x: Coupled(0, balance=1j * x), "must be real"),
        (lambda i, x: Coupled(0, balance=x**2), "must be affine"),
        (lambda i, x: Coupled(0, usage=x) if i else Objective(2, np.sign), "all agents must"),
    ],
)
def test_a_bad_model_names_its_fault(build, words):
    with pytest.raises(InputError, match=words):
        solve(objective=lambda i, n: build(i, cp.Variable(2)), agents=2)


@pytest.mark.slow
def test_the_command_line_runs_resumes_sweeps_and_reports():
    source = Path(__file__).read_text().partition("def central")[0]
    Path("plant.py").write_text(source.replace("from launching import cli", ""))
    problem = ["--objective", "plant:factory", "--agents", 4]
    whole = solve(objective=factory, agents=4, iterations=200)
    solve(objective="plant:factory", agents=4, out="run", resume=True, iterations=9)
    printed = cli("--out", "run", "--resume", "--iterations", 200, ranks=2).stdout
    assert "violation" in printed
    resumed = Result("run")
    assert resumed.summary["state_sha256"] == whole.summary["state_sha256"]
    assert (resumed.local[3]["made"] == whole.local[3]["made"]).all()
    assert resumed.metrics["cost"][-1] == whole.summary["cost"]
    cli("sweep", *problem, "--bits", 4, 6, "--out", "grid", "--jobs", 1)
    cli("report", "grid")
    assert "violation" in Path("grid/results.csv").read_text()
    assert "violation" in next(Path().rglob("*.html")).read_text()
