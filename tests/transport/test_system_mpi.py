"""The package on the system's own MPI: Debian's Open MPI 4.1, with no persistent collectives."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from folders import FAULTY, FAULTY_PATH, contents, one_message, python_with, summary
from launching import run

from mpiqdcsg import solve

MPIRUN = Path("/usr/bin/mpirun.openmpi")


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """An environment with this one's packages but no MPI, so that mpi4py must find the system's."""
    if not MPIRUN.exists():
        pytest.skip("Debian's openmpi-bin is not installed")
    home, packages = tmp_path_factory.mktemp("system"), Path(sysconfig.get_path("purelib"))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    (own,) = home.glob("lib/*/site-packages")
    (own / "base.pth").write_text(f"import site; site.addsitedir({str(packages)!r})")
    # mpi4py's wheel looks for a library beside itself first, and a wheel's would be found there.
    subprocess.run(["cp", "-r", packages / "mpi4py", own], check=True)
    return home / "bin/python"


def test_it_gives_the_same_bits_and_resumes(python):
    for ranks, rounds in ((3, 30), (2, 60)):
        options = ["--agents", 7, "--capture", "--iterations", rounds, "--out", "run", "--resume"]
        run([MPIRUN, "-n", ranks, python, "-m", "mpiqdcsg", *options])
    version = run([MPIRUN, "--version"]).stdout.splitlines()[0].split()[-1]
    assert summary("run")["versions"]["mpi"] == f"Open MPI {version}"
    assert contents("run") == contents(solve(agents=7, capture=True, iterations=60).folder)


@pytest.mark.slow
def test_a_hang_ends_the_job(python):
    command = [MPIRUN, "-n", 2, python, "-m", "mpiqdcsg", *FAULTY, "--stall-timeout", 1]
    done = run(command, env=FAULTY_PATH | {"FAULT": "time.sleep(999)"}, status=1)
    assert "rank 1 on" in one_message(done)


@pytest.mark.usefixtures("python")
@pytest.mark.slow
def test_its_launcher_is_refused_by_a_wheel_of_mpich():
    done = run([MPIRUN, "-n", 2, python_with("mpich"), "-m", "mpiqdcsg"], status=2)
    assert "do not belong together" in one_message(done)
