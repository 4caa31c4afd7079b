"""Spreads independent tasks over the ranks, the cores, or the tasks of a Slurm job array."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool

from mpiqdcsg.errors import InputError, RunError
from mpiqdcsg.interfaces import Comm
from mpiqdcsg.launcher import size_variable


def spread[Task, Answer](
    comm: Comm,
    work: Callable[[Task], Answer],
    tasks: Sequence[Task],
    jobs: int | None,
    tell: Callable[[int, int], None],
) -> list[Answer]:
    """Collective. Each task's answer, in order. `tell(done, total)` follows rank 0's share."""
    mine = tasks[comm.rank :: comm.size]
    # A process that a launcher's rank spawned would take itself for that rank.
    launched = comm.size > 1 or size_variable() is not None
    processes = 1 if launched else min(jobs or os.process_cpu_count() or 1, len(mine))

    def in_turn() -> list[Answer]:
        answers = []
        for task in mine:
            answers.append(work(task))
            if comm.rank == 0:
                tell(len(answers), len(mine))
        return answers

    if processes > 1:
        return _in_processes(work, mine, processes, tell)
    shares = comm.allgather(comm.run_or_raise_all(in_turn))
    return [shares[n % comm.size][n // comm.size] for n in range(len(tasks))]


def array_share(environment: Mapping[str, str]) -> slice:
    """Which of a grid's runs fall to this task of a Slurm job array. Outside one, all do."""
    if "SLURM_ARRAY_TASK_ID" not in environment:
        return slice(None)
    try:
        task, first, last, count = (
            int(environment[f"SLURM_ARRAY_TASK_{name}"]) for name in ("ID", "MIN", "MAX", "COUNT")
        )
        ids = range(first, last + 1, int(environment.get("SLURM_ARRAY_TASK_STEP", 1)))
        if len(ids) == count:
            return slice(ids.index(task), None, count)
    except KeyError, ValueError:
        pass
    raise InputError(
        "the variables SLURM_ARRAY_TASK_ID, _MIN, _MAX, _STEP and _COUNT do not describe one range "
        "of tasks, so the grid cannot be shared out. Submit a range, such as --array=0-15: "
        "finished runs are skipped."
    )


def _in_processes[Task, Answer](
    work: Callable[[Task], Answer],
    tasks: Sequence[Task],
    processes: int,
    tell: Callable[[int, int], None],
) -> list[Answer]:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(processes, context, _begin, (dict(os.environ),)) as pool:
        try:
            futures = [pool.submit(work, task) for task in tasks]
            for done, future in enumerate(as_completed(futures), 1):
                future.result()
                tell(done, len(tasks))
        except BrokenProcessPool:
            raise RunError(
                "a worker process died, perhaps for lack of memory. Try again with fewer --jobs. "
                'From Python, call sweep under `if __name__ == "__main__":`.'
            ) from None
        except BaseException:
            pool.kill_workers()
            raise
    return [future.result() for future in futures]


def _begin(environment: dict[str, str]) -> None:
    """A started MPI adds variables behind Python's back, which would tie a worker to its parent's
    job. The parent's `os.environ` dates from before that."""
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_follow_parent, daemon=True).start()


def _follow_parent() -> None:
    """A worker that outlived a killed parent would keep its run's folder locked."""
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(1)
