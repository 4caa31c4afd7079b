"""Real ranks on both MPIs: the pytest-mpi suite, and the same bits on every layout."""

import json
import re
import sys
from pathlib import Path

import pytest
from launching import ROOT, launcher, run


# With more ranks than cores, MPICH spins where Open MPI yields, and takes far longer.
@pytest.fixture(params=[pytest.param("mpich", marks=pytest.mark.full), "openmpi"])
def interpreter(request):
    python = Path(sys.prefix, request.param, "bin/python")
    assert python.exists(), "run the tests with launch/test.sh, which installs both MPIs"
    return python


def test_the_pytest_mpi_suite_runs_and_skips_nothing(interpreter):
    # After a failure on one rank the others would wait for it, so mpi4py is made to abort them.
    options = ["-m", "mpi4py", "-m", "pytest", "--with-mpi", "-x", "-q", "-p", "no:cacheprovider"]
    command = [*launcher(5, interpreter), *options, *ROOT.glob("tests/transport/ranks/test_*.py")]
    output = run(command, timeout=400).stdout
    assert len(re.findall(r"[1-9]\d* passed", output)) == 5, output
    assert "skipped" not in output


@pytest.mark.slow
def test_the_same_frames_and_state_on_every_layout(interpreter):
    def outcome(name, start, *extra):
        options = f"--agents 25 --bits 5 --iterations 300 --capture --out {name}".split()
        run([*start, "-m", "mpiqdcsg", *options, *extra], timeout=400)
        summary = json.loads(Path(name, "summary.json").read_text())
        frames = [Path(name, f"wire/agent-{i}.bin").read_bytes() for i in range(25)]
        return summary, (summary["state_sha256"], frames)

    _, alone = outcome("alone", launcher(None), "--monitor", "off")
    for ranks in (1, 2, 5, 25):
        summary, bits = outcome(f"on-{ranks}", launcher(ranks, interpreter))
        assert bits == alone
        assert summary["ranks"] == ranks
        assert interpreter.parts[-3] in summary["versions"]["mpi"].lower().replace(" ", "")
