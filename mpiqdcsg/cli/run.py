"""`mpiqdcsg [run]`."""

from typing import TYPE_CHECKING, Any

from mpiqdcsg.cli.display import outcome_rows, print_table, progress
from mpiqdcsg.cli.parser import Parser
from mpiqdcsg.errors import RunError

if TYPE_CHECKING:
    from mpiqdcsg.transport import Comm


def declare(parser: Parser) -> None:
    parser.add_settings()


def main(arguments: dict[str, Any], comm: Comm) -> int:
    from mpiqdcsg.api.solving import with_config
    from mpiqdcsg.engine.execution import execute
    from mpiqdcsg.store.summary import failure

    given = with_config(comm, arguments.pop("config"), arguments)
    with progress() as show:
        outcome = execute(comm, given, show=show)
    message = failure(outcome.summary)
    if comm.rank == 0:
        for note in outcome.summary["notes"]:
            print(f"note: {note}")
        if not message:
            print_table(outcome_rows(outcome.summary, outcome.path))
    if message:
        comm.raise_on_all(RunError(f"{message} Its files are in {outcome.path}."))
    return 0
