"""`Gossip`: the round without the engine, for users' own algorithms."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from mpiqdcsg.engine.assembly import PAPERS_AGENTS, connect
from mpiqdcsg.engine.continuity import check_agreement
from mpiqdcsg.errors import InputError, unknown
from mpiqdcsg.gossip import Channels, Coding
from mpiqdcsg.interfaces import Array
from mpiqdcsg.settings import checked, settle
from mpiqdcsg.settings.catalogue import in_group
from mpiqdcsg.settings.declaration import NETWORK
from mpiqdcsg.settings.method import bit_plan, find_codec
from mpiqdcsg.transport import Block, Team
from mpiqdcsg.transport.team import end_job_on_uncaught_errors


class Gossip:
    """Averaging with neighbours through real frames. All ranks make it and call it together.

    It takes the network's settings, `dim`, `seed`, and `codec` with its `bits` and constants.
    """

    def __init__(self, *, dim: int, codec: Any = "zoom", comm: Any = None, **settings: Any) -> None:
        team = Team(comm)
        self.channels = join(team, {**settings, "dim": dim, "codec": codec})
        self.network, self.block = self.channels.network, self.channels.block
        self.dim, self.rounds = self.channels.dim, 0
        self.agents: list[int] = self.block.agents.tolist()
        """This rank's agents."""

        direct = self.channels.coding.codec.traits & {"grid", "precise"}
        memory = None if direct else lambda omega: 1.0
        self.channel = team.alike(lambda: self.channels.open("x", memory=memory, contract=True))
        self._gamma = 1 - self.channel.error
        self._range = self.channels.coding.constants.get("range")

    def mix(self, x: ArrayLike) -> Array:
        """One round: x − γ(I − A)Q, where Q is what the frames of x decode to.

        It keeps the agents' mean. `x` has a row for each of `agents`; for one, it may be a vector.
        """
        X = self._send(x)
        return (X - self._gamma * self.channel.disagreement()).reshape(np.shape(x))

    def exchange(self, x: ArrayLike) -> dict[int, dict[int, Array]]:
        """One round with no mixing: for each of `agents`, what it decoded from each neighbour."""
        self._send(x)
        Q = self.channel.receive()
        return self._by_link(lambda slot: Q[slot].copy())

    @property
    def sent(self) -> dict[int, dict[int, bytes]]:
        """For each of `agents`, the frame that it sent to each neighbour in the last round."""
        return self._by_link(self.channel.frame, outward=True)

    @property
    def received(self) -> dict[int, dict[int, bytes]]:
        """For each of `agents`, the frame that came from each neighbour in the last round."""
        return self._by_link(self.channel.frame)

    @property
    def bits_per_link(self) -> int:
        """The bits sent so far on the busiest link out of this rank's agents."""
        return self.channels.most_bits

    def mean(self, x: ArrayLike) -> Array:
        """The mean over all agents. It is a measurement: it sends floats, and is not counted."""
        return self.block.sum(self._rows(x)) / self.block.total

    def close(self) -> None:
        """Free its communicators, of which MPI has only so many."""
        self.channels.close()
        self.block.close()

    def _send(self, x: ArrayLike) -> Array:
        X = self._rows(x)
        if not (fit := np.isfinite(X)).all():
            self._refuse(fit, "a NaN or an infinity")
        if self._range and not (fit := (self._range[0] <= X) & (self._range[1] >= X)).all():
            self._refuse(fit, f"a value outside the range {self._range}")
        self.channel.send(X, self.rounds)
        self.rounds += 1
        return X

    def _refuse(self, fit: Array, fault: str) -> NoReturn:
        agent = self.network.names[self.agents[int(fit.all(axis=1).argmin())]]
        raise InputError(f"agent {agent} has {fault} in round {self.rounds}")

    def _rows(self, x: ArrayLike) -> Array:
        X, shape = np.ascontiguousarray(x, np.float64), (len(self.agents), self.dim)
        if X.shape != shape and (1, *X.shape) != shape:
            raise InputError(f"x has shape {X.shape}, and this rank's agents need {shape}")
        return X.reshape(shape)

    def _by_link(self, of_slot: Any, outward: bool = False) -> dict[int, dict[int, Any]]:
        found: dict[int, dict[int, Any]] = {agent: {} for agent in self.agents}
        if self.rounds:
            _, links, theirs, mine = self.channel.neighbours
            for n in self.channel.weights.nonzero()[0]:
                agent, neighbour = self.network.targets[links[n]], self.network.sources[links[n]]
                found[int(agent)][int(neighbour)] = of_slot((mine if outward else theirs)[n])
        return found


def join(team: Team, settings: dict[str, Any]) -> Channels:
    """Collective. Check a user's keywords, and connect the ranks for rounds outside the engine."""
    end_job_on_uncaught_errors(team)
    given = team.attempt(lambda: _checked(settings))
    check_agreement(team, given)
    chosen, kind = settle(given), find_codec(given["codec"])
    bits = team.attempt(lambda: bit_plan(kind, chosen.bits, chosen.bit_schedule or {}))
    network = connect(team, chosen, team.size if team.size > 1 else PAPERS_AGENTS)
    if network.directed or not network.symmetric:
        team.raise_together(InputError("Gossip needs two-way links with symmetric weights"))
    coding = Coding(kind, bits, chosen.constants)
    return Channels(Block(team, network.order), network, coding, given["dim"], chosen.seed)


def _checked(settings: dict[str, Any]) -> dict[str, Any]:
    given = checked(settings)
    allowed = [*in_group(NETWORK), "dim", "seed", "codec", "bits", "bit_schedule"]
    allowed += find_codec(given["codec"]).constants
    for name in given.keys() - set(allowed):
        raise unknown("setting of Gossip", name, allowed)
    return given
