"""`mpiqdcsg predict DIR FILE`."""

import csv
import io
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpiqdcsg.cli.parser import Parser
from mpiqdcsg.errors import InputError

if TYPE_CHECKING:
    from mpiqdcsg.transport import Comm


def declare(parser: Parser) -> None:
    parser.add_argument("run", metavar="DIR", help="a finished run on data")
    parser.add_argument("data", metavar="FILE", nargs="?", default=None, help="the rows to predict")
    parser.add_argument("--data", dest="named", metavar="FILE", help="the same")
    parser.add_argument("--out", metavar="FILE", help="a new CSV file (default: standard output)")


def main(arguments: dict[str, Any], comm: Comm) -> int:
    comm.run_on_root(lambda: _predict(**arguments))
    return 0


def _predict(run: str, data: str | None, named: str | None = None, out: str | None = None) -> None:
    from mpiqdcsg.problems.linear import Model

    if (source := data or named) is None:
        raise InputError("give the file to predict: mpiqdcsg predict DIR FILE")
    model, text = Model.read(Path(run).expanduser()), io.StringIO()
    with warnings.catch_warnings(record=True) as notes:
        csv.writer(text, lineterminator="\n").writerows(model.rows(source))
    for note in notes:
        print(f"note: {note.message}", file=sys.stderr)
    if out is None:
        sys.stdout.write(text.getvalue())
        return
    try:
        with Path(out).expanduser().open("x", encoding="utf-8", newline="") as file:
            file.write(text.getvalue())
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}. Give another --out.") from None
