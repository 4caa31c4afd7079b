"""Sweeps up and down a spanning tree. A link that is not in it, or not yet due, carries nothing."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from mpiqdcsg.codecs import bits_in_round
from mpiqdcsg.errors import InputError
from mpiqdcsg.gossip.streams import Streams
from mpiqdcsg.interfaces import Array, Codec, Codes, Field, KeyedRows, Network
from mpiqdcsg.transport import NeighborComm, Partition
from mpiqdcsg.tree import depths_and_sizes
from mpiqdcsg.wire import Frames


@dataclass
class Level:
    """One rank's part in the hops of one depth."""

    senders: list[int]
    """Its agents that send."""
    outgoing: dict[int, list[int]]
    incoming: dict[int, list[int]]
    """For each other rank, the agents whose frames go there, or come from there."""
    comm: NeighborComm | None = None


class Sweeps:
    """Implements `interfaces.Sweeps`. It is counted, observed and saved as a `Channel` is."""

    def __init__(
        self,
        partition: Partition,
        streams: Streams,
        codec: Codec,
        bits: Mapping[int, int],
        observers: Sequence[Callable[[Any], None]],
    ) -> None:
        """Collective."""
        network, self.partition = streams.network, partition
        self.codec, self._bits, self._observers, self.k = codec, bits, observers, -1
        self.root = int(network.parents.argmin())
        self.parents = above = network.parents
        if not network.symmetric:
            self.parents = _search(network.targets, network.sources, self.root, partition.total)
            above = _search(network.sources, network.targets, self.root, partition.total)
        others = np.flatnonzero(self.parents >= 0)
        depths_up, depths_down = (
            depths_and_sizes(tree)[0][others] for tree in (self.parents, above)
        )
        self.height = int(depths_up.max(initial=0))
        self._comms: list[NeighborComm] = []
        self._up = self._levels(others, self.parents[others], -depths_up)
        self._down = self._levels(above[others], others, depths_down)

        sources, targets = network.sources[streams.outward], network.targets[streams.outward]
        self._upward, self._downward = self.parents[sources] == targets, above[targets] == sources
        self._shared = _share_a_link(network, self.parents, above)
        self._totals = np.zeros((len(partition.agents), 2), np.int64)
        """The bytes so far on each link up, and on each link down. Every agent knows them."""
        self._frames = lru_cache(16)(lambda fields: Frames([fields], 1, 0))
        self._sent: list[tuple[int, bytes]] = []
        self.fields: Sequence[Field] = ()

    def bits(self, k: int) -> int:
        return bits_in_round(self._bits, k)

    def up(
        self,
        k: int,
        fields: Sequence[Field],
        encode: Callable[[int, Codes], None],
        decode: Callable[[int, Codes], None],
    ) -> None:
        frames, sent = self._frames(tuple(fields)), {}
        for level in self._up:
            for agent in level.senders:
                encode(agent, frames.packers[0][0])
                sent[agent] = _packed(frames)
                decode(agent, _unpacked(frames, sent[agent]))
            for agent, frame in _exchange(level, sent, frames.length):
                decode(agent, _unpacked(frames, frame))
        self._count(k, 0, frames, list(sent.items()))

    def down(self, k: int, fields: Sequence[Field], encode: Callable[[Codes], None]) -> Codes:
        frames, frame, sent = self._frames(tuple(fields)), b"", []
        if self.root in self.partition.agents:
            encode(frames.packers[0][0])
            frame = _packed(frames)
        for level in self._down:
            sent += [(agent, frame) for agent in level.senders]
            for _, heard in _exchange(level, dict.fromkeys(level.senders, frame), frames.length):
                frame = heard
        self._count(k, 1, frames, sent)
        return _unpacked(frames, frame)

    @property
    def bytes_sent(self) -> Array:
        up, down = self._totals[0]
        return self._upward * up + self._downward * down

    @property
    def busiest(self) -> int:
        """The bytes so far on the busiest link of the whole network."""
        return int(self._totals[0].sum() if self._shared else self._totals[0].max())

    def sent_frames(self) -> Iterator[tuple[int, memoryview]]:
        for agent, frame in self._sent:
            yield int(self.partition.agents.searchsorted(agent)), memoryview(frame)

    def state(self) -> dict[str, KeyedRows]:
        return {"sent": KeyedRows(self.partition.agents, self._totals, len(self._totals))}

    def close(self) -> None:
        for comm in self._comms:
            comm.close()

    def _count(self, k: int, way: int, frames: Frames, sent: list[tuple[int, bytes]]) -> None:
        self.k, self.fields, self._sent = k, frames.fields, sent
        self._totals[:, way] += frames.length if self.height else 0
        for observer in self._observers:
            observer(self)

    def _levels(self, senders: Array, receivers: Array, turns: Array) -> list[Level]:
        """Levels that have no rank in common share a communicator, since MPI has only so many."""
        ranks, me = self.partition.ranks, self.partition.comm.rank
        order = np.lexsort((senders, turns))
        levels: list[Level] = []
        groups: list[tuple[set[int], list[Level]]] = []
        for hops in np.split(order, np.flatnonzero(np.diff(turns[order])) + 1):
            ends = senders[hops], ranks[senders[hops]], ranks[receivers[hops]]
            copies = dict.fromkeys(zip(*(column.tolist() for column in ends), strict=True))
            level = Level(
                [*dict.fromkeys(agent for agent, here, _ in copies if here == me)], {}, {}
            )
            crossing = [(agent, here, there) for agent, here, there in copies if here != there]
            for agent, here, there in crossing:
                if here == me:
                    level.outgoing.setdefault(there, []).append(agent)
                elif there == me:
                    level.incoming.setdefault(here, []).append(agent)
            if involved := {rank for _, *pair in crossing for rank in pair}:
                if not (group := next((g for g in groups if not g[0] & involved), None)):
                    groups.append(group := (set(), []))
                group[0].update(involved)
                group[1].extend([level] * (me in involved))
            levels.extend([level] * bool(level.senders or level.incoming))
        for _, own in groups if self.partition.comm.size > 1 else ():
            level = own[0] if own else Level([], {}, {})
            peers = (np.array(list(side), int) for side in (level.incoming, level.outgoing))
            level.comm = NeighborComm(self.partition.comm, *peers)
            self._comms.append(level.comm)
        return levels


def _exchange(
    level: Level, frames: Mapping[int, bytes], length: int
) -> Iterator[tuple[int, bytes]]:
    if level.comm is None:
        return
    out = b"".join(frames[agent] for agents in level.outgoing.values() for agent in agents)
    senders = [agent for agents in level.incoming.values() for agent in agents]
    if max(len(out), len(senders) * length) >= 2**31:
        raise InputError("a rank would exchange over 2 GiB in a round; use more ranks")
    into = np.empty((len(senders), length), np.uint8)
    buffers = []
    for buffer, side in ((np.frombuffer(out, np.uint8), level.outgoing), (into, level.incoming)):
        lengths = np.array([len(agents) * length for agents in side.values()], int)
        buffers.append((buffer, lengths, lengths.cumsum() - lengths))
    request = level.comm.alltoallv(buffers[0], buffers[1], repeated=False)
    request.Start()
    request.Wait()
    yield from zip(senders, map(bytes, into), strict=True)


def _packed(frames: Frames) -> bytes:
    frames.packers[0][1]()
    if frames.short:
        frames.seal()
    return frames.outgoing[0].tobytes()


def _unpacked(frames: Frames, frame: bytes) -> Codes:
    frames.outgoing[0] = np.frombuffer(frame, np.uint8)
    codes, unpack = frames.unpackers[0]
    unpack()
    return codes


def _search(sources: Array, targets: Array, root: int, total: int) -> Array:
    """Each agent's predecessor, in a breadth-first search from the root along one-way links."""
    found = np.full(total, -1)
    frontier = reached = np.arange(total) == root
    while (links := np.flatnonzero(frontier[sources] & ~reached[targets])).size:
        new, first = np.unique(targets[links], return_index=True)
        found[new] = sources[links[first]]
        frontier = np.bincount(new, minlength=total) > 0
        reached = reached | frontier
    return found


def _share_a_link(network: Network, parents: Array, above: Array) -> bool:
    """Whether some one-way link serves both on the way up and on the way down."""
    sources, targets = network.sources, network.targets
    return bool(((parents[sources] == targets) & (above[targets] == sources)).any())
