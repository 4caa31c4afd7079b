"""A run that was broken off ends as an unbroken one does, and a damaged one is refused by name."""

import errno
import fcntl
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from folders import contents, python_with, snapshot, summary
from hypothesis import given
from hypothesis import strategies as st
from launching import ROOT, launcher, python, run

import mpiqdcsg
from mpiqdcsg import InputError, RunError, algorithms, solve
from mpiqdcsg.engine.run import LONG_RUN

ROUNDS = 150
SMALL = {"agents": 7, "dim": 5, "samples": 4, "iterations": ROUNDS, "capture": True}
CASES = {name: SMALL | {"algorithm": name} for name in algorithms.ALL}
CASES |= {
    f"{name}-dropping": SMALL | {"algorithm": name, "drop": 0.3}
    for name, algorithm in algorithms.ALL.items()
    if "changing" in algorithm.tolerates
}
for exact in ("quasi-newton", "admm", "admm-dropping"):
    CASES[exact] |= {"batch": "full", "monitor": 1}
CASES |= {
    "exact": SMALL | {"algorithm": "primal-dual", "batch": "full"},
    "exact-dropping": SMALL | {"algorithm": "primal-dual", "batch": "full", "drop": 0.3},
    "long": SMALL | {"algorithm": "primal-dual", "batch": "full", "dim": 5000},
    "rebits": SMALL | {"bit_schedule": "30:4,90:9"},
    "directed": SMALL | {"graph": "exponential", "directed": True},
}

# One start of MPI serves every case: each fails just before a checkpoint, after round `argv[1]`.
CRASHING = """
import json, sys
import mpiqdcsg
from mpiqdcsg.engine.run import Run
from mpiqdcsg.errors import RunError

save = Run.save
def crash(run):
    if run.clock.k > int(sys.argv[1]):
        run.capture.drain()
        run.partition.comm.raise_on_all(RunError("crashed"))
    save(run)
Run.save = crash

for name, settings in json.load(open("cases.json")).items():
    try:
        mpiqdcsg.solve(**settings, out=name, resume=True, checkpoint_every=23)
    except RunError as error:
        assert str(error) == "crashed", error
"""


@pytest.fixture(scope="module")
def handed_on(tmp_path_factory):
    """Every case, crashed on 3 ranks and then on 1, each time past a checkpoint; finished on 2."""
    folder = tmp_path_factory.mktemp("cases")
    (folder / "cases.json").write_text(json.dumps(CASES))
    for ranks, crash in ((3, 50), (None, 100), (2, ROUNDS)):
        python("-c", CRASHING, crash, ranks=ranks, cwd=folder)
        assert (folder / "qdcsg/summary.json").exists() == (crash == ROUNDS)
    return folder


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_a_crashed_run_resumes_on_other_ranks(handed_on, case):
    assert contents(handed_on / case) == contents(solve(**CASES[case]).folder)
    assert summary(handed_on / case)["ranks"] == 2


@pytest.mark.parametrize("case", CASES)
def test_a_pause_after_every_round(case, full):
    settings = CASES[case] | {"iterations": (rounds := ROUNDS if full else 6)}
    for k in range(1, rounds + 1):
        ended = solve(**settings, out="broken", resume=True, time_limit=1e-9).summary
        assert ended["iterations"] == k
        assert ended["stop_reason"] == ("time_limit" if k < rounds else "iterations")
    assert contents("broken") == contents(solve(**settings).folder)


@pytest.mark.slow
def test_a_checkpoint_passes_between_mpi_libraries():
    for mpi, ranks, rounds in (("openmpi", 3, 40), ("mpich", 2, 90)):
        options = ["--agents", 7, "--capture", "--iterations", rounds, "--out", "run", "--resume"]
        run([*launcher(ranks, python_with(mpi)), "-m", "mpiqdcsg", *options])
    assert contents("run") == contents(solve(agents=7, capture=True, iterations=90).folder)


@pytest.fixture
def table():
    X = np.random.default_rng(0).normal(size=(60, 4))
    rows = np.column_stack([X, X @ [1, 2, 3, 4]])
    np.savetxt("data.csv", rows, delimiter=",", header="a,b,c,d,y", comments="")
    return {"data": "data.csv", "agents": 5}


def test_a_run_on_data_stops_at_the_same_round_from_any_directory(table, monkeypatch):
    unbroken = solve(**table).folder
    solve(**table, out="elsewhere/run", checkpoint_every=9, callback=lambda s: s.iteration > 20)
    monkeypatch.chdir("elsewhere")
    assert solve(out="run", resume=True).summary["stop_reason"] == "tolerance"
    assert contents("run") == contents(unbroken)


def test_the_agents_of_the_largest_component_are_kept():
    Path("graph.edges").write_text("0 1\n1 2\n2 3\n7 8\n")
    settings = {"graph": "graph.edges", "largest_component": True}
    solve(**settings, iterations=5, out="run", resume=True)
    solve(iterations=9, out="run", resume=True)
    assert contents("run") == contents(solve(**settings, iterations=9).folder)


@pytest.mark.parametrize(
    "again",
    [{}, {"iterations": 3}, {"tolerance": 1e-3}, {"checkpoint_every": 5}, {"time_limit": 1e-9}],
)
def test_resuming_a_finished_run_changes_nothing(table, again):
    solve(**table, out="run")
    before = snapshot("run")
    assert solve(out="run", resume=True, **again).summary["stop_reason"] == "tolerance"
    assert snapshot("run") == before


@pytest.mark.parametrize("checkpoint", ["none", "old", "last"])
def test_a_finished_run_goes_further_whatever_checkpoint_it_has(checkpoint):
    solve(**SMALL | {"iterations": 20}, out="run", resume=True)
    shutil.copy("run/checkpoint.npz", "old")
    solve(iterations=70, out="run", resume=True)
    if checkpoint == "none":
        Path("run/checkpoint.npz").unlink()
    elif checkpoint == "old":
        shutil.copy("old", "run/checkpoint.npz")
    before = snapshot("run")
    solve(out="run", resume=True)
    assert snapshot("run") == before
    solve(iterations=ROUNDS, out="run", resume=True)
    assert contents("run") == contents(solve(**SMALL).folder)


def test_a_missed_tolerance_is_loosened_or_given_more_rounds(table):
    with pytest.raises(RunError, match="misses the tolerance"):
        solve(**table, bits=1, tolerance=1e-9, iterations=40, out="run", resume=True)
    with pytest.raises(RunError, match="misses the tolerance"):
        solve(out="run", resume=True)
    shutil.copytree("run", "copy")
    assert solve(out="run", resume=True, tolerance=0.5).summary["stop_reason"] == "tolerance"
    assert solve(out="copy", resume=True, tolerance=1e-9).summary["error"] <= 1e-9


def test_a_long_run_ends_with_a_checkpoint_unasked():
    for rounds in (LONG_RUN, LONG_RUN + 1):
        folder = solve(agents=2, iterations=rounds).folder
        assert (folder / "checkpoint.npz").exists() == (rounds > LONG_RUN)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "--seed is 1"),
        ({"bits": 3}, "--bits is 3"),
        ({"agents": 4}, "--agents is 4"),
        ({"capture": True}, "--capture"),
        ({"algorithm": "nids"}, "--algorithm"),
        ({"graph": "star"}, "--graph"),
        ({"start": 2}, "--start"),
        ({"iterations": 1}, "already done 2 rounds"),
        ({"resume": False}, "already holds a run"),
    ],
)
def test_a_changed_setting_is_refused_by_name(table, change, named):
    solve(**table, out="run", resume=True, callback=lambda shown: shown.iteration == 2)
    before = snapshot("run")
    with pytest.raises(InputError, match=named):
        solve(**{"out": "run", "resume": True} | change)
    assert snapshot("run") == before


def test_data_may_move_but_not_change(table):
    solve(**table, out="run", iterations=5, resume=True)
    moved = Path("data.csv").rename("moved.csv")
    solve(data=moved, out="run", iterations=6, resume=True)
    moved.write_text(moved.read_text() + "1,1,1,1,1\n")
    with pytest.raises(InputError, match=r"data \(--data\) has changed"):
        solve(out="run", iterations=7, resume=True)


def test_another_runs_checkpoint_is_refused():
    for seed in (0, 1):
        solve(**SMALL, seed=seed, out=f"run{seed}", resume=True)
    shutil.copy("run1/checkpoint.npz", "run0")
    with pytest.raises(InputError, match=r"checkpoint\.npz is another run's"):
        solve(out="run0", resume=True, iterations=2 * ROUNDS)


def test_a_file_system_without_locks_gets_a_note(monkeypatch, capsys):
    solve(**SMALL)  # compiling takes a lock of its own

    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    assert solve(**SMALL).summary["iterations"] == ROUNDS
    assert "cannot be locked" in capsys.readouterr().err


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A run of 20 rounds, and what it holds after 30."""
    folder, settings = tmp_path_factory.mktemp("sound"), {"agents": 3, "bits": 5, "capture": True}
    solve(**settings, iterations=20, out=folder / "run", resume=True)
    return folder / "run", contents(solve(**settings, iterations=30, out=folder / "end").folder)


@st.composite
def damage(draw):
    """A function that spoils a file's bytes: a flip, a cut, a gap, or bytes written over them."""
    place, mask = draw(st.integers(0, 9999)), draw(st.sampled_from([1, 2, 4, 8, 16, 32, 64, 128]))
    kind, junk = draw(st.integers(0, 5)), draw(st.binary(min_size=1, max_size=12))

    def spoil(content):
        n = place * 7919 % len(content)
        head, tail = content[:n], content[n:]
        others = [b"", tail[len(junk) :], junk + tail[len(junk) :]]
        return head + (others[kind] if kind < 3 else bytes([tail[0] ^ mask]) + tail[1:])

    return spoil


def spoilt(source, name, spoil):
    shutil.rmtree("run", ignore_errors=True)
    path = shutil.copytree(source, Path("run")) / name
    path.write_bytes(spoil(path.read_bytes()))
    return path.read_bytes() != (source / name).read_bytes()


@pytest.mark.parametrize("name", ["checkpoint.npz", "settings.json", "metrics.csv", "summary.json"])
@given(spoil=damage())
def test_damage_is_named_or_harmless(sound, name, spoil):
    spoilt(sound[0], name, spoil)
    before = snapshot("run")
    try:
        solve(out="run", resume=True, iterations=30)
    except InputError as error:
        assert name in str(error) or (name == "summary.json" and "already done" in str(error))
        assert snapshot("run") == before
    else:
        assert contents("run") == sound[1] or (name == "summary.json" and snapshot("run") == before)


@given(spoil=damage())
def test_a_damaged_capture_is_named_by_resume_or_by_audit(sound, spoil):
    if spoilt(sound[0], "wire/agent-1.bin", spoil):
        with pytest.raises((InputError, RunError), match=r"agent-1\.bin"):
            mpiqdcsg.audit(solve(out="run", resume=True, iterations=30).folder)


@pytest.mark.parametrize("name", ["settings.json", "summary.json"])
def test_a_later_format_is_refused(sound, name):
    spoilt(sound[0], name, lambda content: content.replace(b'"format": 1', b'"format": 2'))
    with pytest.raises(InputError, match=f"{name} has format 2"):
        solve(out="run", resume=True)


def test_a_stored_folder_of_format_1_opens_audits_and_resumes():
    """Do not make it anew when this fails: users' folders cannot be made anew either."""
    folder = shutil.copytree(ROOT / "tests/format-1", Path("run"))
    stored, captured = mpiqdcsg.Result(folder), contents(folder)["wire"]
    assert stored.solution.shape == (3, 4)
    assert stored.metrics["iteration"][-1] == stored.summary["iterations"] == 12
    same = algorithms.ALL["qdcsg"].version == stored.summary["versions"]["method"]
    if same:
        assert mpiqdcsg.audit(folder).frames == 3 * 12
    else:
        with pytest.raises(InputError, match="another version of qdcsg"):
            mpiqdcsg.audit(folder)
    assert solve(out=folder, resume=True, iterations=20).summary["iterations"] == 20
    assert all(contents(folder)["wire"][name].startswith(captured[name]) for name in captured)
    if same:
        assert mpiqdcsg.audit(folder).frames == 3 * 20
