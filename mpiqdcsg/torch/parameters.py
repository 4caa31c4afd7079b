"""Parameters as one vector on one channel. After the wrapped optimizer's step:

    X ← X − D                  in every step
    H ← H + C(X − H)           in every round: the frames
    X ← X − γ (I − A) H
    D ← D + β (I − A) H

With β = 0 that is CHOCO-SGD (Koloskova, Stich and Jaggi, ICML 2019). D is the dual variable of NIDS
and LEAD: it learns the steady pull of an agent's own data away from the others, and cancels it. The
rows of (I − A)H sum to 0, so neither line moves the mean model.

The vector is never whole: it is read and written a chunk at a time, in the parameters' own memory.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpiqdcsg.codecs.bucket import Bucket
from mpiqdcsg.consensus import ChocoGossip
from mpiqdcsg.gossip import Channels
from mpiqdcsg.interfaces import Array, Network
from mpiqdcsg.torch.replicas import not_finite, real
from mpiqdcsg.vectors import axpy

DUAL_SHARE = 0.2
"""β/γ. The loop is stable while this is less than the share of X − H that a frame carries."""


class FlatParameters:
    def __init__(self, channels: Channels, tensors: Mapping[str, Tensor], local_steps: int) -> None:
        self.tensors, self.rank = tensors, channels.partition.comm.rank
        self.edges = [0, *accumulate(real(tensor).numel() for tensor in tensors.values())]
        double = any(real(tensor).dtype == torch.float64 for tensor in tensors.values())
        self.D = np.zeros(self.edges[-1], np.float64 if double else np.float32)

        name, kind = f"weights {len(channels.opened)}", channels.codec
        layout = {"dim": len(self.D), "dtype": self.D.dtype, "edges": self.edges}
        gossip = ChocoGossip(channels.open, name, "precise" not in kind.traits, **layout)
        self.channel = channel = channels.opened[name]
        self.width = channel.width

        network = channels.network
        self.gamma = gossip.gamma * min(1.0, 4 / 3 / _largest_eigenvalue(network))
        # An estimate that lags, as most coarse codecs' do on sparse updates, would wind D up.
        prompt = kind is Bucket or channel.error < 0.01
        self.beta = DUAL_SHARE * self.gamma * network.uptime / local_steps if prompt else 0.0

    def start_from(self, values: Iterable[Tensor]) -> None:
        """Set every estimate to these values, which all ranks share."""
        dtype = torch.from_numpy(self.D).dtype
        for value, first in zip(values, self.edges[:-1], strict=True):
            self.channel.codec.start_from(first, real(value).to("cpu", dtype).reshape(-1).numpy())

    @property
    def in_flight(self) -> bool:
        return self.channel.in_flight() is not None

    def correct(self) -> None:
        D = torch.from_numpy(self.D)
        for tensor, (first, end) in zip(self.tensors.values(), pairwise(self.edges), strict=True):
            if tensor.requires_grad:
                real(tensor).sub_(D[first:end].view(real(tensor).shape).to(tensor.device))

    def send(self, k: int) -> None:
        self.channel.send(self._chunks(), k)

    def mix(self) -> None:
        if not self.in_flight:
            return
        chunks = iter(self.channel.chunks())
        gamma, beta = np.array([self.gamma, self.beta], self.D.dtype)
        if not self.channel.weights.any():
            return
        for name, first, x in self._runs(store=True):
            if (at := first % self.width) == 0:
                disagreement = next(chunks).disagreement()
            if self.tensors[name].requires_grad:
                part = disagreement[:, at : at + len(x)]
                axpy(x[None], -gamma, part)
                axpy(self.D[None, first : first + len(x)], beta, part)

    def state(self) -> dict[str, Any]:
        """References to all that later rounds depend on. Frames in flight must have arrived."""
        arrays = {name: rows.values for name, rows in self.channel.state().items()} | {"D": self.D}
        if (frames := self.channel.in_flight()) is not None:
            arrays["frames"] = frames
        weights = {name: tensor.detach() for name, tensor in self.tensors.items()}
        return {name: torch.from_numpy(array) for name, array in arrays.items()} | weights

    def _chunks(self) -> Iterator[Array]:
        chunk = np.empty((1, self.width), self.D.dtype)
        for name, first, x in self._runs(store=False):
            if not np.isfinite(x).all():
                raise not_finite(name, self.rank)
            if len(x) == self.width:
                yield x[None]
                continue
            end = first % self.width + len(x)
            chunk[0, end - len(x) : end] = x
            if end == self.width or first + len(x) == len(self.D):
                yield chunk[:, :end]

    def _runs(self, store: bool) -> Iterator[tuple[str, int, Array]]:
        """Each tensor's values in order, cut where a chunk ends, with their place in the vector.

        A tensor on another device, or of another type or order, is staged through the host.
        """
        dtype, width = torch.from_numpy(self.D).dtype, self.width
        for name, (first, end) in zip(self.tensors, pairwise(self.edges), strict=True):
            tensor = real(self.tensors[name])
            host = tensor.to("cpu", dtype).contiguous()
            flat = host.view(-1).numpy()
            for low, high in pairwise(
                [first, *range(first // width * width + width, end, width), end]
            ):
                yield name, low, flat[low - first : high - first]
            if store and host is not tensor and self.tensors[name].requires_grad:
                tensor.copy_(host)


def _largest_eigenvalue(network: Network) -> float:
    """The largest eigenvalue of I − A; where A changes, Gershgorin's bound over some rounds."""
    if network.period == 1:
        return 1 - network.constants["lambda_min"]
    return max(1.0, *(2 - 2 * network.weights(k).own.min() for k in range(network.period or 64)))
