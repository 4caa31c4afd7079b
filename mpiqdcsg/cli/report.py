"""`mpiqdcsg report DIR…`."""

from typing import TYPE_CHECKING, Any

from mpiqdcsg.cli.parser import Parser
from mpiqdcsg.options import spelt
from mpiqdcsg.reporting.choices import OPTIONS

if TYPE_CHECKING:
    from mpiqdcsg.transport import Comm


def declare(parser: Parser) -> None:
    parser.usage = "%(prog)s DIR [DIR ...] [options]"
    add = parser.add_argument
    add("folders", metavar="DIR", nargs="+", help="a run, a sweep, or a folder that holds some")
    add("--out", metavar="DIR", help="where to write (default: DIR if there is one, else report/)")
    for name, option in OPTIONS.items():
        how: dict[str, Any] = {"metavar": option.metavar}
        if isinstance(option.metavar, tuple):
            how["nargs"] = len(option.metavar)
        elif (metavar := str(option.metavar)).endswith("…"):
            how = {"metavar": metavar[:-1], "nargs": "+", "action": "extend"}
        add(spelt(name), help=option.help, **how)


def main(arguments: dict[str, Any], comm: Comm) -> int:
    def draw() -> None:
        from mpiqdcsg.reporting.compose import report

        made = report(*arguments.pop("folders"), **arguments)
        print(f"The report is {made.page}, with its figures and comparison.csv beside it.")

    comm.run_on_root(draw)
    return 0
