"""`GossipOptimizer`: any `torch.optim` optimizer, with its weights mixed between neighbours.

Modules that start MPI are imported only when an optimizer is made.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from mpiqdcsg.errors import InputError
from mpiqdcsg.torch import replicas
from mpiqdcsg.torch.launch import connect, share_cores

if TYPE_CHECKING:
    from mpiqdcsg.torch.trainer import Trainer


def _wrapped(name: str) -> Any:
    """An attribute of the wrapped optimizer, which a check against a protocol can find."""
    return property(
        lambda self: getattr(self.optimizer, name),
        lambda self, value: setattr(self.optimizer, name, value),
    )


class GossipOptimizer(Optimizer):
    """One agent on each rank. All ranks make it, and call its methods, together.

    It takes the network's settings, `seed`, `bits`, `codec` with its constants, `local_steps`,
    `overlap` and `stall_timeout`. The ranks start from rank 0's parameters, and from the rest of
    its `model` if that is given. Alone, it is the optimizer that it wraps.
    """

    # Or GradScaler would skip `step` on a rank that overflows, and its neighbours would wait.
    _step_supports_amp_scaling = True
    param_groups, state, defaults = map(_wrapped, ("param_groups", "state", "defaults"))

    def __init__(
        self,
        optimizer: Optimizer,
        *,
        model: nn.Module | None = None,
        comm: Any = None,
        **settings: Any,
    ) -> None:
        if not isinstance(optimizer, Optimizer):
            raise InputError(
                f"GossipOptimizer wraps a torch.optim optimizer, not a {type(optimizer).__name__}"
            )
        self.optimizer, self._model, self._comm, self._settings = optimizer, model, comm, settings
        self.agent, self.agents = 0, 1
        """This rank's agent, and how many there are: the arguments of a `DistributedSampler`."""
        self._copied: dict[str, Any] | None = None
        """In a copy, the state from which it goes on when all ranks first use it."""
        self._connect()
        if self._trainer:
            from mpiqdcsg.torch import checks

            self.broadcast()
            checks.same_optimizer(self._trainer.comm, optimizer)

    def __getattr__(self, name: str) -> Any:
        """The hooks and all else are the wrapped optimizer's."""
        if name == "optimizer":
            raise AttributeError(name)
        return getattr(self.optimizer, name)

    def __getstate__(self) -> dict[str, Any]:
        kept = ("optimizer", "agent", "agents", "_model", "_comm", "_settings")
        fresh = {"_copied": self._gossip_state(), "_trainer": None}
        return {name: getattr(self, name) for name in kept} | fresh

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    @property
    def bits_per_link(self) -> int:
        """The bits sent so far on this rank's busiest link."""
        return self._trainer.bits_per_link if self._trainer else 0

    # The compiler would take the arrays that share the weights' memory for copies.
    @torch.compiler.disable
    def step(self, closure: Callable[[], Any] | None = None, *more: Any, **keywords: Any) -> Any:
        if not (trainer := self._connected()):
            given = () if closure is None else (closure,)
            return self.optimizer.step(*given, *more, **keywords) if self._unscale() else None
        if trainer.joining:
            trainer.lockstep.vote(True)
        with torch.enable_grad():
            losses = [closure()] if closure else []

        def corrected_closure() -> Any:
            """Its first value is the one above. L-BFGS asks for more."""
            if not losses and closure:
                losses.append(closure())
                for vector in trainer.vectors:
                    vector.correct()
            return losses.pop()

        loss = losses[0] if closure else None
        trainer.register(self.optimizer, self._parameters())
        if self._unscale():
            with trainer.adjusting(self.optimizer):
                given = (corrected_closure,) if closure else ()
                loss = self.optimizer.step(*given, *more, **keywords)
        trainer.step()
        return loss

    @contextmanager
    def join(self, *others: GossipOptimizer) -> Iterator[None]:
        """For a loop in which the ranks take different numbers of steps.

        A rank that leaves it steps on with a gradient of 0 until all have left. `others` are
        further optimizers of the loop, in the order of their steps after this one's.
        """
        trainers = {each: found for each in (self, *others) if (found := each._connected())}
        for trainer in trainers.values():
            trainer.joining = True
        try:
            yield
        finally:
            for trainer in trainers.values():
                trainer.joining = False
        while trainers:
            for each, trainer in trainers.items():
                if not trainer.lockstep.vote(False):
                    return
                each.zero_grad()
                each.step()
                each.zero_grad()

    def broadcast(self, model: nn.Module | None = None) -> None:
        """Give every rank rank 0's parameters, and the rest of its `model`, as at the start.

        Call it after loading or changing weights. It sends floats, and is not counted.
        """
        if trainer := self._meet("called broadcast"):
            if (model := self._model if model is None else model) is not None:
                replicas.equalise(trainer.comm, replicas.tensors_of(model))
            replicas.equalise(trainer.comm, self._parameters())
            trainer.restart()

    def averaged_model[Model: nn.Module](self, model: Model) -> Model:
        """A copy of `model` with the mean of all ranks' parameters and buffers.

        It is a measurement: it sends floats, is not counted, and does not change the training.
        """
        if trainer := self._meet("called averaged_model"):
            return replicas.averaged(trainer.partition, model)
        return copy.deepcopy(model)

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.optimizer.zero_grad(set_to_none)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        trainer, before = self._meet("called add_param_group"), self._parameters()
        self.optimizer.add_param_group(param_group)
        if trainer:
            added = {name: p for name, p in self._parameters().items() if name not in before}
            replicas.equalise(trainer.comm, added)

    def state_dict(self) -> dict[str, Any]:
        """The wrapped optimizer's, and under "gossip" this rank's own state and weights."""
        gossip = self._gossip_state()
        return self.optimizer.state_dict() | ({"gossip": gossip} if gossip else {})

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """It restores the saved weights too, which the constructor replaced with rank 0's."""
        plain = dict(state_dict)
        gossip = plain.pop("gossip", {})
        self._connected()
        self.optimizer.load_state_dict(plain)
        self._restore(gossip)

    def _connect(self) -> None:
        ranks = connect(self._comm)
        from mpiqdcsg.torch.budget import budget
        from mpiqdcsg.torch.trainer import Trainer

        self._trainer: Trainer | None = None
        # Alone too, so that a mistake does not wait for the cluster to show.
        chosen = ranks.run_or_raise_all(lambda: budget(**self._settings))
        if ranks.size == 1:
            ranks.close()
            self.agent, self.agents, self._comm = 0, 1, None
        else:
            share_cores(ranks)
            self._trainer = Trainer(ranks, chosen)
            self.agent, self.agents = int(self._trainer.partition.agents[0]), ranks.size

    def _connected(self) -> Trainer | None:
        if gossip := self._copied:
            self._copied = None
            self._connect()
            self._restore(gossip)
        return self._trainer

    def _meet(self, action: str) -> Trainer | None:
        if trainer := self._connected():
            trainer.lockstep.meet(action)
        return trainer

    def _gossip_state(self) -> dict[str, Any] | None:
        if not self._trainer:
            return self._copied
        return self._trainer.state() | {"buffers": self._buffers()}

    def _restore(self, gossip: dict[str, Any]) -> None:
        if self._trainer:
            self._trainer.restore(gossip, self._parameters())
            for name, buffer in self._buffers().items():
                buffer.copy_(gossip.get("buffers", {}).get(name, buffer))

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
