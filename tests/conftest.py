import os
from pathlib import Path

import cores
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the long suites too")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[item for item in items if "full" in item.keywords])
        items[:] = [item for item in items if "full" not in item.keywords]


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
