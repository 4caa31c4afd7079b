"""`mpiqdcsg [run]`."""

from typing import TYPE_CHECKING, Any

from mpiqdcsg.cli.display import outcome_rows, print_table, progress
from mpiqdcsg.cli.parser import Parser
from mpiqdcsg.errors import RunError

if TYPE_CHECKING:
    from mpiqdcsg.transport import Team


def declare(parser: Parser) -> None:
    parser.add_settings()


def main(arguments: dict[str, Any], team: "Team") -> int:
    from mpiqdcsg.api.solving import with_config
    from mpiqdcsg.engine.execution import execute
    from mpiqdcsg.monitor import failure

    given = with_config(team, arguments.pop("config"), arguments)
    with progress() as show:
        outcome = execute(team, given, show=show)
    message = failure(outcome.summary)
    if team.rank == 0:
        for note in outcome.summary["notes"]:
            print(f"note: {note}")
        if not message:
            print_table(outcome_rows(outcome.summary, outcome.path))
    if message:
        team.raise_together(RunError(f"{message} Its files are in {outcome.path}."))
    return 0
