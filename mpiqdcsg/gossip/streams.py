"""Which streams of frames a rank sends and receives, and the slot that it gives to each."""

import numpy as np

from mpiqdcsg.interfaces import Array, Neighbours, Network
from mpiqdcsg.transport import Partition


class Streams:
    """A stream is an agent's frames, or a link's where each link needs a state of its own.

    The rank's own streams take the first slots. The others follow by rank and then by number, which
    is the order in which their frames arrive. A stream goes once to each rank that needs it.
    """

    def __init__(self, partition: Partition, network: Network, per_link: bool) -> None:
        sources, targets = network.sources, network.targets
        source_ranks, target_ranks = partition.ranks[sources], partition.ranks[targets]
        self.inward = np.flatnonzero(target_ranks == partition.comm.rank)
        self.outward = np.flatnonzero(source_ranks == partition.comm.rank)
        self.arriving = self.inward[source_ranks[self.inward] != partition.comm.rank]
        self.leaving = self.outward[target_ranks[self.outward] != partition.comm.rank]
        self.network, self.agents, self.per_link = network, partition.agents, per_link

        stream_of = np.arange(len(sources)) if per_link else sources
        own = self.outward if per_link else partition.agents
        self.source_ranks, self.remote_peers, remote, self.remote_of_link = _by_rank(
            source_ranks[self.arriving], stream_of[self.arriving]
        )
        self.target_ranks, self.copy_peers, copied, self.copy_of_link = _by_rank(
            target_ranks[self.leaving], stream_of[self.leaving]
        )
        self.ids = np.concatenate([own, remote])
        self.owned = len(own)
        slot_of = np.zeros(len(sources) if per_link else partition.total, np.int64)
        slot_of[self.ids] = np.arange(len(self.ids))
        self.copy_slots = slot_of[copied]
        self.outward_slots = slot_of[stream_of[self.outward]]
        self.rows = np.searchsorted(partition.agents, sources[own] if per_link else own)
        """For each own stream, its agent's row."""

        into, origin = targets[self.inward], sources[self.inward]
        back = into
        if per_link:
            back = np.searchsorted(
                targets * partition.total + sources, origin * partition.total + into
            )
        starts = np.append(np.searchsorted(into, partition.agents), len(into))
        self.neighbours = Neighbours(
            starts, self.inward, slot_of[stream_of[self.inward]], slot_of[back]
        )

    def ends(self) -> list[tuple[int, ...]]:
        """What a capture has a file for: each own agent or, if links change, each link out."""
        if self.network.period == 1:
            return [(agent,) for agent in self.agents.tolist()]
        links = np.column_stack([self.network.sources, self.network.targets])[self.outward]
        return [*map(tuple, links.tolist())]


def _by_rank(ranks: Array, streams: Array) -> tuple[Array, Array, Array, Array]:
    """The distinct ranks; for each distinct (rank, stream) pair in order, the rank's place among
    those and the stream; and for each link, its pair."""
    pairs, pair_of_link = np.unique(ranks << 32 | streams, return_inverse=True)
    peers, peer_of_pair = np.unique(pairs >> 32, return_inverse=True)
    return peers, peer_of_pair, pairs & 0xFFFFFFFF, pair_of_link
