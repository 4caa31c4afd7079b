"""Backing off: when a stream's frames blow up, its links pull half as hard. It costs no bits.

Quantization noise can feed on itself, chiefly where a few agents share a badly conditioned problem.
Both ends of a stream know the zoom codec's scale, so both see it pass 30 times its lowest peak.
"""

import numpy as np

from mpiqdcsg.interfaces import Array, Channel
from mpiqdcsg.jit import kernel

PERIOD = 16
BLOW_UP = 30.0
FADE = 3.0
"""How fast old peaks are forgotten. A longer step rightly moves the agents faster."""
RECOVERY = 1.2
"""A false alarm must not slow the whole run, so c creeps back."""
LEAST = 1 / 64


class BackOff:
    def __init__(self, channel: Channel) -> None:
        slots = channel.codec.format.slots
        self.backoff = np.ones(slots)
        """c, for each stream. A link's is the lesser of its two."""
        self.peak, self.lowest = np.zeros(slots), np.full(slots, np.inf)
        # A codec with no scale is precise, and brings no noise to feed on.
        self.scale = channel.codec.state.get("scale", np.zeros((slots, 1)))
        stored = {"y.nerve": self.backoff, "y.peak": self.peak, "y.lowest": self.lowest}  # format 1
        self.state = {name: channel.by_stream(values) for name, values in stored.items()}

    def update(self, k: int) -> None:
        """Call it in every round that is a multiple of PERIOD."""
        _update(self.scale, self.backoff, self.peak, self.lowest)
        # Slow swings pass through rest, so peaks are taken over ever longer intervals.
        if k > 0 and k // (k & -k) in (1, 3):
            np.minimum(FADE * self.lowest, self.peak, out=self.lowest)
            self.peak[:] = 0
            np.minimum(RECOVERY * self.backoff, 1, out=self.backoff)


@kernel
def _update(scale: Array, backoff: Array, peak: Array, lowest: Array) -> None:
    for slot in range(len(scale)):
        total = 0.0
        for j in range(scale.shape[1]):
            total += scale[slot, j]
        peak[slot] = max(peak[slot], total)
        if total > BLOW_UP * lowest[slot]:
            backoff[slot], lowest[slot] = max(backoff[slot] / 2, LEAST), total
