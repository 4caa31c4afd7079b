"""Halves θ on the links of an agent whose frames blow up. It costs no bits.

Both ends of a stream know the zoom codec's scale, so both see it pass 30 times its lowest peak.
"""

import numpy as np

from mpiqdcsg.interfaces import Array, Codec, Neighbours
from mpiqdcsg.jit import kernel

PERIOD = 16
BLOW_UP = 30.0
FADE = 2.0
LEAST = 1 / 64


class BackOff:
    def __init__(self, codec: Codec, links: Neighbours) -> None:
        self.links, slots = links, codec.format.slots
        # A codec with no scale is precise, and brings no noise to feed on.
        self.scale = codec.state.get("scale", np.zeros((slots, 1)))
        self.nerve, self.peak, self.lowest = np.ones(slots), np.zeros(slots), np.full(slots, np.inf)
        # They belong to streams, so they are saved with the codec.
        codec.state |= {"nerve": self.nerve, "peak": self.peak, "lowest": self.lowest}

    def look(self) -> bool:
        """Whether any stream has just backed off."""
        return _look(self.scale, self.nerve, self.peak, self.lowest)

    def end_interval(self) -> None:
        """Peaks are taken over ever longer intervals, since slow swings pass through rest. Old
        ones fade, since a longer step rightly moves the agents faster."""
        self.look()
        np.minimum(FADE * self.lowest, self.peak, out=self.lowest)
        self.peak[:] = 0

    def link_nerve(self) -> Array:
        return np.minimum(self.nerve[self.links.mine], self.nerve[self.links.theirs])


@kernel
def _look(scale: Array, nerve: Array, peak: Array, lowest: Array) -> bool:
    changed = False
    for slot in range(len(scale)):
        total = 0.0
        for j in range(scale.shape[1]):
            total += scale[slot, j]
        peak[slot] = max(peak[slot], total)
        if total > BLOW_UP * lowest[slot]:
            nerve[slot], lowest[slot], changed = max(nerve[slot] / 2, LEAST), total, True
    return changed
