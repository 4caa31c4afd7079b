"""Tensors as one vector, which is never whole: it is read and written in their own memory."""

from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor

from mpiqdcsg.interfaces import Array
from mpiqdcsg.jit import kernel
from mpiqdcsg.torch.replicas import not_finite, real


class FlatView:
    def __init__(self, tensors: Mapping[str, Tensor], rank: int) -> None:
        self.names, self.tensors, self.rank = [*tensors], [*tensors.values()], rank
        self.edges = [0, *accumulate(real(tensor).numel() for tensor in self.tensors)]
        double = any(real(tensor).dtype == torch.float64 for tensor in self.tensors)
        self.dtype = np.dtype(np.float64 if double else np.float32)
        self._addresses: list[int] = []
        self._views: list[Array | None] = []

    def host(self, tensor: Tensor) -> Array:
        """Its values in order. One on another device, or of another type or order, is copied."""
        dtype = torch.float64 if self.dtype == np.float64 else torch.float32
        return real(tensor).to("cpu", dtype).contiguous().view(-1).numpy()

    def views(self) -> list[Array | None]:
        """Each tensor's own memory, if that can serve. Making them takes longer than a small
        model's coding, so they are kept while the tensors stay where they are."""
        if (addresses := [*map(Tensor.data_ptr, self.tensors)]) != self._addresses:
            hosts = zip(map(self.host, self.tensors), addresses, strict=True)
            self._views = [values if values.ctypes.data == at else None for values, at in hosts]
            self._addresses = addresses
        return self._views

    def runs(self, width: int, store: bool) -> Iterator[tuple[int, int, Array]]:
        """The values in order, cut where a tensor or a chunk ends. Each run comes after its
        tensor's number and its own place in the vector. With `store`, changes to it count."""
        for number, view in enumerate(self.views()):
            tensor, first, end = self.tensors[number], self.edges[number], self.edges[number + 1]
            values = self.host(tensor) if view is None else view
            cuts = range(first // width * width + width, end, width)
            for low, high in pairwise([first, *cuts, end]):
                yield number, low, values[low - first : high - first]
            if store and view is None and tensor.requires_grad:
                real(tensor).copy_(torch.from_numpy(values).view(real(tensor).shape))

    def chunks(self, width: int) -> Iterator[Array]:
        """What a channel of this width sends."""
        chunk = np.empty((1, width), self.dtype)
        for number, first, x in self.runs(width, store=False):
            if not _finite(x):
                raise not_finite(self.names[number], self.rank)
            if len(x) == width:
                yield x[None]
                continue
            end = first % width + len(x)
            chunk[0, end - len(x) : end] = x
            if end == width or first + len(x) == self.edges[-1]:
                yield chunk[:, :end]


@kernel
def _finite(x: Array) -> bool:
    faults = False
    for j in range(len(x)):
        faults |= x[j] - x[j] != 0
    return not faults
