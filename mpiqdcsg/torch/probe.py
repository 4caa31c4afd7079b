"""Measures what the wrapped optimizer does, on a fixed sample of each tensor's coordinates.

It reads only gradients and weights, so it serves any optimizer, whatever state that keeps.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mpiqdcsg import rng
from mpiqdcsg.interfaces import Array
from mpiqdcsg.torch.flat import FlatView
from mpiqdcsg.torch.replicas import real
from mpiqdcsg.torch.statistics import SIGNS

SAMPLE = 128
DECAY = 0.8
"""Of the running sums of magnitudes, in each step."""
LEAST_GAIN, MOST_GAIN = 0.6, 2.5
"""The share of a bias that the correction takes up within the delay of its loop. A high gain
follows a changing bias and a low one adds less noise, so it rises from the first to the second as
the correction grows beside the corrected gradient."""


class Probe:
    """`interval` is the mean number of steps between two frames on one link, and `gap` the
    network's spectral gap."""

    def __init__(self, flat: FlatView, interval: float, gap: float, seed: int) -> None:
        self.flat, self.interval, self.gap, self.key = flat, interval, gap, rng.key(seed, "probe")
        sizes = np.diff(flat.edges)
        self.counts = np.minimum(sizes, SAMPLE)
        self.starts = self.counts.cumsum() - self.counts
        # One place from each of n equal stretches. A fixed stride could stay in one column.
        jitter = self._uniform(0, SAMPLE)
        self.places = [
            (np.arange(n) * size // n + jitter[:n] * (size // n)).astype(np.int64)
            for size, n in zip(sizes, self.counts, strict=True)
        ]
        self._indices = [*map(torch.from_numpy, self.places)]
        self._in_vector = np.concatenate(self.places) + np.repeat(flat.edges[:-1], self.counts)
        self.corrected, self.momentum = np.zeros((2, len(self._in_vector)), flat.dtype)
        """The last corrected gradient, and its running mean with the optimizer's own decay."""
        self.sums = np.zeros((5, len(sizes)))
        """Of the step, the momentum, the gradient, the correction, and those two together."""
        self.betas, self.moved = np.zeros(len(sizes)), np.zeros(len(sizes), bool)

    def weights(self) -> Array:
        return np.concatenate([
            self._take(self.flat.tensors[n], n) if view is None else view.take(self.places[n])
            for n, view in enumerate(self.flat.views())
        ])  # fmt: skip

    def gradients(self) -> Array:
        return np.concatenate([self._take(t.grad, n) for n, t in enumerate(self.flat.tensors)])

    def record(self, gradient: Array, c: Array, step: Array, betas: Sequence[float]) -> None:
        """The samples of one step, with the whole correction and each momentum coefficient."""
        correction = c[self._in_vector]
        self.betas[:], self.corrected[:] = betas, gradient + correction
        self.momentum += np.repeat(1 - self.betas, self.counts) * (self.corrected - self.momentum)
        samples = np.abs([step, self.momentum, gradient, correction, self.corrected])
        sizes = np.add.reduceat(samples, self.starts, axis=1)
        self.sums[:], self.moved[:] = DECAY * self.sums + sizes, sizes[0] > 0

    def report(self, k: int) -> Array:
        """The values for round k's `Statistics`: `_compliances`, and random sums of the corrected
        gradient, in which each tensor has the same scale."""
        sizes = np.add.reduceat(np.abs(self.corrected), self.starts) / self.counts
        scaled = self.corrected / np.repeat(np.where(sizes > 0, sizes, 1), self.counts)
        terms = np.resize(scaled, -(-len(scaled) // SIGNS) * SIGNS)
        terms *= self._uniform(k + 1, len(terms)) - 0.5
        return np.concatenate([self._compliances(), terms.reshape(-1, SIGNS).sum(axis=0)])

    def state(self) -> dict[str, Array]:
        return {
            name: vars(self)[name] for name in ("momentum", "sums", "betas", "moved", "corrected")
        }

    def _compliances(self) -> Array:
        """For each tensor, the flow along a link that changes the correction by 1.

        It is the optimizer's step for a unit of gradient, times the loop's delay, over its gain.
        """
        step, momentum, gradient, correction, corrected = self.sums
        lag = self.betas / (1 - self.betas)
        delay = 1 + lag + 1.5 * self.interval
        # On a quadratic, the network's slowest mode is stable up to about 1.3 times this.
        stable = np.minimum(1 + self.gap * lag / self.interval, MOST_GAIN)
        with np.errstate(all="ignore"):
            gain = np.fmin(LEAST_GAIN * (1 + 8 * (correction / corrected) ** 2), stable)
            # Weights that cannot move, as in bfloat16, must not let the correction feed itself.
            unit_step = step / np.where(gradient > 0, np.minimum(momentum, gradient), momentum)
            return np.where(self.moved, unit_step * delay / gain, 0)

    def _take(self, tensor: Tensor | None, number: int) -> Array:
        if tensor is None or tensor.is_sparse:
            return np.zeros(self.counts[number], self.flat.dtype)
        if tensor.is_cpu and tensor.dtype == torch.float32 and not tensor.requires_grad:
            return tensor.take(self._indices[number]).numpy()
        return self.flat.host(real(tensor).take(self._indices[number].to(tensor.device)))

    def _uniform(self, k: int, count: int) -> Array:
        """The same on every rank."""
        rng.fill_uniform(self.key, np.zeros(1, np.int64), k, 0, out := np.empty((1, count)))
        return out[0]
