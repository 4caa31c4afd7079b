import os
import tempfile
from collections import Counter
from pathlib import Path

import cores
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run everything")
    parser.addoption("--slow", action="store_true", help="run the slow tests too, as CI does")


def pytest_configure(config):
    if hasattr(config, "workerinput"):  # a lock of its own lets each worker compile kernels
        tempfile.tempdir = tempfile.mkdtemp(dir=Path(config.getoption("basetemp")).parent)


def pytest_collection_modifyitems(config, items):
    cases = Counter()

    def is_wanted(item):
        if item.get_closest_marker("full"):
            return False
        if (slow := item.get_closest_marker("slow")) is None or config.getoption("--slow"):
            return True
        cases[item.function] += 1
        return cases[item.function] <= slow.kwargs.get("sample", 0)

    if not config.getoption("--full"):
        wanted = {item: is_wanted(item) for item in items}
        config.hook.pytest_deselected(items=[item for item in items if not wanted[item]])
        items[:] = filter(wanted.get, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    if not hasattr(item.config, "workerinput"):
        return (yield)
    with cores.shared(Path(item.config.getoption("basetemp")).parent):
        return (yield)


@pytest.fixture(scope="session")
def full(request):
    """Whether long suites should run whole, not as a sample."""
    return request.config.getoption("--full")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data sets and networks, which is kept beside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip(f"{folder} is missing")
    return folder


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path):
    before = Path.cwd()
    os.chdir(tmp_path)
    yield
    os.chdir(before)
