"""Set-up and measurement across the ranks' copies of a model. All of it is collective."""

import copy
import hashlib
from collections.abc import Iterator, Mapping
from itertools import chain, starmap, zip_longest
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from mpiqdcsg.errors import InputError, RunError
from mpiqdcsg.interfaces import Array

if TYPE_CHECKING:
    from mpiqdcsg.transport import Comm, Partition


CHUNK = 2**18
"""How many values are averaged at a time, since the exact sum works in 64 bits."""


def tensors_of(model: nn.Module) -> dict[str, Tensor]:
    named = chain(model.named_parameters(), model.named_buffers())
    return {name: tensor for name, tensor in named if tensor.layout == torch.strided}


def real(tensor: Tensor) -> Tensor:
    """A view of the tensor outside autograd, with complex numbers as pairs."""
    return torch.view_as_real(tensor.detach()) if tensor.is_complex() else tensor.detach()


def not_finite(name: str, rank: int) -> RunError:
    return RunError(
        f"{name} holds a NaN or an infinity on rank {rank}. If training diverged, lower the "
        "learning rate or clip the gradients."
    )


def check_same(comm: Comm, what: str, mine: list[str], advice: str) -> None:
    """Refuse a rank whose description of something differs from rank 0's."""
    first = comm.run_on_root(lambda: mine)

    def compare() -> None:
        for theirs, own in zip_longest(first, mine, fillvalue="nothing"):
            if own != theirs:
                raise InputError(
                    f"the ranks' {what} differ: rank 0 has {theirs}, where rank {comm.rank} has "
                    f"{own}. {advice}"
                )

    comm.run_or_raise_all(compare)


def check_same_model(comm: Comm, tensors: Mapping[str, Tensor]) -> None:
    """Refuse models that differ in structure, or whose weights are not made yet or not finite."""

    def describe(name: str, tensor: Tensor) -> str:
        if nn.parameter.is_lazy(tensor):
            raise InputError(
                f"{name} belongs to a lazy module, and has no shape yet. Run one batch through "
                "the model before you make the optimizer."
            )
        if tensor.requires_grad and not _finite(real(tensor)):
            raise not_finite(name, comm.rank)
        frozen = isinstance(tensor, nn.Parameter) and not tensor.requires_grad
        return f"{name} of shape {tuple(tensor.shape)}, {tensor.dtype}" + ", frozen" * frozen

    mine = comm.run_or_raise_all(lambda: [*starmap(describe, tensors.items())])
    check_same(comm, "models", mine, "Build the same model and parameter groups on every rank.")


def firsts(comm: Comm, tensors: Mapping[str, Tensor]) -> Iterator[Tensor]:
    """Rank 0's value of each tensor. Only those that differ between ranks travel."""
    check_same_model(comm, tensors)
    digests = comm.allgather([hashlib.sha256(_bytes(t).data).digest() for t in tensors.values()])
    for tensor, column in zip(tensors.values(), zip(*digests, strict=True), strict=True):
        if len(set(column)) == 1:
            yield tensor.detach()
        else:
            shared = comm.run_on_root(lambda: _bytes(tensor))  # noqa: B023
            yield torch.tensor(shared).view(tensor.dtype).view(tensor.shape)


def equalise(comm: Comm, tensors: Mapping[str, Tensor]) -> None:
    for tensor, value in zip(tensors.values(), firsts(comm, tensors), strict=True):
        tensor.detach().copy_(value)


def averaged[Model: nn.Module](partition: Partition, model: Model) -> Model:
    """A copy of the model with the mean of each tensor, and rank 0's value of whole numbers."""
    mean = copy.deepcopy(model)
    tensors = tensors_of(mean)
    check_same_model(partition.comm, tensors)
    counters = {name: t for name, t in tensors.items() if not real(t).is_floating_point()}
    equalise(partition.comm, counters)
    for tensor in (real(t) for name, t in tensors.items() if name not in counters):
        host = tensor.cpu().contiguous()
        for part in host.view(-1).split(CHUNK) if host.numel() else ():
            total = torch.from_numpy(partition.sum(part.double().numpy()[None]))
            # A buffer may be a mask of infinities, which have no sum.
            part.copy_(torch.where(total.isnan(), part, total / partition.total))
        tensor.copy_(host)
    return mean


def _finite(tensor: Tensor) -> bool:
    """By its extremes, since `isfinite` would take more than a copy's memory."""
    return not tensor.numel() or all(end.isfinite() for end in tensor.aminmax())


def _bytes(tensor: Tensor) -> Array:
    return tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy()
