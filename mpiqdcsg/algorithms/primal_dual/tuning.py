"""How the step η is chosen, with no help from the user.

On a graph of condition χ, the step that damps every mode best is about 1/√(χμL). Nobody knows μ, so
at ever rarer checks the agents measure √(μL) along their own paths, and poll its mean.
"""

import math
from collections.abc import Iterator

import numpy as np

from mpiqdcsg.algorithms.primal_dual import backoff
from mpiqdcsg.algorithms.primal_dual.curvature import Secants
from mpiqdcsg.algorithms.primal_dual.poll import Poll
from mpiqdcsg.algorithms.primal_dual.springs import Springs
from mpiqdcsg.interfaces import Array, Setup, State
from mpiqdcsg.jit import kernel

BOLDNESS = 2.6
FIRST_CONDITION = 40.0
"""The guess at L/μ, until the first check."""
FIRST_CHECK = 16
GROW = 1.25
SL, S0, SH, TH, SP, SC = 4, 1, 100, 0.1, 0.5, 3


class Measured:
    """For exact gradients. η itself stays; the polled level stiffens the springs instead, so a
    new one may reach the agents in different rounds."""

    def __init__(self, setup: Setup, springs: Springs, L: Array, typical: float) -> None:
        self.springs, self.L = springs, L
        self.unit = typical / math.sqrt(FIRST_CONDITION)
        self.eta = BOLDNESS / (math.sqrt(springs.geometry.chi) * self.unit)
        self.secants, self.poll = Secants(L, setup.start.shape), Poll(setup)
        self.back_off = backoff.BackOff(springs.codec, springs.links)
        self.state: State = {
            **self.secants.state,
            "votes": self.poll.votes,
            "levels": self.poll.levels,
        }
        self._checks = _checks(self.poll.rounds)
        self._mark = self._check = self._end = -1

    def step(self, k: int, V: Array, G: Array) -> float:
        self.secants.observe(V, G, k)
        while k >= self._end:  # this also catches up with a state that was restored
            self._mark, self._check, self._end = next(self._checks)
            self._adjust()
        if k % backoff.PERIOD == 0 and self.back_off.look():
            self._adjust()
        if k == self._check:
            votes = self.secants.check() / self.unit
            self.poll.votes[:] = np.where(np.isnan(votes), self.poll.levels, votes)
            self.back_off.end_interval()
        if k == self._mark:
            self.secants.mark()
        if k >= self._check:
            self.poll.advance(k - self._check, k)
            self._adjust()
        return self.eta

    def _adjust(self) -> None:
        self.springs.adjust(self.poll.link_levels(), self.back_off.link_nerve(), self.poll.levels)

    def answer(self, V: Array) -> Array:
        return V


def _checks(length: int) -> Iterator[tuple[int, int, int]]:
    """For each check: when its measurement starts, when it happens, and when its poll is over."""
    end, check = 0, FIRST_CHECK
    last = 0
    while True:
        yield max(end, (last + check) // 2), check, (end := check + length)
        last, check = check, max(int(check * GROW), end + 4)


class Decaying:
    """For sampled gradients. η falls as 1/√k, and the answer is an average of the iterates that
    favours late ones (Polyak and Ruppert). Its squared error falls as 1/k whatever μ is."""

    def __init__(self, setup: Setup, springs: Springs, L: Array, typical: float) -> None:
        self.L = SL * np.maximum(L, typical)
        self.first, self.h = S0 / typical, SH
        springs.theta *= TH
        self.power = SP
        self.c = SC
        self.mean = np.zeros_like(setup.start)
        self.state: State = {"mean": self.mean}

    def step(self, k: int, V: Array, G: Array) -> float:
        _approach(self.mean, V, self.c / (k + self.c))
        return self.first / (1 + k / self.h) ** self.power

    def answer(self, V: Array) -> Array:
        return self.mean


@kernel
def _approach(mean: Array, V: Array, share: float) -> None:
    for i in range(V.shape[0]):
        for j in range(V.shape[1]):
            mean[i, j] += share * (V[i, j] - mean[i, j])
