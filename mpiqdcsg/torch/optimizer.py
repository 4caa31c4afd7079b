"""`GossipOptimizer`: any `torch.optim` optimizer, with its weights mixed between neighbours."""

import copy
import os
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from mpiqdcsg.api.gossiping import check_keywords
from mpiqdcsg.codecs.bucket import Bucket
from mpiqdcsg.errors import InputError
from mpiqdcsg.network.request import check_names
from mpiqdcsg.options import Option, flag, read, whole
from mpiqdcsg.torch import replicas
from mpiqdcsg.torch.replicas import AnyModule
from mpiqdcsg.torch.trainer import Trainer
from mpiqdcsg.transport import Comm


class GossipOptimizer(Optimizer):
    """One agent on each rank. All ranks make it, and call its methods, together.

    It takes the network's settings, `seed`, and `codec` with its `bits` and constants. Frames go
    out after every `local_steps` steps; with `overlap` they travel during the next ones. The ranks
    start from rank 0's parameters, and from the rest of its `model` if that is given.
    Alone, it is the optimizer that it wraps.
    """

    # Or GradScaler would skip `step` on a rank that overflows, and its neighbours would wait.
    _step_supports_amp_scaling = True

    def __init__(
        self,
        optimizer: Optimizer,
        *,
        model: nn.Module | None = None,
        local_steps: int = 1,
        overlap: bool = True,
        comm: Any = None,
        **settings: Any,
    ) -> None:
        if "TORCHELASTIC_RUN_ID" in os.environ:
            raise InputError(
                "torchrun started this script, so each process would train alone. "
                "Start it with MPI instead: mpirun -n 4 python train.py"
            )
        if not isinstance(optimizer, Optimizer):
            raise InputError(
                f"GossipOptimizer wraps a torch.optim optimizer, not a {type(optimizer).__name__}"
            )
        self.optimizer, self._model = optimizer, model
        self.agent, self.agents = 0, 1
        """This rank's agent, and how many there are: the arguments of a `DistributedSampler`."""
        self._trainer: Trainer | None = None
        local_steps = read("local_steps", Option("", whole(1)), local_steps)
        overlap = read("overlap", Option("", flag), overlap)
        usual = Bucket.name if settings.get("bits") in (None, *Bucket.bits) else "qsgd"
        settings["codec"] = settings.get("codec") or usual
        if (ranks := Comm(comm)).size == 1:  # a mistake must not wait for the cluster to show
            check_names(check_keywords(settings)[0].get("graph", "random"))
            ranks.close()
            return
        self._trainer = Trainer(ranks, settings, local_steps, overlap)
        self.agent, self.agents = int(self._trainer.partition.agents[0]), ranks.size
        replicas.equalise(ranks, replicas.tensors_of(model) if model is not None else {})
        replicas.equalise(ranks, self._parameters())

    def __getattr__(self, name: str) -> Any:
        """`param_groups`, `state`, `defaults`, the hooks and all else are the wrapped one's."""
        if name == "optimizer":
            raise AttributeError(name)
        return getattr(self.optimizer, name)

    @property
    def bits_per_link(self) -> int:
        """The bits sent so far on this rank's busiest link."""
        return self._trainer.channels.most_bits if self._trainer else 0

    def step(self, *arguments: Any, **keywords: Any) -> Any:
        if self._trainer:
            self._trainer.register(self._parameters())
        loss = self.optimizer.step(*arguments, **keywords) if self._unscale() else None
        if self._trainer:
            self._trainer.step()
        return loss

    def averaged_model(self, model: AnyModule) -> AnyModule:
        """A copy of `model` with the mean of all ranks' parameters and buffers.

        It is a measurement: it sends floats, is not counted, and does not change the training.
        """
        if not self._trainer:
            return copy.deepcopy(model)
        self._trainer.lockstep.meet("called averaged_model")
        return replicas.averaged(self._trainer.partition, model)

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.optimizer.zero_grad(set_to_none)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        before = self._parameters()
        self.optimizer.add_param_group(param_group)
        if self._trainer:
            self._trainer.lockstep.meet("called add_param_group")
            added = {name: p for name, p in self._parameters().items() if name not in before}
            replicas.equalise(self._trainer.partition.comm, added)

    def state_dict(self) -> dict[str, Any]:
        """The wrapped optimizer's, and under "gossip" this rank's own state and weights."""
        if not self._trainer:
            return self.optimizer.state_dict()
        gossip = self._trainer.state() | {"buffers": self._buffers()}
        return self.optimizer.state_dict() | {"gossip": gossip}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """It restores the rank's weights too, which the constructor replaced with rank 0's."""
        plain = dict(state_dict)
        gossip = plain.pop("gossip", None)
        self.optimizer.load_state_dict(plain)
        if self._trainer:
            self._trainer.restore(gossip, self._parameters())
            for name, buffer in self._buffers().items() if gossip else ():
                buffer.copy_(gossip["buffers"].get(name, buffer))

    def _parameters(self) -> dict[str, Tensor]:
        """By name. A tied parameter that is listed twice must still be mixed only once."""
        names = {
            parameter: f"parameter {place} of group {number}"
            for number, group in enumerate(self.param_groups)
            for place, parameter in enumerate(group["params"])
        }
        return {name: parameter for parameter, name in names.items()}

    def _buffers(self) -> dict[str, Tensor]:
        return {} if self._model is None else dict(self._model.named_buffers())

    def _unscale(self) -> bool:
        """Do what GradScaler leaves to the optimizer. Returns whether the gradients are usable."""
        if vars(self).get("found_inf"):
            return False
        if (scale := vars(self).get("grad_scale")) is not None:
            inverse = scale.cpu().double().reciprocal().float()
            with torch.no_grad():
                for parameter in self._parameters().values():
                    if parameter.grad is not None:
                        parameter.grad.mul_(inverse)
        return True
