"""What a round costs the busiest rank, found by running that rank alone with the real code.

Its neighbours are absent, so its iterates mean nothing. It therefore runs the paper's problem,
which no values can upset, and the time of the user's own gradient is put in afterwards.
"""

import time
import timeit
import tracemalloc
from collections import Counter
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from mpiqdcsg.controls.averaging import GlobalAveraging, average
from mpiqdcsg.engine.assembly import Job, build_job, build_problem
from mpiqdcsg.engine.loop import Clock, iterate
from mpiqdcsg.experiments.plan.job import LoneRank, PlannedJob, gradient_seconds, least_seconds
from mpiqdcsg.interfaces import Array, Network
from mpiqdcsg.link import Link, wire_bytes
from mpiqdcsg.settings.controlling import averaging_codec
from mpiqdcsg.stopping import StopReason
from mpiqdcsg.transport.partition import place

MOST_NUMBERS = 1 << 22
"""A rank that decodes more in a round is timed with shorter vectors, and the cost is scaled."""


@dataclass(frozen=True)
class Cost:
    """Means over rounds."""

    compute: float
    exchange: float
    """Both in seconds."""
    messages: float
    wire_bytes: float
    """What the rank sends, headers included."""
    link_bits: float
    """The frames on one link."""

    @property
    def seconds(self) -> float:
        return self.compute + self.exchange

    def plus(self, other: Cost, share: float = 1.0) -> Cost:
        names = (field.name for field in fields(self))
        return Cost(*(getattr(self, name) + share * getattr(other, name) for name in names))

    @classmethod
    def of_sending(cls, messages: Array, link: Link) -> Cost:
        return cls(0, link.seconds(messages), len(messages), wire_bytes(messages), 0)


FREE = Cost(0, 0, 0, 0, 0)


class CostModel:
    def __init__(self, planned: PlannedJob, link: Link) -> None:
        self.planned, self.link = planned, link
        order = planned.network.order
        ranks = place(order, planned.ranks)
        busiest, streams = _busiest(planned.network, ranks)
        self.part = LoneRank(order, ranks, busiest)
        self.held = len(self.part.agents)
        self.dim = min(planned.dim, max(1, MOST_NUMBERS // (self.held + streams)))
        self.scale = planned.dim / self.dim

        self.settings = replace(planned.settings, dim=self.dim, start=None, average_every=None)
        self.extra_seconds = 0.0
        """How much longer the user's gradient takes than the paper's."""
        if planned.own:
            self.settings = replace(
                self.settings,
                data=None,
                objective=None,
                algorithm=planned.method.algorithm,
                batch=1 if planned.own.sampled else "full",
            )
            papers = gradient_seconds(
                build_problem(self.part, planned.network, self.settings), self.held
            )
            own = self.held * planned.gradient_seconds(planned.settings.batch)
            self.extra_seconds = own - papers * self.scale
        # Some kernels are first needed in later rounds, and compiling them must not be timed.
        iterate(self.job(dim=min(self.dim, 2)).algorithm, Clock(), 70)

    def job(self, **changes: Any) -> Job:
        network, settings = self.planned.network, replace(self.settings, **changes)
        return build_job(self.part, network, settings, build_problem)

    def cost(self, rounds: int, seconds: float, **changes: Any) -> Cost:
        """From at most this many rounds, and about this many seconds."""
        job = self.job(**changes)
        algorithm, clock = job.algorithm, Clock()
        iterate(algorithm, clock, 1)  # the first round finds no memory in place
        before = job.channels.sent[0]

        def run() -> None:
            began = time.process_time()
            while clock.k < 3 or (clock.k < rounds and time.process_time() - began < seconds):
                last = max(3, min(rounds, clock.k * 3 // 2))
                if iterate(algorithm, clock, last) is StopReason.ALGORITHM:
                    break

        # timeit holds off the garbage collector, one pass of which can outlast all these rounds.
        spent = timeit.timeit(run, timer=time.process_time, number=1)
        timed = max(1, clock.k - 1)
        compute = spent / timed * self.scale

        longer = self.frame_bytes(job) / self.frame_bytes(job, self.dim)
        bits = 8 * longer * float((job.channels.sent[0] - before).max(initial=0)) / timed
        cost = Cost(
            max(0.0, compute + self.extra_seconds * job.settings.local_steps), 0, 0, 0, bits
        )

        # Counting messages takes time of its own, so other rounds serve for that.
        exchanges: Counter[tuple[int, ...]] = Counter()
        job.channels.observe(lambda channel: exchanges.update([tuple(channel.traffic())]))
        iterate(algorithm, clock, clock.k + (counted := min(timed, 300)))
        for messages, count in exchanges.items():
            sending = Cost.of_sending(np.array(messages) * longer, self.link)
            cost = cost.plus(sending, count / counted)
        if period := self.planned.settings.average_every:
            cost = cost.plus(self._averaging, 1 / period)
        return cost

    def frame_bytes(self, job: Job, dim: int | None = None) -> int:
        """The length of the job's main frame, by default at the planned dimension."""
        format = next(iter(job.channels.opened.values())).codec.format
        format = replace(format, dim=format.dim - self.dim + (dim or self.planned.dim), slots=0)
        return job.method.codec(format).frame_bytes(job.method.bits[0])

    def memory(self) -> float:
        """The bytes of the rank's vectors and frames at their peak, a measurement's among them."""

        def run() -> None:
            job = self.job(average_every=self.planned.settings.average_every and 2)
            iterate(job.algorithm, Clock(), 2)
            job.evaluator().measure(job.algorithm.answer())

        run()  # so that loading kernels is not counted
        tracemalloc.start()
        try:
            run()
            return tracemalloc.get_traced_memory()[1] * self.scale
        finally:
            tracemalloc.stop()

    @cached_property
    def _averaging(self) -> Cost:
        """Each depth of the tree waits for the one before it, on the way up and on the way down."""
        job, codec = self.job(), averaging_codec(self.planned.method)
        tree = GlobalAveraging(1, codec).tree(job.algorithm.setup)
        compute = least_seconds(lambda k: average(tree, job.algorithm.X, k)) * self.scale
        length = self.planned.dim * np.dtype(codec).itemsize
        peers = len(job.channels.streams.target_ranks)
        hop, frames = Cost.of_sending(np.full(peers, length), self.link), min(2, tree.height)
        waiting = 2 * tree.height * hop.exchange
        return Cost(compute, waiting, frames * peers, frames * hop.wire_bytes, 8 * frames * length)


def _busiest(network: Network, ranks: Array) -> tuple[int, int]:
    """The rank that sends the most frames to other ranks, and how many."""
    apart = ranks[network.sources] != ranks[network.targets]
    copies = np.unique(network.sources[apart] << 32 | ranks[network.targets[apart]])
    counts = np.bincount(ranks[copies >> 32], minlength=1)
    return int(counts.argmax()), int(counts.max())
