"""The package works with the lowest versions that it declares, and on the newest Python."""

import configparser
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from launching import ROOT, run

SAMPLE = [
    "tests/api",
    "tests/data",
    "tests/jit",
    "tests/network",
    "tests/problems",
    "tests/wire",
    "tests/reporting",
    "tests/test_conformance.py",
]
DECLARED = configparser.ConfigParser()
DECLARED.read(ROOT / "setup.cfg")
PINNED = (ROOT / ".python-version").read_text().strip()
NEWEST = "python3.15"
pytestmark = pytest.mark.full


def passes_with(python, requirements=()):
    run([python, "-m", "venv", "venv"])
    shutil.copytree(ROOT, "copy", ignore=shutil.ignore_patterns(".*", "__pycache__", "runs"))
    own = Path("venv/bin").absolute()
    install = [own / "python", "-m", "pip", "install", "--quiet", "--editable"]
    run([*install, "copy[mpich,test]", *requirements], timeout=1200)
    run([own / "python", "-m", "pytest", "-qx", *SAMPLE], cwd="copy", timeout=2400)


def test_the_lowest_versions():
    if sysconfig.get_python_version() != PINNED:
        pytest.skip("the lowest versions have wheels only for the lowest Python")
    lowest = DECLARED["options"]["install_requires"].replace(">=", "==").split()
    passes_with(sys.executable, lowest)


def test_the_newest_python():
    if not shutil.which(NEWEST):
        pytest.skip(f"{NEWEST} is not installed")
    passes_with(NEWEST)
