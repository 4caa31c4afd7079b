"""Going on after agents are lost."""

from pathlib import Path

import numpy as np
import pandas as pd
import plain
import pytest
from folders import snapshot
from launching import cli
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from mpiqdcsg import Algorithm, InputError, Objective, Result, audit, prox, solve

SHARDS = {"data": "site-{agent}.csv", "graph": "ring"}


def write_shards():
    frame = load_breast_cancer(as_frame=True).frame
    for agent in range(6):
        frame[agent::6].to_csv(f"site-{agent}.csv", index=False)


def test_the_survivors_optimum_takes_fewer_bits_and_the_earlier_run_stays_whole():
    write_shards()
    solve(**SHARDS, out="run", iterations=14, checkpoint_every=12)
    Path("run/summary.json").unlink()  # as a crash leaves it
    Path("site-2.csv").unlink()
    before = snapshot("run")
    assert (
        "run-without-2"
        in cli("--resume", "--out", "run", "--without", 2, "--tolerance", 1e-6, ranks=2).stdout
    )
    result = Result("run-without-2")

    rows = pd.concat(pd.read_csv(path) for path in Path().glob("site-*.csv"))
    scaler = StandardScaler().fit(X := rows.drop(columns="target").to_numpy())
    central = LogisticRegression(solver="newton-cholesky", tol=1e-12)
    weights = central.fit(scaler.transform(X), rows.target).coef_[0] / scaler.scale_
    assert np.linalg.norm(result.mean[:-1] - weights) <= 1e-6 * np.linalg.norm(weights)
    assert result.summary["certified"] and result.summary["agents"] == 5
    assert result.summary["bits_per_link"] < solve(**SHARDS, without=[2]).summary["bits_per_link"]
    assert snapshot("run") == before


@pytest.mark.parametrize("lost", [1, 3])
def test_agents_are_numbered_as_their_shards_are(lost):
    for site in (1, 2, 3):
        Path(f"site-0{site}.csv").write_text(f"x,y\n0,{site}\n1,{site + 1}\n")
    solve(**SHARDS, l2=0, loss="squared", out="run")
    intercept = (6 - lost) / 2
    np.testing.assert_allclose(
        solve(out="run", resume=True, without=lost).mean, [1, intercept], 1e-5
    )
    Path(f"site-0{lost}.csv").unlink()
    fresh = solve(**SHARDS, l2=0, loss="squared", without=lost)
    np.testing.assert_allclose(fresh.mean, [1, intercept], 1e-5)


def test_the_same_command_resumes_it_and_more_agents_can_be_lost():
    problem = plain.Quadratics(7, 4)
    solve(objective=problem, agents=7, graph="complete", out="run", capture=True, resume=True)
    first = solve(objective=problem, out="run", resume=True, without=3)
    again = solve(objective=problem, out="run", resume=True, without=3, tolerance=1e-9)
    assert first.folder == again.folder and again.summary["error"] <= 1e-9
    last = solve(objective=problem, out=again.folder, resume=True, without="0,3")
    h, c = (np.delete(part, [0, 3], axis=0) for part in (problem.h, problem.c))
    np.testing.assert_allclose(last.mean, (h * c).sum(axis=0) / h.sum(axis=0), rtol=1e-7)
    assert last.folder.name == "run-without-3-without-0"
    assert audit(last.folder, objective=problem).rounds == last.summary["iterations"]


def test_a_users_algorithm_inherits_what_it_names():
    class Counter(Algorithm):
        name, inherited = "counter", ("count",)

        def __init__(self, setup):
            super().__init__(setup)
            earlier = setup.earlier and setup.earlier.of_agents("count", lambda rows: rows)
            self.count = self.state["count"] = 0 * self.X if earlier is None else earlier

        def step(self, k):
            self.count += self.setup.partition.agents[:, None]
            self.X[:] = self.count / 100

    solve(algorithm=Counter, agents=3, graph="ring", iterations=2, out="run", resume=True)
    result = solve(algorithm=Counter, out="run", resume=True, without=0)
    assert result.solution[:, 0].tolist() == [0.02, 0.06]


def boxes(agent, agents):
    smooth = plain.Quadratics(agents, 6)(agent, agents)
    return Objective(6, smooth.gradient, prox=prox.box(0, 1 + agent / 10))


@pytest.mark.parametrize(
    "settings",
    [
        {"data": "sklearn:breast_cancer"},
        {"data": "sklearn:wine", "split": "sorted"},
        {"data": "sklearn:breast_cancer", "drop": 0.2},
        {"objective": boxes},
    ],
    ids=["logistic", "softmax", "primal-dual", "admm"],
)
def test_each_default_method_gains_from_the_checkpoint(settings):
    solve(**settings, agents=10, out="run", resume=True)
    resumed = solve(**settings, out="run", resume=True, without=[5])
    fresh = solve(**settings, agents=10, without=[5])
    np.testing.assert_allclose(resumed.mean, fresh.mean, atol=2e-6 * np.linalg.norm(fresh.mean))
    assert resumed.summary["bits_per_link"] < fresh.summary["bits_per_link"]


@pytest.mark.parametrize(
    ("lost", "words"),
    [("1", "not connected.*cut off"), ("9", "unknown agent"), ("0,1,2", "no agent")],
)
def test_a_loss_that_cannot_be_survived_is_refused_and_leaves_nothing(lost, words):
    solve(agents=3, graph="path", iterations=5, out="run")
    with pytest.raises(InputError, match=words):
        solve(out="run", resume=True, without=lost)
    assert [path.name for path in Path().iterdir()] == ["run"]
