"""One run of an assembled job: its duties, its checkpoints and its results."""

import dataclasses
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mpiqdcsg.engine.assembly import Job
from mpiqdcsg.engine.duties import Every, Pause, Tell
from mpiqdcsg.engine.loop import Clock, Duty, iterate
from mpiqdcsg.engine.summary import summarise
from mpiqdcsg.errors import writing
from mpiqdcsg.interfaces import Array, Rows
from mpiqdcsg.monitor import PAUSES, Gauge, Memory, Monitor, Reading, clipping, failure, verdict
from mpiqdcsg.store import checkpoint, folder
from mpiqdcsg.store.capture import Capture
from mpiqdcsg.store.files import plain, write_json
from mpiqdcsg.store.metrics import MetricsFile, check_metrics

LONG_RUN = 10_000
"""After more rounds than this, a last checkpoint costs little beside running them again."""


@dataclass(frozen=True)
class Snapshot:
    """What a callback is shown at each reading, in the units of `solution.npy`."""

    iteration: int
    agents: Array
    """This rank's agents."""
    X: Array
    """Their answers."""
    mean: Array
    """The mean of all agents' answers."""
    metrics: dict[str, Any]
    """The row of `metrics.csv`."""


Callback = Callable[[Snapshot], object]
Progress = Callable[[int, int | None, float | None], None]
"""Takes the rounds done, the rounds to do if that is known, and the last error measured."""


class Run:
    """Collective throughout. The files are rank 0's."""

    def __init__(self, job: Job, path: Path, name: str, callback: Callback | None) -> None:
        self.job, self.block, self.path, self.callback = job, job.block, path, callback
        self.name, self.clock, self.published = name, Clock(), -1
        self.last, patience = job.limits()
        self.monitor = Monitor(
            Gauge(job.block, job.problem, job.start),
            job.algorithm,
            lambda: self.traffic()[0],
            self.publish,
            job.settings.monitor,
            job.tolerance,
            patience,
        )
        self.capture = Capture(job.channels, path / folder.WIRE) if job.settings.capture else None
        self.metrics: MetricsFile | None = None
        self.earlier = {"setup_bytes": 0, "monitor_bytes": 0}
        """What earlier starts of this run sent beside frames."""

    def restore(self) -> dict[str, Any]:
        """Take up from the checkpoint, if there is one, and return its facts. It writes nothing."""
        path = self.path / folder.CHECKPOINT
        if facts := checkpoint.restore(self.block, path, self.name, self.state()):
            self.clock = Clock(facts["iterations"], facts["seconds"])
            self.monitor.memory = Memory(**facts["monitor"])
            self.published, self.earlier = facts["published"], facts["bytes"]
            self.block.share(lambda: check_metrics(self.path / folder.METRICS, facts["metrics"]))
            if capture := self.capture:
                self.block.share(lambda: capture.check(facts["capture"]))
        return facts

    def open_files(self, facts: dict[str, Any]) -> None:
        """Drop what was written after the checkpoint: first the summary, which vouches for it."""

        def open_metrics() -> None:
            with writing(self.path):
                (self.path / folder.SUMMARY).unlink(missing_ok=True)
            self.metrics = MetricsFile(self.path / folder.METRICS, facts.get("metrics", (0, 0)))

        self.block.share(open_metrics)
        if self.capture:
            self.capture.begin(facts.get("capture", {}))

    def go(self, began: float, signalled: threading.Event, show: Progress | None) -> dict[str, Any]:
        """Run to the end or to a pause, write the results, and return the summary."""
        settings, k = self.job.settings, self.clock.k
        self.setup_sent, self.setup_seconds = self.block.sent, time.monotonic() - began
        durable = bool(settings.checkpoint_every or settings.time_limit or settings.resume)
        duties: list[Duty] = [self.monitor]
        if settings.checkpoint_every:
            duties.append(Every(settings.checkpoint_every, k, self.save))
        if durable or settings.monitor != "off":
            deadline = settings.time_limit and began + settings.time_limit
            duties.append(Pause(self.block, k, self.last, signalled, deadline))
        if show and self.block.rank == 0:
            total = None if self.job.tolerance else self.last
            duties.append(Tell(k, lambda k: show(k, total, self._latest_error())))

        reason = iterate(self.job.algorithm.step, self.clock, self.last, duties)
        self.wall_seconds = time.monotonic() - began - self.setup_seconds
        if reason in PAUSES or (reason != "diverged" and (durable or self.clock.k > LONG_RUN)):
            self.save()
        elif self.capture:
            self.capture.drain()
        return self._finish(reason)

    def state(self) -> dict[str, Rows]:
        agents = self.block.agents
        watched = self.monitor.state.items()
        return self.job.state() | {f"monitor.{n}": Rows(agents, X, len(agents)) for n, X in watched}

    def save(self) -> None:
        if self.capture:
            self.capture.drain()
        facts = {
            "run": self.name,
            "iterations": self.clock.k,
            "seconds": self.clock.seconds,
            "monitor": dataclasses.asdict(self.monitor.memory),
            "published": self.published,
            "bytes": self.other_bytes(),
            "metrics": self.block.share(lambda: self.metrics and self.metrics.mark()),
            "capture": self.capture.lengths if self.capture else {},
        }
        checkpoint.save(self.block, self.path / folder.CHECKPOINT, self.state(), facts)

    def traffic(self) -> tuple[int, int]:
        """The bits on the busiest link, and the most values that one agent has clipped."""
        channels = self.job.channels
        mine = [
            channels.most_bits,
            max((tally[:, 0].max() for tally in channels.clipping), default=0),
        ]
        bits, clipped = self.block.max(np.array([mine], float))
        return int(bits), int(clipped)

    def other_bytes(self) -> dict[str, int]:
        """What all ranks have put into set-up, and into measuring."""
        mine = (self.setup_sent, self.block.sent - self.setup_sent)
        totals = np.sum(self.block.everyone(mine), axis=0).tolist()
        return {
            name: sent + more
            for (name, sent), more in zip(self.earlier.items(), totals, strict=True)
        }

    def publish(self, k: int, reading: Reading) -> bool:
        """Write a row of metrics. Returns whether the callback asked to stop, on any rank."""
        bits, clipped = self.traffic()
        row = {"iteration": k, **reading.metrics, "bits": bits, "clipped": clipped}
        row["seconds"] = round(self.clock.seconds, 6)
        self.published = k
        if self.metrics:
            self.metrics.append(row)
        if not self.callback:
            return False
        units = self.job.problem.to_user
        X, mean = units(self.job.algorithm.answer().copy()), units(reading.mean[None].copy())[0]
        stop = self.callback(Snapshot(k, self.block.agents.copy(), X, mean, row))
        return any(self.block.everyone(stop is True or stop is np.True_))

    def close(self) -> None:
        if self.metrics:
            self.metrics.file.close()
        if self.capture:
            self.capture.close()

    def _latest_error(self) -> float | None:
        return self.monitor.latest and self.monitor.latest[1].error

    def _finish(self, reason: str) -> dict[str, Any]:
        job, block, k = self.job, self.block, self.clock.k
        reading, X = self.monitor.reading(k), job.algorithm.answer()
        if self.published != k:
            self.publish(k, reading)
        clipped, share = clipping(block, job.channels.clipping, k)
        reason = verdict(self.monitor, k, reason, share if job.channels.clipping else None)
        path, shape = self.path / folder.SOLUTION, (block.total, job.problem.dim)
        facts = {
            "iterations": k,
            "most_iterations": self.last,
            "stop_reason": reason,
            "bits_per_link": self.traffic()[0],
            "clipped": clipped,
            **self.other_bytes(),
            "state_sha256": block.gather(
                [(block.agents, job.problem.to_user(X))],
                lambda blocks: folder.write_solution(path, shape, blocks),
            ),
            "seconds": self.clock.seconds,
            "setup_seconds": self.setup_seconds,
            "wall_seconds": self.wall_seconds,
        }
        summary = block.share(lambda: plain(summarise(job, self.path, reading, facts)))
        if not failure(summary):
            summary |= plain(job.problem.conclude(block, X, reading.mean, self.path))
        block.share(lambda: write_json(self.path / folder.SUMMARY, summary))
        return summary
