"""`mpiqdcsg audit DIR`."""

from typing import TYPE_CHECKING, Any

from mpiqdcsg.cli.parser import Parser

if TYPE_CHECKING:
    from mpiqdcsg.transport import Comm


def declare(parser: Parser) -> None:
    parser.add_argument("path", metavar="DIR", help="a run that was made with --capture")
    for name in ("data", "test", "graph", "weights", "start"):
        parser.add_argument(f"--{name}", metavar="PATH", help="where that file is now, if it moved")


def main(arguments: dict[str, Any], comm: Comm) -> int:
    from mpiqdcsg.experiments.audit import audit

    found = comm.run_on_root(lambda: audit(**arguments))
    if comm.rank == 0:
        print(
            f"{arguments['path']} passes the audit: all {found.frames:,} frames of "
            f"{found.rounds:,} rounds ({found.bytes:,} bytes) and the solution match the replay."
        )
    return 0
