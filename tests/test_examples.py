"""Every example runs, alone and on ranks. Each checks its own answer."""

import pytest
from extras import skip_unless_installed
from launching import ROOT, python

EXAMPLES = sorted(ROOT.glob("examples/*.py"))
ON_RANKS = ["shards.py", "sensors.py", "own_algorithm.py", "averaging.py", "assignment.py"]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
@pytest.mark.slow(sample=1)
def test_alone(example):
    skip_unless_installed(example.read_text())
    if example.name.startswith("test_"):
        done = python("-m", "mpi4py", "-m", "pytest", "--with-mpi", "-q", example, ranks=3)
        assert done.stdout.count("passed") == 3
        assert "skipped" not in done.stdout
    else:
        assert python(example).stdout


@pytest.mark.parametrize("name", ON_RANKS)
@pytest.mark.slow(sample=1)
def test_on_ranks(name):
    skip_unless_installed((example := ROOT / "examples" / name).read_text())
    assert python(example, ranks=4).stdout
