"""The command line: parse, print, exit status.

A command is a module here with `declare(parser)` and `main(arguments, comm) -> status`. Its top
imports start neither MPI nor numba, so that `--help` is quick.
"""

import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from mpiqdcsg.errors import Error, describe, unknown
from mpiqdcsg.launcher import without_network_drivers

COMMANDS = {
    "run": "solve a problem (the default command)",
    "plan": "predict a run's rounds, bits, time and memory, and start no job",
    "predict": "write a saved model's predictions for a new file",
    "sweep": "run a grid of settings and seeds, and write one table",
    "reproduce": "compute the paper's figures",
    "report": "draw runs or a sweep in one page",
    "audit": "replay a run made with --capture, and check every message that it sent",
}


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # held until the run can act on it, for it would kill a starting job
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    for threads in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(threads, "1")
    # Imports make many objects and little garbage, and every rank pays for the search.
    gc.set_threshold(1_000_000)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a batch job's locale may have no λ
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    comm = None
    try:
        from mpiqdcsg.cli.parser import Parser

        name = words.pop(0) if words and words[0] in COMMANDS else "run"
        command = importlib.import_module(f"{__name__}.{name}")
        parser = Parser(name, COMMANDS)
        command.declare(parser)
        parser.answer_questions(words)

        # Only here is the job wholly ours. A user's script may need UCX for a GPU's memory.
        with without_network_drivers("btl", "pml"):
            from mpiqdcsg.transport import Comm

        with Comm() as comm:
            arguments = comm.run_or_raise_all(lambda: parser.read(_unless_misspelt(name, words)))
            return command.main(arguments, comm)
    except Error as error:
        if comm is None or comm.rank == 0:
            print(describe(error), file=sys.stderr, flush=True)
        return error.status
    except MemoryError:
        print("mpiqdcsg: error: out of memory. Use more hosts, or a smaller job.", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as from `| head`; Python's last flush must not complain either
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 130
    finally:
        gc.freeze()  # spares the last search too, at exit


def _unless_misspelt(name: str, words: list[str]) -> list[str]:
    if name == "run" and words and words[0].isalpha() and not os.path.exists(words[0]):  # noqa: PTH110
        raise unknown("command", words[0], COMMANDS)
    return words
