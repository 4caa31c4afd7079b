"""Which stop test and which observer a job gets, and the measurement that it ends with."""

import math
from collections.abc import Callable
from dataclasses import asdict, fields, replace
from functools import cached_property
from typing import Any

from mpiqdcsg.engine.assembly import Job
from mpiqdcsg.engine.loop import Clock, Hook, iterate
from mpiqdcsg.interfaces import KeyedRows
from mpiqdcsg.monitor import Evaluator, GossipStop, InformedStop, Measurement, Observer, StopTest
from mpiqdcsg.monitor.observer import LONG
from mpiqdcsg.monitor.status import is_converged
from mpiqdcsg.stopping import StopReason

TEST_BITS = 50
"""About what the stop test of a gossip method costs, for each coordinate."""

type Publish = Callable[[int, Measurement], bool]


class Monitoring:
    """Collective throughout. With a `callback`, every rank is shown every row."""

    def __init__(self, job: Job, publish: Publish, callback: bool = False) -> None:
        self.job, self.callback, every = job, callback, job.settings.monitor
        asked = callback or isinstance(every, int) or job.partition.comm.size == 1
        cheap = not job.tolerance or job.problem.dim <= LONG
        self.observing = every != "off" and (asked or (job.settings.on_paper and cheap))
        self.last, patience = job.limits()
        silent = self.observing or every == "off"
        self.stop = _stop_test(job, patience, (lambda *_: None) if silent else publish)
        self.observer = None
        if self.observing:
            self.observer = Observer(
                self.evaluator,
                job.algorithm,
                lambda: job.channels.busiest()[0],
                publish,
                every if isinstance(every, int) else None,
                guarding=self.stop is None,
            )
        self.parts = {"stop": self.stop, "monitor": self.observer}

    @cached_property
    def evaluator(self) -> Evaluator:
        """Its sums go straight between the ranks."""
        job = self.job
        if job.algorithm.residual:  # the problem's optimum is not the one that it seeks
            return job.evaluator()
        optimum = job.problem.optimum()
        if self.callback and job.settings.data is not None:
            optimum = job.partition.comm.run_on_root(job.problem.optimum)
        return job.evaluator(optimum=optimum)

    def iterate(self, clock: Clock, last: int, *hooks: Hook) -> StopReason:
        own = [part for part in self.parts.values() if part]
        reason = iterate(self.job.algorithm, clock, last, [*own, *hooks])
        if self.stop and self.job.tolerance and not reason.cut_short:
            found = self.stop.conclude(clock.k)
            if is_converged(found, self.job.tolerance):
                algorithm = self.job.algorithm
                self.job.problem.infer(self.job.sums, algorithm.answer(), algorithm.curvature)
        return reason

    def final(self, k: int) -> Measurement:
        """The error is the stop test's, if it has just been made."""
        job, X = self.job, self.job.algorithm.answer()
        agreed, tested = job.algorithm.report is not None, _at(k, self.stop)
        if tested and job.problem.terms:
            errors = self.evaluator.errors(
                job.problem.to_user(tested.mean[None])[0], tested.metrics["consensus_error"] or 0.0
            )
            return replace(tested, metrics=tested.metrics | errors)
        if tested and agreed and not self.observing:
            objective = job.evaluator().objective(tested.mean)
            return replace(tested, metrics=tested.metrics | {"objective": objective})
        found = _at(k, self.observer) if tested or not self.evaluator.certifier else None
        found = found or self.evaluator.measure(X, job.tolerance or 0.0, not tested, agreed)
        return replace(tested, mean=found.mean, metrics=found.metrics) if tested else found

    @property
    def error(self) -> float | None:
        """The last that was measured."""
        latest = [part.latest for part in self.parts.values() if part and part.latest]
        return max(latest, key=lambda pair: pair[0])[1].error if latest else None

    def state(self) -> dict[str, KeyedRows]:
        arrays = self.stop.state if self.stop else {}
        return self.job.keyed({f"stop.{name}": rows for name, rows in arrays.items()})

    def facts(self) -> dict[str, Any]:
        memories = {name: asdict(part.memory) for name, part in self.parts.items() if part}
        return memories | {"known": self.job.sums.known}

    def resume(self, facts: Any, k: int) -> None:
        """Another layout, or other stop rules, may have parts that the checkpoint lacks."""
        self.job.sums.known.update(facts.get("known", {}))
        for name, part in self.parts.items():
            if part:
                saved, memory = facts.get(name) or {"due": k}, part.memory
                kept = {f.name: saved[f.name] for f in fields(memory) if f.name in saved}
                part.memory = replace(memory, **kept)  # type: ignore[type-var]


def _stop_test(job: Job, patience: float, publish: Callable[..., object]) -> StopTest | None:
    if not (job.algorithm.report or job.tolerance):
        return None
    evaluator = job.evaluator(job.sums)
    common = job.sums, evaluator, job.algorithm, job.tolerance or 0.0, patience, publish
    if job.algorithm.report:
        return InformedStop(*common)
    test_rounds = math.ceil(20 * TEST_BITS / min(job.method.bits[0] or 32, 8))
    # Prices, and answers on a corner, may stand still long before the end, or never move at all.
    return GossipStop(*common, min(test_rounds, 32) if job.problem.terms else test_rounds)


def _at(k: int, part: StopTest | Observer | None) -> Measurement | None:
    return part.latest[1] if part and part.latest and part.latest[0] == k else None
