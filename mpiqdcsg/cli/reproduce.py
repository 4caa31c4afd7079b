"""`mpiqdcsg reproduce`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpiqdcsg.cli.display import progress
from mpiqdcsg.cli.parser import Parser
from mpiqdcsg.experiments.sweep.grid import OWN
from mpiqdcsg.options import read

if TYPE_CHECKING:
    from mpiqdcsg.transport import Comm


def declare(parser: Parser) -> None:
    add = parser.add_argument
    add("--out", metavar="DIR", default="paper", help="where to write (default: paper/)")
    add("--quick", action="store_true", default=False, help="fewer seeds and shorter runs")
    add("--jobs", metavar="N", default=None, help=OWN["jobs"].help)


def main(arguments: dict[str, Any], comm: Comm) -> int:
    from mpiqdcsg.experiments.reproduce.running import QUICK, WHOLE, reproduce
    from mpiqdcsg.reporting.page import PAGE

    out, size = Path(arguments["out"]).expanduser(), QUICK if arguments["quick"] else WHOLE
    jobs = comm.run_or_raise_all(
        lambda: arguments["jobs"] and read("jobs", OWN["jobs"], arguments["jobs"])
    )
    with progress("run") as show:
        findings = reproduce(comm, out, size, jobs, lambda done, total: show(done, total, None))
    if comm.rank == 0:
        for finding in findings:
            print(f"{finding.claim} [{finding.verdict}]\n    {finding.measured}")
        print(f"The report is {out / PAGE}, with its figures beside it.")
    return 0
