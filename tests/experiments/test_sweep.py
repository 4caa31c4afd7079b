import csv
import os
import signal
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from folders import wait_for
from launching import cli, finish, launcher, start

import mpiqdcsg
from mpiqdcsg.cli import main
from mpiqdcsg.errors import InputError
from mpiqdcsg.experiments.sweep.grid import read_grid
from mpiqdcsg.experiments.sweep.workers import array_share

GRID = ["--bits", 1, 2, 4, "--seeds", 2, "--iterations", 200, "--agents", 6]
OBJECTIVES = """
import os, pathlib, time
import mpiqdcsg

def slow(agent, agents):
    def gradient(x):
        if agent == 0 and pathlib.Path("hold").exists() and os.getppid() != int(os.environ["TOP"]):
            pathlib.Path(f"worker-{os.getpid()}").touch()
            time.sleep(60)
        return x - agent
    return mpiqdcsg.Objective(dim=2, gradient=gradient, mu=1.0, smoothness=1.0)

def brittle(agent, agents):
    def gradient(x):
        if x.max() > 2:
            raise ValueError("too far")
        return x - 1
    return mpiqdcsg.Objective(dim=2, gradient=gradient, mu=1.0, smoothness=1.0)

def boxed(agent, agents):
    return mpiqdcsg.Objective(2, lambda x: x - 5, prox=mpiqdcsg.prox.box(0, 1 + agent))

def fatal(agent, agents):
    gradient = lambda x: x - 1 if x.max() < 0.5 else os._exit(9)
    return mpiqdcsg.Objective(dim=2, gradient=gradient, mu=1.0, smoothness=1.0)
"""


def sweep(*words, out="s"):
    """In this process. Returns the exit status."""
    return main(["sweep", *map(str, words), "--jobs", "1", "--out", out])


def table(folder="s"):
    with Path(folder, "results.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def untimed(folder):
    return [{**row, "seconds": None} for row in table(folder)]


def stamps(folder="s"):
    return {path: path.stat().st_mtime_ns for path in Path(folder).glob("runs/*/summary.json")}


def task(number, first, last, step=1):
    values = {"ID": number, "MIN": first, "MAX": last, "STEP": step}
    values["COUNT"] = len(range(first, last + 1, step))
    return {f"SLURM_ARRAY_TASK_{name}": str(value) for name, value in values.items()}


def points(*words, **options):
    return list(read_grid(*words or [None], options).points.values())


def test_each_row_is_what_a_single_run_gives():
    assert sweep(*GRID) == 0
    rows = table()
    assert [(row["bits"], row["seed"]) for row in rows] == [(b, s) for b in "124" for s in "01"]
    for row in rows:
        alone = mpiqdcsg.solve(bits=row["bits"], seed=row["seed"], iterations=200, agents=6)
        assert float(row["lyapunov"]) == alone.summary["lyapunov"]
        assert int(row["bits_per_link"]) == 200 * 8 * -(-10 * int(row["bits"]) // 8)
        assert np.array_equal(np.load(Path("s", row["folder"], "solution.npy")), alone.solution)


@pytest.mark.full
def test_cores_ranks_and_a_job_array_give_the_same_table():
    sweep(*GRID)
    cli("sweep", *GRID, "--jobs", 2, "--out", "cores")
    spoken = cli("sweep", *GRID, "--out", "ranks", ranks=2).stdout
    assert spoken.count("6 runs") == 1
    command = [*launcher(None), "-m", "mpiqdcsg", "sweep", *GRID, "--jobs", 1, "--out", "array"]
    for process in [start(command, task(number, 1, 7, 2)) for number in (1, 3, 5, 7)]:
        assert "of the grid's 6" in finish(process).stdout
    assert untimed("cores") == untimed("ranks") == untimed("array") == untimed("s")


def test_a_task_of_an_array_runs_only_its_share(monkeypatch):
    for name, value in task(1, 0, 2).items():
        monkeypatch.setenv(name, value)
    assert sweep(*GRID) == 0
    assert [row["status"] for row in table()] == ["pending", "iterations", "pending"] * 2


@pytest.mark.parametrize("ids", [(0, 0, 1), (0, 15, 1), (1, 4, 1), (10, 70, 20), (1, 200, 1)])
def test_the_shares_of_an_array_cover_the_grid_once(ids):
    numbers = range(ids[0], ids[1] + 1, ids[2])
    shares = [range(50)[array_share(task(number, *ids))] for number in numbers]
    assert sorted(run for share in shares for run in share) == list(range(50))


def test_an_array_with_gaps_is_refused():
    with pytest.raises(InputError, match="--array=0-15"):
        array_share(task(1, 1, 7) | {"SLURM_ARRAY_TASK_COUNT": "3"})


def test_a_larger_grid_runs_only_what_is_new_and_keeps_the_old():
    sweep(*GRID)
    before = stamps()
    sweep("--iterations", 200, "--agents", 6, "--graph", "random", "--bits", 4, 8, "--seeds", 3)
    assert len(stamps()) == len(table()) == 10
    assert before.items() <= stamps().items()


@pytest.mark.full
def test_a_killed_sweep_takes_its_workers_with_it_and_goes_on():
    Path("mine.py").write_text(OBJECTIVES)
    grid = ["sweep", "--objective", "mine:slow", "--agents", 3, "--iterations", 50, "--jobs", 2]
    env = {"TOP": str(os.getpid())}
    cli(*grid, "--seeds", 2, "--out", "s", env=env)
    before = stamps()
    Path("hold").touch()
    process = start([*launcher(None), "-m", "mpiqdcsg", *grid, "--seeds", 5, "--out", "s"], env)
    try:
        wait_for(lambda: len(list(Path().glob("worker-*"))) == 2)
    finally:
        process.kill()
    finish(process, -signal.SIGKILL, timeout=30)  # its pipes close only when the workers have gone
    assert [row["status"] for row in table()] == ["iterations"] * 2 + ["pending"] * 3
    Path("hold").unlink()
    assert "2 of them done before" in cli(*grid, "--seeds", 5, "--out", "s", env=env).stdout
    assert [row["status"] for row in table()] == ["iterations"] * 5
    assert before.items() <= stamps().items()


def test_a_worker_that_dies_ends_the_sweep_with_a_message():
    Path("mine.py").write_text(OBJECTIVES)
    ran = cli("sweep", "--objective", "mine:fatal", "--seeds", 2, "--jobs", 2, status=1)
    assert "a worker process died" in ran.stderr
    assert "Traceback" not in ran.stderr


def test_a_paused_run_is_continued(capsys):
    sweep("--iterations", 3000, "--time-limit", 1e-6)
    assert table()[0]["status"] == "time_limit"
    assert "UNFINISHED" in capsys.readouterr().out
    sweep("--iterations", 3000)
    assert [float(row["lyapunov"]) for row in table()] == [
        mpiqdcsg.solve(iterations=3000).summary["lyapunov"]
    ]


def test_diverged_and_unsound_runs_are_rows():
    grid = ["--algorithm", "dcsg", "nids", "--step", 0.1, 5, "--drop", 0, 0.2, "--iterations", 300]
    assert sweep(*grid) == 0
    rows = {(row["algorithm"], row["step"], row["drop"]): row for row in table()}
    assert rows["dcsg", "0.1", "0.2"]["status"] == "iterations"
    assert rows["dcsg", "5.0", "0.0"]["status"] == "diverged"
    assert rows["nids", "0.1", "0.2"]["status"] == "refused"
    assert "cannot cope with links that drop" in rows["nids", "0.1", "0.2"]["message"]
    assert sweep("--algorithm", "dcsg", "--step", 5, 6, out="hopeless") == 1


def test_private_terms_keep_their_own_default_and_bounds_are_one_value():
    Path("boxes.py").write_text(OBJECTIVES)
    assert sweep("--objective", "boxes:boxed", "--agents", 3, "--sleep", 0, 0.3) == 0
    assert [(row["algorithm"], row["status"]) for row in table()] == [("admm", "tolerance")] * 2
    assert sweep("--data", "sklearn:diabetes", "--bounds", -1, "inf", out="bounded") == 0
    assert [row["status"] for row in table("bounded")] == ["tolerance"]


def test_a_run_whose_code_raises_is_a_row_and_fails_the_sweep():
    Path("mine.py").write_text(OBJECTIVES)
    grid = ["--objective", "mine:brittle", "--algorithm", "nids", "--start", 0, 3, 0.5]
    cli("sweep", *grid, "--jobs", 1, "--out", "s", status=1)
    assert [row["status"] for row in table()] == ["tolerance", "failed", "tolerance"]
    assert "too far" in table()[1]["message"]


def test_a_network_that_fits_only_some_sizes_is_refused_for_the_rest():
    assert sweep("--graph", "hypercube", "ring", "--agents", 6, 8, "--iterations", 10) == 0
    assert [row["status"] for row in table()] == ["refused", *["iterations"] * 3]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--bits 1 40", "--bits must be"),
        ("--graph ring rnig", "Did you mean 'ring'"),
        ("--algorithm lead leed", "Did you mean 'lead'"),
        ("--data sklearn:iris absent.csv", "absent.csv"),
        ("--data sklearn:iris --split iid sortd", "sortd"),
        ("--algorithm nids dcsg --bits 1 2", "no --bits to set"),
        ("--l2 0.1 1", "applies to data"),
        ("--seeds 3 --seed 1", "not both"),
        ("--seeds 0", "--seeds must be"),
        ("--seeds 100000 --bits 1 2", "200,000 runs"),
        ("--time-limit 1 2", "takes one value"),
        ("--bits 1 2 grid.toml", "before the options"),
    ],
)
def test_bad_input_is_refused_before_any_work(words, message, capsys):
    assert sweep(*words.split()) == 2
    assert message in capsys.readouterr().err
    assert not Path("s").exists()


def test_other_peoples_files_are_not_overwritten():
    mpiqdcsg.solve(iterations=1, out="run")
    Path("mine").mkdir()
    Path("mine/results.csv").write_text("precious")
    assert sweep(out="run") == sweep(out="mine") == sweep(out="mine/results.csv") == 2
    assert Path("mine/results.csv").read_text() == "precious"


def test_changed_data_is_not_mixed_with_old_runs(capsys):
    rows = np.random.default_rng(0).normal(size=(40, 3))
    np.savetxt("d.csv", rows, delimiter=",")
    grid = ["--data", "d.csv", "--agents", 4, "--iterations", 5]
    assert sweep(*grid, "--seed", 1) == 0
    np.savetxt("d.csv", 2 * rows, delimiter=",")
    assert sweep(*grid, "--seeds", 2) == 2
    assert "has changed" in capsys.readouterr().err


def test_the_table_is_safe_in_a_spreadsheet():
    rows = np.random.default_rng(0).normal(size=(40, 3))
    np.savetxt("d.csv", rows, delimiter=",", header="=1+1,@x,y", comments="")
    sweep("--data", "d.csv", "--target", "=1+1", "@x", "--start", -1, 0, "--iterations", 5)
    assert [(row["target"], row["start"]) for row in table()] == [
        (target, start) for target in ("'=1+1", "'@x") for start in ("-1", "0")
    ]


def test_a_method_gets_only_the_settings_that_are_its_own():
    found = points(algorithm=["lead", "nids"], bits=["2", "4"], gamma=["1"])
    assert [(point["algorithm"], point.get("bits")) for point in found] == [
        ("lead", 2),
        ("lead", 4),
        ("nids", None),
    ]


def test_a_toml_file_gives_lists_and_options_override_it():
    Path("study").mkdir()
    Path("study/a.txt").write_text("0 1\n1 2\n")
    Path("study/grid.toml").write_text(
        'graph = ["a.txt", "ring"]\nrange = [0, 2]\nbits = [1, 2]\nseeds = 5\nc-alpha = 1\n'
    )
    assert len(points("study/grid.toml")) == 20
    assert points("study/grid.toml", bits=["3"], seed=["7"]) == [
        {"graph": graph, "range": [0, 2], "bits": 3, "c_alpha": 1, "seed": 7}
        for graph in (str(Path("study/a.txt").absolute()), "ring")
    ]
    Path("lists.toml").write_text('data = "d.csv"\nignore = ["a", "b"]\nstart = [[0, 1], 2]\n')
    assert [(point["ignore"], point["start"]) for point in points("lists.toml")] == [
        (["a", "b"], [0, 1]),
        (["a", "b"], 2),
    ]


def test_the_same_grid_finds_the_same_folder_without_out():
    one, again, other = (read_grid(None, {"bits": [bits]}).folder for bits in ("1", "1.0", "2"))
    assert one == again != other


SCRIPT = """
import mpiqdcsg.reporting.compose, mpiqdcsg.experiments.sweep.calling
from mpiqdcsg import algorithms, report, sweep

class Mine(algorithms.ALL["nids"]):
    name = "mine"

def local(agent, agents):
    return mpiqdcsg.Objective(dim=2, gradient=lambda x: x - agent, mu=1.0)

if __name__ == "__main__":
    swept = sweep(objective=local, algorithm=[Mine, "lead"], agents=3, jobs=2, out="s")
    assert [row["status"] for row in swept.rows] == ["tolerance"] * 2
    if mpiqdcsg.transport.Comm().rank == 0:
        rows = report(swept, against="bits").comparison
        assert [row["algorithm"] for row in rows] == ["mine", "lead"]
"""


def test_a_sweep_from_python_is_the_command_lines():
    sweep(*GRID)
    swept = mpiqdcsg.sweep(bits=2 ** np.arange(3), seed=range(2), iterations=200, agents=6, out="p")
    assert untimed("p") == untimed("s")
    assert [row["lyapunov"] for row in swept.rows] == [float(row["lyapunov"]) for row in table()]
    given = {"iterations": 5, "range": (-5, 5), "out": Path("q")}
    assert [row["bits"] for row in mpiqdcsg.sweep(bits=[3, None], **given).rows] == [3, 16]
    with pytest.raises(mpiqdcsg.RunError, match="no run") as caught:
        mpiqdcsg.sweep(algorithm="dcsg", step=5)
    assert caught.value.result.rows[0]["status"] == "diverged"


@pytest.mark.full
@pytest.mark.parametrize("ranks", [None, 2])
def test_a_script_sweeps_its_own_class_and_function_in_other_processes(ranks):
    Path("script.py").write_text(SCRIPT)
    finish(start([*launcher(ranks), "script.py"]))
    assert "solve(objective=local, algorithm=Mine," in Path("s/report.html").read_text("utf-8")


def test_what_cannot_be_found_again_by_name_is_refused():
    with pytest.raises(InputError, match="at the top level"):
        mpiqdcsg.sweep(objective=lambda agent, agents: None)
    with pytest.raises(InputError, match="Save it to a file"):
        mpiqdcsg.sweep(data=(np.eye(3), np.ones(3)))
    assert not Path("runs").exists()


def test_a_class_that_has_changed_is_not_given_its_old_results(monkeypatch):
    def defined(rate):
        module = types.ModuleType("cell")
        monkeypatch.setitem(sys.modules, "cell", module)
        code = "import mpiqdcsg\nclass Own(mpiqdcsg.Algorithm):\n name = 'own'\n"
        exec(f"{code} def step(self, k): self.X += {rate}", vars(module))
        return module.Own

    assert mpiqdcsg.sweep(algorithm=defined(0.1), iterations=2).skipped == 0
    assert mpiqdcsg.sweep(algorithm=defined(0.1), iterations=2).skipped == 1
    with pytest.raises(InputError, match="the code of Own has changed"):
        mpiqdcsg.sweep(algorithm=defined(0.2), iterations=2)
