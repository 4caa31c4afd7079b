"""Every example runs, alone and on ranks. Each checks its own answer."""

import importlib.util

import pytest
from launching import ROOT, python

EXAMPLES = sorted(ROOT.glob("examples/*.py"))
ON_RANKS = ["shards.py", "sensors.py", "own_algorithm.py", "averaging.py", "assignment.py"]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
@pytest.mark.slow(sample=1)
def test_alone(example):
    if "import torch" in example.read_text() and not importlib.util.find_spec("torch"):
        pytest.skip("PyTorch is not installed")
    if example.name.startswith("test_"):
        done = python("-m", "mpi4py", "-m", "pytest", "--with-mpi", "-q", example, ranks=3)
        assert done.stdout.count("passed") == 3
        assert "skipped" not in done.stdout
    else:
        assert python(example).stdout


@pytest.mark.parametrize("name", ON_RANKS)
@pytest.mark.slow(sample=1)
def test_on_ranks(name):
    assert python(ROOT / "examples" / name, ranks=4).stdout
