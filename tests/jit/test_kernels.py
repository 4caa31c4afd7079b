"""Compiling, the cache, and running without either. Each uses numba beyond its documented interface
(see mpiqdcsg/jit/compiler.py), so these tests are the ones to fail when numba changes."""

import json
import shutil
from pathlib import Path

import pytest
from launching import ROOT, finish, launcher, python, start

from mpiqdcsg import algorithms, codecs

CALLER = """
import sys, numpy as np, callee
from mpiqdcsg.jit import kernel
from limits import OFFSET

@kernel
def total(x):
    return callee.scaled(x[0]) + callee.scaled(x[1]) + OFFSET

def main(dtype):
    found = total(np.array([1, 2], dtype))
    print(found, "compiled" if "numba" in sys.modules else "loaded")
"""
CALLEE = "from mpiqdcsg.jit import kernel\n\n@kernel\ndef scaled(x):\n    return {} * x\n"
CACHE = {"NUMBA_CACHE_DIR": "cache", "PYTHONDONTWRITEBYTECODE": "1"}


@pytest.fixture
def modules():
    Path("caller.py").write_text(CALLER)
    Path("callee.py").write_text(CALLEE.format(10))
    Path("limits.py").write_text("OFFSET = 0")


def command(dtype="int64", before=""):
    return "-c", f"{before}\nimport caller; caller.main({dtype!r})"


def call(*arguments, **env):
    """The kernel's result, and whether numba was needed."""
    return python(*command(*arguments), env=CACHE | env).stdout.split()


def test_a_cached_kernel_loads_without_numba(modules):
    assert call() == ["30", "compiled"]
    assert call() == ["30", "loaded"]


def test_editing_a_called_kernel_or_a_constant_recompiles_the_caller(modules):
    assert call() == ["30", "compiled"]
    Path("callee.py").write_text(CALLEE.format(20))
    assert call() == ["60", "compiled"]
    Path("limits.py").write_text("OFFSET = 1")
    assert call() == ["61", "compiled"]


@pytest.mark.slow
def test_a_damaged_file_is_compiled_again(modules):
    call()
    (file,) = Path("cache").rglob("*.kernel")
    whole = file.read_bytes()
    for damaged in whole[: len(whole) // 2], whole[:99] + bytes(20) + whole[119:]:
        file.write_bytes(damaged)
        assert call() == ["30", "compiled"]
    assert call() == ["30", "loaded"]


def test_a_failing_kernel_raises_whether_compiled_or_loaded():
    Path("failing.py").write_text(
        "from mpiqdcsg.jit import kernel\n"
        "@kernel\ndef count(step):\n    return len(range(0, 6, step))\n"
        "print(count(2))\ncount(0)"
    )
    for _ in range(2):
        done = python("failing.py", env=CACHE, status=1)
        assert done.stdout == "3\n" and "NUMBA_DISABLE_JIT=1" in done.stderr


@pytest.mark.slow
def test_one_rank_compiles_for_all_and_any_rank_for_itself(modules):
    Path("ranks.py").write_text(
        "import sys, numpy as np, caller\nfrom mpi4py.MPI import COMM_WORLD as world\n"
        "world.Barrier()\ncaller.total(np.ones(2))\n"
        "compiled = world.gather('numba' in sys.modules)\n"
        "own = world.gather(caller.total(np.ones(2, int)) if world.rank == 2 else None)\n"
        "if world.rank == 0:\n    print(sum(compiled), own)"
    )
    assert python("ranks.py", ranks=3, env=CACHE).stdout == "1 [None, None, 20]\n"


def test_kernels_made_by_one_function_are_cached_apart(modules):
    Path("made.py").write_text(
        "import callee\nfrom mpiqdcsg.jit import kernel\n"
        "def make(inner, shift):\n    return kernel(lambda x: inner(x) + shift)\n"
        "print(*(make(callee.scaled, shift)(1) for shift in (0, 5)))"
    )
    assert python("made.py", env=CACHE).stdout.split() == ["10", "15"]
    Path("callee.py").write_text(CALLEE.format(20))
    assert python("made.py", env=CACHE).stdout.split() == ["20", "25"]


@pytest.mark.slow
def test_kernels_from_different_processes_never_link_to_each_others_parts():
    """numba gives both long callees one name, since each is the first that its process compiles."""
    Path("made.py").write_text(
        "import sys, numpy as np\nfrom mpiqdcsg.jit import kernel\n"
        "def make(shift):\n"
        "    @kernel\n    def inner(x):\n        for i in range(len(x)):\n"
        + "            x[i] = np.sqrt(x[i] * x[i]) + shift\n"
        * 40
        + "    return kernel(lambda x, y: (inner(x), inner(y), x[0] + y[0])[2])\n"
        "print(*(make(int(shift))(np.zeros(9), np.zeros(9)) for shift in sys.argv[1:]))"
    )
    found = [python("made.py", *shifts, env=CACHE).stdout for shifts in ("1", "2", "12")]
    assert found == ["80.0\n", "160.0\n", "80.0 160.0\n"]


@pytest.mark.slow
def test_hosts_that_share_a_cache_never_write_one_file_for_different_code(modules):
    """Each host has its own lock. Whatever their race, files of one name are then for one key."""
    hosts = {
        "a": ("int64", {}),
        "b": ("float64", {}),
        "c": ("int64", {"NUMBA_CPU_NAME": "generic"}),
    }
    names = []
    for host, (dtype, env) in hosts.items():
        call(dtype, **env, NUMBA_CACHE_DIR=host)
        names.append({path.name for path in Path(host).rglob("*.kernel")})
    assert all(names) and len(set.union(*names)) == sum(map(len, names))

    racing = [
        start([*launcher(None), *command(dtype)], env=CACHE | env | {"TMPDIR": host})
        for host, (dtype, env) in hosts.items()
    ]
    assert [float(finish(process).stdout.split()[0]) for process in racing] == [30] * 3
    for dtype, env in hosts.values():
        found, how = call(dtype, **env)
        assert (float(found), how) == (30, "loaded")


def test_it_runs_where_nothing_can_be_locked(modules):
    refuse = "import fcntl\ndef flock(*_): raise OSError(37, 'No locks')\nfcntl.flock = flock"
    assert call("int64", refuse)[0] == "30"


def test_with_no_other_folder_it_caches_in_a_private_temporary_one_or_not_at_all(modules, tmp_path):
    shutil.copytree(ROOT / "mpiqdcsg", "mpiqdcsg", ignore=shutil.ignore_patterns("__pycache__"))
    Path("mpiqdcsg/jit/__pycache__").touch()  # a file in a folder's place stops even root
    nowhere = dict.fromkeys(("NUMBA_CACHE_DIR", "HOME", "XDG_CACHE_HOME"), "/dev/null/none")
    nowhere["TMPDIR"] = str(tmp_path)
    assert [call(**nowhere) for _ in range(2)] == [["30", "compiled"], ["30", "loaded"]]
    (folder,) = tmp_path.glob("mpiqdcsg-*")
    folder.chmod(0o777)
    assert call(**nowhere) == ["30", "compiled"]


SCRIPT = """
import json, sys, mpiqdcsg
from mpiqdcsg.algorithms import qdcsg
entered = set()
sys.settrace(lambda frame, *_: entered.add(frame.f_code.co_name))
found = [mpiqdcsg.solve(**run).solution.ravel().tolist() for run in json.loads(sys.argv[1])]
print(json.dumps([found, "equation_15" in entered]))
"""


@pytest.mark.slow
def test_without_the_compiler_a_debugger_enters_kernels_and_results_agree():
    small = {"agents": 3, "graph": "path", "iterations": 18}
    exact = "quasi-newton", "admm"
    runs = [{"algorithm": name} for name in algorithms.ALL if name not in exact]
    runs += [{"algorithm": name, "samples": 3, "batch": "full"} for name in exact]
    runs += [
        {"algorithm": "choco", "codec": name}
        for name in codecs.ALL
        if name not in ("random", "rotated")
    ]
    runs += [{"drop": 0.3, "bits": 5, "dim": 70}, {"graph": "matchings"}, {"average_every": 3}]
    runs += [{"data": "sklearn:iris", "iterations": 2}, {"data": "sklearn:diabetes"}]
    runs += [{"data": "sklearn:iris", "iterations": 2, "bits": 1}]
    listed = json.dumps([small | run for run in runs])
    (compiled, entered), (interpreted, stepped) = (
        json.loads(python("-c", SCRIPT, listed, env={"NUMBA_DISABLE_JIT": off}).stdout)
        for off in "01"
    )
    assert stepped and not entered
    for run, ours, theirs in zip(runs, compiled, interpreted, strict=True):
        assert theirs == pytest.approx(ours, rel=1e-5), run


@pytest.mark.slow
def test_the_processors_vector_instructions_change_no_bit():
    common = {"agents": 3, "dim": 43, "iterations": 9}
    runs = json.dumps([common | {"algorithm": name} for name in ("qdcsg", "primal-dual")])
    script = (
        "import json, sys, mpiqdcsg\n"
        "print([mpiqdcsg.solve(**run).solution.tolist() for run in json.loads(sys.argv[1])])"
    )
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    assert python("-c", script, runs, env=generic).stdout == python("-c", script, runs).stdout
