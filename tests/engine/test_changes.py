"""A resumed run, or a restarted sweep, must still be about the same problem."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from folders import one_message, snapshot, summary
from launching import ROOT, cli

from mpiqdcsg import InputError, Objective, Result, audit, solve

MODULE = """import mpiqdcsg
def local(agent, agents):
    return mpiqdcsg.Objective(2, lambda x: x - agent - {}, mu=1)
"""
NO_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "1"}


@pytest.mark.parametrize("command", [("--resume",), ("sweep", "--bits", 1, 2)])
@pytest.mark.slow(sample=1)
def test_an_edited_objective_is_noticed(command):
    words = (*command, "--objective", "moving:local", "--agents", 3, "--out", "run")
    Path("moving.py").write_text(MODULE.format(1))
    cli(*words, env=NO_BYTECODE)
    cli(*words, env=NO_BYTECODE)
    saved = snapshot("run")
    Path("moving.py").write_text(MODULE.format(1.001))
    assert "the objective has changed" in one_message(cli(*words, env=NO_BYTECODE, status=2))
    assert snapshot("run") == saved


def test_a_changed_objective_is_noticed_at_a_checkpoint():
    def shifted(by):
        return lambda agent, agents: Objective(2, lambda x: x - agent - by, mu=1)

    solve(objective=shifted(1), agents=3, iterations=20, checkpoint_every=10, out="run")
    Path("run/summary.json").unlink()  # as after a kill
    with pytest.raises(InputError, match="the objective has changed"):
        solve(objective=shifted(100), iterations=40, out="run", resume=True)
    assert (
        solve(objective=shifted(1), iterations=40, out="run", resume=True).summary["iterations"]
        == 40
    )


def test_renamed_columns_are_noticed():
    def write(header):
        for agent in range(3):
            lines = "".join(f"{agent + n},{n * n},{n % 3}.5\n" for n in range(6))
            Path(f"site-{agent}.csv").write_text(f"{header}\n{lines}")

    write("a,b,y")
    solve(data="site-{agent}.csv", out="run")
    write("b,a,y")
    with pytest.raises(InputError, match="renamed"):
        solve(out="run", resume=True)


@pytest.mark.parametrize("more", [(), ("--iterations", 5000)])
def test_there_is_nothing_to_resume_in_an_empty_folder(more):
    assert "nothing to resume" in one_message(cli("--resume", "--out", "typo", *more, status=2))
    assert not Path("typo").exists()
    cli("--resume", "--out", "new", "--agents", 3, "--iterations", 5)


def test_a_stored_fit_resumes_with_the_objective_that_it_began_with():
    """Release 0.1.0 wrote this folder, and went on from it to these coefficients."""
    shutil.copytree(ROOT / "tests/format-1-data", ".", dirs_exist_ok=True)
    assert Result("run").predict({"a": [5.0], "b": [100.0]}).shape == (1,)
    with pytest.raises(InputError, match="another version of primal-dual"):
        audit("run", data="rows.csv")
    result = solve(data="rows.csv", out="run", resume=True, tolerance=1e-10)
    assert np.allclose(result.mean, [2.73517738802, 0.0731116541933, 54.0739726979], rtol=1e-9)
    assert result.summary["settings"]["intercept"] == "penalized"


def test_a_stored_sweep_keeps_one_objective():
    shutil.copytree(ROOT / "tests/format-1-data", ".", dirs_exist_ok=True)
    words = ("sweep", "--data", "rows.csv", "--loss", "huber", "--agents", 3, "--graph", "ring")
    words += ("--start", 1, "--iterations", 20, "--out", "sweep")
    cli(*words, "--bits", 1)
    (first,) = Path("sweep/runs").iterdir()
    shutil.copytree("run", first, dirs_exist_ok=True)
    cli(*words, "--bits", 1, 2)
    (second,) = set(Path("sweep/runs").iterdir()) - {first}
    settings = summary(second)["settings"]
    assert (settings["intercept"], settings["huber_delta"]) == ("penalized", 1)
