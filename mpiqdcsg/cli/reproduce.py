"""`mpiqdcsg reproduce`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpiqdcsg.cli.display import progress
from mpiqdcsg.cli.parser import Parser
from mpiqdcsg.experiments.sweep.grid import OWN
from mpiqdcsg.settings.reading import read

if TYPE_CHECKING:
    from mpiqdcsg.transport import Team


def declare(parser: Parser) -> None:
    add = parser.add_argument
    add("--out", metavar="DIR", default="paper", help="where to write (default: paper/)")
    add("--quick", action="store_true", default=False, help="fewer seeds and shorter runs")
    add("--jobs", metavar="N", default=None, help=OWN["jobs"].help)


def main(arguments: dict[str, Any], team: "Team") -> int:
    from mpiqdcsg.experiments.reproduce.running import QUICK, WHOLE, reproduce
    from mpiqdcsg.report.page import PAGE

    out, size = Path(arguments["out"]).expanduser(), QUICK if arguments["quick"] else WHOLE
    jobs = team.attempt(lambda: arguments["jobs"] and read("jobs", OWN["jobs"], arguments["jobs"]))
    with progress("run") as show:
        findings = reproduce(team, out, size, jobs, lambda done, total: show(done, total, None))
    if team.rank == 0:
        for finding in findings:
            print(f"{finding.claim} [{finding.verdict}]\n    {finding.measured}")
        print(f"The report is {out / PAGE}, with its figures beside it.")
    return 0
