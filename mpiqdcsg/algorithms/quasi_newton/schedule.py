"""When curvature is worth its bits. Costs are in sweeps, with each message's headers counted."""

import math

import numpy as np

from mpiqdcsg.algorithms.quasi_newton import factors
from mpiqdcsg.algorithms.quasi_newton.header import MOST_BITS
from mpiqdcsg.interfaces import Setup

FACTOR_BITS = (0, 3, 5, 8)
"""What the root may ask for."""
HEADER_BYTES = 110
LONE_BYTES = 300
"""A lone agent sends nothing, and its curvature costs only time: as much as this latency."""
LEAST_GAP, GAP = 4, 0.35
"""Between frames of curvature lie this many sweeps, and this share of a frame's cost."""
SAVED = 10
"""The rest of the run, at its present pace, must cost this many sweeps more than a frame."""
CHEAP = 0.25
"""A frame that costs less than this may come every second sweep; at a quarter, every one."""
FINE = 0.5
"""The first frame is as fine as this many sweeps' cost allows."""
SPARE, MOST_SPARE_BITS = 0.1, 4
"""Finer gradients may add this share of what the links could carry in their latency."""
FALL = 1e-8
"""By about how much the gradient falls in a whole run."""


class Schedule:
    def __init__(
        self, rows: int, setup: Setup, height: int, possible: bool, quadratic: bool
    ) -> None:
        dim, idle = setup.problem.dim, setup.idle_bytes if height else LONE_BYTES
        overhead = HEADER_BYTES + 2 * idle
        self.possible, self.quadratic = possible, quadratic
        self.free_bits = min(int(SPARE * 8 * idle / dim), MOST_SPARE_BITS) if height else MOST_BITS
        """What the links' latency lets each number have for nothing."""
        # Every hop codes its subtree's curvature again, and their errors add up.
        self.coarsest = next((n for n in (1, 2) if 4 ** FACTOR_BITS[n] >= 4 * height), 3)
        self.sweep_bytes = overhead + dim * setup.bits(0) / 8
        self.costs = [
            sum(field.length for field in factors.fields(dim, b)) / self.sweep_bytes
            for b in FACTOR_BITS
        ]
        # A constant Hessian's model is as exact as its factor, and the vectors should be too.
        matching = (FACTOR_BITS[self.first()] - setup.bits(0)) * quadratic
        self.spare_bits = max(self.free_bits, matching)
        """More for each gradient and step, once curvature lets a step use them."""
        self.history = np.zeros((rows, 4))
        """The first slope; the sweep of the last curvature, and the slope then; how many so far."""
        self.state = {"history": self.history}

    def first(self) -> int:
        """The choice for sweep 0. A constant Hessian is best sent at once, and finely."""
        if not (self.possible and self.costs[self.coarsest] < (4 if self.quadratic else CHEAP / 4)):
            return 0
        return self._choice(1)

    def next(self, k: int, slope: float, sent: bool) -> int:
        """The place in FACTOR_BITS of what sweep k + 1 is to carry."""
        history = self.history[0]
        if starting := not history[0]:
            history[0] = slope
        if starting or sent:
            history[1:] = k, slope, history[3] + sent
        first, then, slope_then, count = history
        since, cost = k + 1 - then, self.costs[self.coarsest]
        gap, saved = (
            (1 + (cost > CHEAP / 4), 2) if cost < CHEAP else (max(LEAST_GAP, GAP * cost), SAVED)
        )
        if not self.possible or since < gap or not slope > 0:
            return 0
        pace = math.log(max(slope_then / slope, 1.0)) / max(k - then, 1)
        left = math.log(max(slope / (FALL * first), 1e2))
        # Where each frame helped little, the next waits longer.
        worth = left > pace * (cost + saved) and since >= count - 5
        return self._choice(count) if worth else 0

    def _choice(self, count: float) -> int:
        """Finer frames where they are cheap beside a sweep, or coarse ones have not been enough."""
        affordable = [n for n in (2, 3) if self.costs[n] < FINE * (1 + count) ** 2]
        return max([*affordable, self.coarsest])
