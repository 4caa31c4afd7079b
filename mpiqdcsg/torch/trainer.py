"""One rank's part in training: when to send and to mix, and what a checkpoint must hold."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from mpiqdcsg.api.gossiping import join
from mpiqdcsg.engine.resume import check_agreement
from mpiqdcsg.errors import InputError
from mpiqdcsg.torch import replicas
from mpiqdcsg.torch.parameters import FlatParameters
from mpiqdcsg.transport import Comm
from mpiqdcsg.transport.lockstep import Lockstep

RULE = (
    "All ranks must take the same number of steps, and call the optimizer's methods together "
    "(`state_dict` excepted)."
)


class Trainer:
    """Parameters that begin to train together make one vector, so later ones disturb none."""

    def __init__(
        self, comm: Comm, settings: dict[str, Any], local_steps: int, overlap: bool
    ) -> None:
        self.channels = channels = join(comm, {**settings, "dim": 1}, midpoints=True)
        self.partition, self.comm = channels.partition, comm
        self.local_steps, self.overlap = local_steps, overlap
        if self.partition.total != comm.size:
            comm.raise_on_all(
                InputError(
                    f"the graph has {self.partition.total} agents, but there are {comm.size} "
                    "ranks. GossipOptimizer needs one rank for each."
                )
            )
        timing = {"local_steps": local_steps, "overlap": overlap}
        check_agreement(comm, timing)
        self.identity = timing | {
            "agents": comm.size,
            "agent": int(self.partition.agents[0]),
            "graph": channels.network.fingerprint,
            "seed": channels.seed,
            "codec": channels.codec.name,
            "bits": dict(channels.bits),
            "constants": dict(channels.constants),
        }
        self.lockstep = Lockstep(comm, channels.streams.target_ranks.tolist(), RULE)
        self.vectors: list[FlatParameters] = []
        self.steps = 0

    def register(self, parameters: Mapping[str, Tensor]) -> None:
        """Take on the parameters that train now, and did not before."""
        known = {name for vector in self.vectors for name in vector.tensors}
        new = {
            n: p for n, p in parameters.items() if p.requires_grad and n not in known and p.numel()
        }
        if new:
            self.lockstep.meet("began to train more parameters")
            self._open(new).start_from(replicas.firsts(self.comm, new))

    def step(self) -> None:
        self.steps += 1
        for vector in self.vectors:
            vector.correct()
        if self.steps % self.local_steps == 0:
            self._mix()
            self._send(self.vectors)
            if not self.overlap:
                self._mix()

    def state(self) -> dict[str, Any]:
        self.lockstep.wait()
        vectors = [
            {"names": [*vector.tensors], "in_flight": vector.in_flight, **vector.state()}
            for vector in self.vectors
        ]
        return {**self.identity, "steps": self.steps, "vectors": vectors}

    def restore(self, saved: Mapping[str, Any] | None, parameters: Mapping[str, Tensor]) -> None:
        """Go on from a `state`, or without one start afresh from the present weights."""
        self.lockstep.meet("called load_state_dict")
        self.comm.run_or_raise_all(lambda: self._check(saved, parameters) if saved else None)
        steps = self.comm.allgather(saved and saved["steps"])
        if len(set(steps)) > 1:
            self.comm.raise_on_all(
                InputError(f"the ranks loaded states saved after different steps: {steps}")
            )
        self.channels.reset()
        self.vectors, self.steps = [], steps[0] or 0
        self.lockstep.rounds = self.steps // self.local_steps
        states = saved["vectors"] if saved else []
        for state in states:
            self._open({name: parameters[name] for name in state["names"]})
        # An exchange of any frames makes the place for those that were in flight.
        if in_flight := [
            v for v, state in zip(self.vectors, states, strict=True) if state["in_flight"]
        ]:
            self.lockstep.rounds -= 1
            self._send(in_flight)
            self.lockstep.wait()
        for vector, state in zip(self.vectors, states, strict=True):
            for name, tensor in vector.state().items():
                tensor.copy_(state[name])

    def _check(self, saved: Mapping[str, Any], parameters: Mapping[str, Tensor]) -> None:
        for name, value in self.identity.items():
            if saved.get(name) != value:
                found = "another graph" if name == "graph" else f"{name}={saved.get(name)}"
                raise InputError(
                    f"rank {self.comm.rank} loaded a state saved with {found}, not {value}. "
                    "To resume, each agent loads its own, with the same settings. To start gossip "
                    "afresh from the present weights, delete the state's 'gossip' entry."
                )
        for state in saved["vectors"]:
            for name in state["names"]:
                if name not in parameters or parameters[name].shape != state[name].shape:
                    raise InputError(f"the state was saved with another model: {name} differs")

    def _open(self, tensors: Mapping[str, Tensor]) -> FlatParameters:
        self.vectors.append(FlatParameters(self.channels, tensors, self.local_steps))
        return self.vectors[-1]

    def _send(self, vectors: list[FlatParameters]) -> None:
        for vector in vectors:
            vector.send(self.lockstep.rounds)
        self.lockstep.begin([vector.channel.arrived for vector in vectors], background=self.overlap)

    def _mix(self) -> None:
        self.lockstep.wait()
        for vector in self.vectors:
            vector.mix()
