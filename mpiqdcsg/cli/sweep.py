"""`mpiqdcsg sweep`."""

import shlex
from collections import Counter
from typing import TYPE_CHECKING, Any

from mpiqdcsg.cli.display import counted, print_table, progress
from mpiqdcsg.cli.parser import Parser
from mpiqdcsg.errors import RunError
from mpiqdcsg.experiments.sweep.grid import OWN, read_grid

if TYPE_CHECKING:
    from mpiqdcsg.transport import Team


def declare(parser: Parser) -> None:
    group = parser.add_argument_group("the sweep", "Each setting below takes a list of values.")
    for name, option in OWN.items():
        group.add_argument(f"--{name}", metavar=option.metavar, help=option.help)
    parser.add_settings(several=True)


def main(arguments: dict[str, Any], team: "Team") -> int:
    from mpiqdcsg.experiments.sweep.running import sweep
    from mpiqdcsg.experiments.sweep.table import GOOD, TABLE, UNFINISHED

    config = arguments.pop("config")
    grid = team.share(lambda: read_grid(config, arguments))
    with progress("run") as show:
        swept = sweep(team, grid, lambda done, total: show(done, total, None))
    runs, table = swept.standings, grid.folder / TABLE
    tally = Counter("finished" if run.status in GOOD else run.status for run in runs)
    reasons = {run.status: run.message for run in reversed(runs) if run.message}
    paused = any(status in UNFINISHED for status in tally)
    if team.rank == 0:
        print_table(
            {
                "sweep": counted(len(runs), "run")
                + (f" of the grid's {len(grid.points):,}" if len(runs) < len(grid.points) else "")
                + (f", {swept.skipped:,} of them done before" if swept.skipped else ""),
                **{
                    status.replace("_", " "): f"{count:,}"
                    + (f", the first because {reasons[status]}" if status in reasons else "")
                    for status, count in tally.items()
                },
                "table": str(table),
                "to continue": "UNFINISHED: give the same command again" if paused else None,
                "to draw": f"mpiqdcsg report {shlex.quote(str(grid.folder))}",
            }
        )
    if tally["failed"]:
        team.raise_together(RunError(f"{counted(tally['failed'], 'run')} failed: see {table}."))
    if len(runs) == len(grid.points) and not (tally["finished"] or paused):
        team.raise_together(RunError(f"no run of the sweep succeeded: see {table}."))
    return 0
