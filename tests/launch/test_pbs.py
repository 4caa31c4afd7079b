"""launch/pbs.sh, with stand-ins for PBS's qstat and for mpirun."""

from pathlib import Path

import pytest
from launching import ENVIRONMENT, ROOT, run


@pytest.mark.parametrize(
    ("variables", "walltime", "limit"),
    [
        ({}, "08:09:00", "--time-limit 29040"),
        ({}, "00:10:00", "--time-limit 450"),
        ({"PBS_WALLTIME": "7200"}, None, "--time-limit 6900"),
        ({"TIME_LIMIT": "77"}, "01:00:00", "--time-limit 77"),
        ({}, None, "--out runs/job"),
    ],
)
def test_it_pauses_shortly_before_the_walltime(variables, walltime, limit):
    answer = f"echo '    Resource_List.walltime = {walltime}'" if walltime else "exit 153"
    for name, body in {"qstat": answer, "mpirun": 'echo "$@"'}.items():
        Path(name).write_text(f"#!/bin/sh\n{body}\n")
        Path(name).chmod(0o755)
    Path("nodes").write_text("here\n")
    job = {"PBS_O_WORKDIR": str(Path.cwd()), "PBS_O_PATH": f"{Path.cwd()}:{ENVIRONMENT['PATH']}"}
    job |= {"PBS_NODEFILE": "nodes", "PBS_JOBID": "1.server", "CONFIG": "job.toml"}
    assert run([ROOT / "launch/pbs.sh"], env=job | variables).stdout.endswith(f"{limit}\n")
