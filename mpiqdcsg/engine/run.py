"""One run of an assembled job: its hooks, its checkpoints and its results."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mpiqdcsg.engine.assembly import Job, save_rows
from mpiqdcsg.engine.hooks import PauseHook, PeriodicHook, ProgressHook
from mpiqdcsg.engine.loop import Clock, Hook
from mpiqdcsg.engine.monitoring import Monitoring
from mpiqdcsg.engine.resume import check_same_objective
from mpiqdcsg.engine.summary import summarise
from mpiqdcsg.engine.traffic import Traffic
from mpiqdcsg.errors import writing
from mpiqdcsg.interfaces import Array, KeyedRows
from mpiqdcsg.monitor import Clipping, Measurement, final_status
from mpiqdcsg.stopping import StopReason
from mpiqdcsg.store import checkpoint, folder
from mpiqdcsg.store.capture import Capture
from mpiqdcsg.store.files import FORMAT, plain, write_json
from mpiqdcsg.store.metrics import MetricsFile, check_metrics
from mpiqdcsg.store.summary import Summary

LONG_RUN = 10_000
"""After more rounds than this, a last checkpoint costs little beside running them again."""


@dataclass(frozen=True)
class Snapshot:
    """What a callback is shown at each measurement, in the units of `solution.npy`."""

    iteration: int
    agents: Array
    """This rank's agents."""
    X: Array
    """Their answers."""
    mean: Array
    """The mean of all agents' answers."""
    metrics: dict[str, Any]
    """The row of `metrics.csv`."""


type Callback = Callable[[Snapshot], object]
type Progress = Callable[[int, int | None, float | None], None]
"""Takes the rounds done, the rounds to do if that is known, and the last error measured."""


class Run:
    """Collective throughout. The files are rank 0's."""

    def __init__(self, job: Job, path: Path, name: str, callback: Callback | None) -> None:
        self.job, self.partition, self.path, self.callback = job, job.partition, path, callback
        self.comm, self.name, self.clock, self.published = job.partition.comm, name, Clock(), -1
        self.monitor = Monitoring(job, self.publish, callback is not None)
        self.last, self.setup_bits = self.monitor.last, job.channels.busiest_on_tree()[0]
        self.capture = None
        if job.settings.capture:
            self.capture = Capture(job.channels, path / folder.WIRE, job.has_sums)
        self.saving_sent, self.traffic = 0, Traffic(job)
        self.metrics: MetricsFile | None = None
        self.earlier = {"setup_bytes": 0, "monitor_bytes": 0, "result_bytes": 0}
        """What earlier starts of this run sent beside frames."""

    def restore(self) -> checkpoint.Facts | None:
        """Take up from the checkpoint, if there is one, and return its facts. It writes nothing."""
        path = self.path / folder.CHECKPOINT
        if facts := checkpoint.restore(self.partition, path, self.name, self.state()):
            self.clock = Clock(facts["iterations"], facts["seconds"])
            self.monitor.resume(facts, self.clock.k)
            self.published, self.earlier = facts["published"], self.earlier | facts["bytes"]
            self.comm.run_collective(
                lambda: check_same_objective(self.job, self._mean(), facts.get("slope"), self.path)
            )
            self.comm.run_on_root(
                lambda: check_metrics(self.path / folder.METRICS, facts["metrics"])
            )
            if capture := self.capture:
                self.comm.run_on_root(lambda: capture.check(facts["capture"]))
        return facts

    def open_files(self, facts: checkpoint.Facts | None) -> None:
        """Drop what was written after the checkpoint: first the summary, which vouches for it."""

        def open_metrics() -> None:
            with writing(self.path):
                (self.path / folder.SUMMARY).unlink(missing_ok=True)
            mark, terms = facts["metrics"] if facts else (0, 0), self.job.problem.terms
            self.metrics = MetricsFile(
                self.path / folder.METRICS, mark, terms.columns if terms else ()
            )

        self.comm.run_on_root(open_metrics)
        if self.capture:
            self.capture.begin(facts["capture"] if facts else {}, bool(facts))

    def go(self, began: float, signalled: threading.Event, show: Progress | None) -> Summary:
        """Run to the end or to a pause, write the results, and return the summary."""
        settings, k = self.job.settings, self.clock.k
        self.setup_sent, self.setup_seconds = self.comm.sent, time.monotonic() - began
        self.loop_sent: int | None = None
        durable = bool(settings.checkpoint_every or settings.time_limit or settings.resume)
        hooks: list[Hook] = []
        if settings.checkpoint_every:
            hooks.append(PeriodicHook(settings.checkpoint_every, k, self.save))
        if durable or settings.monitor != "off":
            deadline = settings.time_limit and began + settings.time_limit
            answer = self.job.algorithm.answer
            hooks.append(PauseHook(self.comm, answer, k, self.last, signalled, deadline))
        if show and self.comm.rank == 0:
            total = None if self.job.tolerance else self.last
            hooks.append(ProgressHook(k, lambda k: show(k, total, self.monitor.error)))

        reason = self.monitor.iterate(self.clock, self.last, *hooks)
        self.loop_sent = self.comm.sent - self.saving_sent
        self.wall_seconds = time.monotonic() - began - self.setup_seconds
        if reason.paused or (
            reason != StopReason.DIVERGED and (durable or self.clock.k > LONG_RUN)
        ):
            self.save()
        elif self.capture:
            self.capture.drain()
        return self._finish(reason)

    def state(self) -> dict[str, KeyedRows]:
        return self.job.state() | self.monitor.state()

    def save(self) -> None:
        if self.capture:
            self.capture.drain()
        facts: checkpoint.Facts = {
            "run": self.name,
            "iterations": self.clock.k,
            "seconds": self.clock.seconds,
            **self.monitor.facts(),  # type: ignore[typeddict-item]
            "published": self.published,
            "bytes": self.other_bytes(),
            "metrics": self.comm.run_on_root(
                lambda: self.metrics.mark() if self.metrics else (0, 0)
            ),
            "capture": self.capture.lengths if self.capture else {},
        }
        if self.job.settings.objective is not None:
            facts["slope"] = self.monitor.evaluator.slope(self._mean())
        before, root = self.comm.sent, self.partition.agents == self.job.sums.tree.root
        answer = self.job.problem.to_user(self.job.algorithm.answer()[root])
        state = self.state() | {
            checkpoint.ANSWER: KeyedRows(self.partition.agents[root], answer, len(answer))
        }
        checkpoint.save(self.partition, self.path / folder.CHECKPOINT, state, facts)
        self.saving_sent += self.comm.sent - before

    def clipped(self) -> int:
        """The most values that one agent has clipped."""
        tallies = [channel.clipping() for channel in self.job.channels.opened.values()]
        most = [tally[:, 0].max() for tally in tallies if tally is not None]
        return int(self.partition.max(np.array(most))) if most else 0

    def other_bytes(self) -> dict[str, int]:
        """What all ranks have sent beside frames: to launch, between rounds, and to write files."""
        launch, everything = self.setup_sent, self.comm.sent
        results = self.saving_sent if self.loop_sent is None else everything - self.loop_sent
        totals = self.comm.total([launch, everything - launch - results, results])
        return {
            name: sent + more
            for (name, sent), more in zip(self.earlier.items(), totals, strict=True)
        }

    def publish(self, k: int, measurement: Measurement) -> bool:
        """Write a row of metrics. Returns whether the callback asked to stop, on any rank."""
        row = {"iteration": k, **measurement.metrics, **self.traffic.row(k)}
        row["clipped"] = self.clipped()
        row["seconds"] = round(self.clock.seconds, 6)
        self.published = k
        if self.metrics:
            self.metrics.append(row)
        if not self.callback:
            return False
        units = self.job.problem.to_user
        X, mean = units(self.job.algorithm.answer().copy()), units(measurement.mean[None].copy())[0]
        stop = self.callback(Snapshot(k, self.partition.agents.copy(), X, mean, row))
        return any(self.comm.allgather(stop is True or stop is np.True_))

    def close(self) -> None:
        if self.metrics:
            self.metrics.file.close()
        if self.capture:
            self.capture.close()

    def _mean(self) -> Array:
        return self.partition.sum(self.job.algorithm.answer()) / self.partition.total

    def _finish(self, reason: StopReason) -> Summary:
        job, k, path = self.job, self.clock.k, self.path
        self.found = found = self.monitor.final(k)
        X, evaluator = job.algorithm.answer(), job.evaluator()
        if self.published != k:
            self.publish(k, found)
        clipping = Clipping.of(job.channels, k)
        reason = final_status(evaluator, X, found, job.tolerance, reason, clipping)
        worse_than = None
        if reason is StopReason.ITERATIONS and job.settings.iterations is None:
            worse_than = evaluator.useless(found.metrics["objective"])
            reason = StopReason.NOT_CONVERGED if worse_than else reason
        (bits, messages), agreed = job.channels.busiest(), job.algorithm.report is not None
        solution = job.partition, path / folder.SOLUTION, job.problem.to_user(X), agreed
        facts = {
            "iterations": k,
            "most_iterations": self.last,
            "stop_reason": reason.value,
            "bits_per_link": bits,
            "messages_per_link": messages,
            "setup_bits_per_link": self.setup_bits,
            "state_sha256": save_rows(*solution),
            "seconds": self.clock.seconds,
            "setup_seconds": self.setup_seconds,
            "wall_seconds": self.wall_seconds,
        }
        if job.problem.terms and reason is not StopReason.DIVERGED:
            facts["signature"] = evaluator.slope(self._mean())
        scores = {} if reason.status else job.problem.conclude(job.partition, X, found.mean, path)
        facts |= self.other_bytes()

        def write() -> Summary:
            summary = summarise(job, path, found, clipping, worse_than, facts)
            if local := scores.pop("local", None):
                write_json(path / folder.LOCAL, plain({"format": FORMAT, "agents": local}))
            summary.update(plain(scores))
            write_json(path / folder.SUMMARY, summary)
            return summary

        return self.comm.run_on_root(write)
