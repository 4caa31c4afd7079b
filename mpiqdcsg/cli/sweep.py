"""`mpiqdcsg sweep`."""

import shlex
from collections import Counter
from typing import TYPE_CHECKING, Any

from mpiqdcsg.cli.display import print_table, progress
from mpiqdcsg.cli.parser import Parser
from mpiqdcsg.errors import counted
from mpiqdcsg.experiments.sweep.grid import OWN, read_grid

if TYPE_CHECKING:
    from mpiqdcsg.transport import Comm


def declare(parser: Parser) -> None:
    group = parser.add_argument_group("the sweep", "Each setting below takes a list of values.")
    for name, option in OWN.items():
        group.add_argument(f"--{name}", metavar=option.metavar, help=option.help)
    parser.add_settings(several=True)


def main(arguments: dict[str, Any], comm: Comm) -> int:
    from mpiqdcsg.experiments.sweep.running import sweep
    from mpiqdcsg.store.sweep import TABLE

    config = arguments.pop("config")
    grid = comm.run_on_root(lambda: read_grid(config, arguments))
    with progress("run") as show:
        swept = sweep(comm, grid, lambda done, total: show(done, total, None))
    runs, table = swept.statuses, grid.folder / TABLE
    tally = Counter("finished" if run.succeeded else run.status for run in runs)
    reasons = {run.status: run.message for run in reversed(runs) if run.message}
    paused = any(run.unfinished for run in runs)
    if comm.rank == 0:
        print_table(
            {
                "sweep": counted(len(runs), "run")
                + ("" if swept.whole else f" of the grid's {len(grid.points):,}")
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
    if error := swept.error:
        comm.raise_on_all(error)
    return 0
