"""What a round costs the busiest rank, found by playing that rank's part with the real code.

Its neighbours are absent, so its iterates mean nothing. It therefore plays the paper's problem,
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

from mpiqdcsg.controls.averaging import Tree
from mpiqdcsg.engine.assembly import Job, equip, pose
from mpiqdcsg.engine.loop import Clock, iterate
from mpiqdcsg.experiments.plan.link import Link, wire_bytes
from mpiqdcsg.experiments.plan.model import Model, Part, gradient_seconds, least_seconds
from mpiqdcsg.gossip import Channel
from mpiqdcsg.gossip.layout import Layout
from mpiqdcsg.interfaces import Array, Network
from mpiqdcsg.monitor import Gauge
from mpiqdcsg.settings.controlling import averaging_codec

MOST_NUMBERS = 1 << 22
"""A rank that decodes more in a round rehearses with shorter vectors, and the cost is scaled."""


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

    def plus(self, other: "Cost", share: float = 1.0) -> "Cost":
        names = (field.name for field in fields(self))
        return Cost(*(getattr(self, name) + share * getattr(other, name) for name in names))

    @classmethod
    def of_sending(cls, messages: Array, link: Link) -> "Cost":
        return cls(0, link.seconds(messages), len(messages), wire_bytes(messages), 0)


FREE = Cost(0, 0, 0, 0, 0)


class Rehearsal:
    def __init__(self, model: Model, link: Link) -> None:
        self.model, self.link = model, link
        order = model.network.order
        ranks = np.empty(len(order), np.int64)
        for rank, agents in enumerate(np.array_split(order, model.ranks)):
            ranks[agents] = rank
        busiest, streams = _busiest(model.network, ranks)
        self.part = Part(order, ranks, busiest)
        self.held = len(self.part.agents)
        self.dim = min(model.dim, max(1, MOST_NUMBERS // (self.held + streams)))
        self.scale = model.dim / self.dim

        self.settings = replace(model.settings, dim=self.dim, start=None, average_every=None)
        self.dearer = 0.0
        """How much longer the user's gradient takes than the one rehearsed."""
        if model.own:
            self.settings = replace(
                self.settings,
                data=None,
                objective=None,
                algorithm=model.method.algorithm,
                batch=1 if model.own.sampled else "full",
            )
            rehearsed = gradient_seconds(pose(self.part, model.network, self.settings), self.held)
            own = self.held * model.gradient_seconds(model.settings.batch)
            self.dearer = own - rehearsed * self.scale
        # Some kernels are first needed in later rounds, and compiling them must not be timed.
        iterate(self.job(dim=min(self.dim, 2)).algorithm.step, Clock(), 70, [])

    def job(self, **changes: Any) -> Job:
        network, settings = self.model.network, replace(self.settings, **changes)
        return equip(self.part, network, settings, lambda: pose(self.part, network, settings))

    def cost(self, rounds: int, seconds: float, **changes: Any) -> Cost:
        """From at most this many rounds, and about this many seconds."""
        job = self.job(**changes)
        step, clock = job.algorithm.step, Clock()
        iterate(step, clock, 1, [])  # the first round finds no memory in place
        sends: list[tuple[Channel, Array, int]] = []
        for channel in job.channels.opened.values():
            channel.observer = lambda c: sends.append((c, c.route.live_out, c.route.length))
        before = job.channels.sent

        def play() -> None:
            began = time.process_time()
            while clock.k < 3 or (clock.k < rounds and time.process_time() - began < seconds):
                iterate(step, clock, max(3, min(rounds, clock.k * 3 // 2)), [])

        # timeit holds off the garbage collector, one pass of which can outlast all these rounds.
        spent = timeit.timeit(play, timer=time.process_time, number=1)
        played = clock.k - 1
        compute = spent / played * self.scale

        longer = self.frame_bytes(job) / max(1, _main(job).layout.length)
        bits = 8 * longer * float((job.channels.sent - before).max(initial=0)) / played
        cost = Cost(max(0.0, compute + self.dearer * job.settings.local_steps), 0, 0, 0, bits)
        distinct = {(id(live), length): (channel, live) for channel, live, length in sends}
        for key, count in Counter((id(live), length) for _, live, length in sends).items():
            messages = _frames_by_rank(*distinct[key]) * key[1] * longer
            cost = cost.plus(Cost.of_sending(messages, self.link), count / played)
        if period := self.model.settings.average_every:
            cost = cost.plus(self._averaging, 1 / period)
        return cost

    def frame_bytes(self, job: Job) -> int:
        """The length of a rehearsed job's main frame, at the planned dimension."""
        channel = _main(job)
        if self.dim == self.model.dim:
            return channel.layout.length
        format = channel.codec.format
        format = replace(format, dim=format.dim + self.model.dim - self.dim, slots=0)
        return Layout(job.method.codec(format), channel.layout.bits).length

    def memory(self) -> float:
        """The bytes of the rank's vectors and frames at their peak, a reading's among them."""

        def play() -> None:
            job = self.job(average_every=self.model.settings.average_every and 2)
            iterate(job.algorithm.step, Clock(), 2, [])
            Gauge(job.block, job.problem, job.start).read(job.algorithm.answer())

        play()  # so that loading kernels is not counted
        tracemalloc.start()
        try:
            play()
            return tracemalloc.get_traced_memory()[1] * self.scale
        finally:
            tracemalloc.stop()

    @cached_property
    def _averaging(self) -> Cost:
        """Each depth of the tree waits for the one before it, on the way up and on the way down."""
        job, codec = self.job(), averaging_codec(self.model.method)
        tree = Tree(job.algorithm.setup, codec)
        compute = least_seconds(lambda k: tree.average(job.algorithm.X, k)) * self.scale
        length = self.model.dim * np.dtype(codec).itemsize
        peers = len(job.channels.streams.target_ranks)
        hop, frames = Cost.of_sending(np.full(peers, length), self.link), min(2, tree.height)
        waiting = 2 * tree.height * hop.exchange
        return Cost(compute, waiting, frames * peers, frames * hop.wire_bytes, 8 * frames * length)


def _main(job: Job) -> Channel:
    return next(iter(job.channels.opened.values()))


def _busiest(network: Network, ranks: Array) -> tuple[int, int]:
    """The rank that sends the most frames to other ranks, and how many."""
    apart = ranks[network.sources] != ranks[network.targets]
    copies = np.unique(network.sources[apart] << 32 | ranks[network.targets[apart]])
    counts = np.bincount(ranks[copies >> 32], minlength=1)
    return int(counts.argmax()), int(counts.max())


def _frames_by_rank(channel: Channel, live: Array) -> Array:
    """How many frames go to each rank that gets any, given which outward links are live."""
    streams = channel.streams
    copies = np.unique(streams.copy_of_link[live[streams.outward.searchsorted(streams.leaving)]])
    return np.unique(streams.copy_peers[copies], return_counts=True)[1]
