"""The zoom codec, through `Gossip`, against a plain reading of its documented frame."""

import math

import numpy as np
import pytest

from mpiqdcsg import Gossip
from mpiqdcsg.interfaces import CHUNK


class Plain:
    """docs/primal-dual.md, "The zoom frame", one coordinate at a time."""

    def __init__(self, dim, bits):
        self.bits, self.n = bits, 2 ** (bits - 1)
        self.estimate, self.scale = [0.0] * dim, [2.0**-20] * dim
        self.sign, self.steady, self.searching = [None] * dim, [False] * dim, [True] * dim

    def encode(self, y):
        text = ""
        for value, estimate, s in zip(y, self.estimate, self.scale, strict=True):
            r = value - estimate
            t = min(math.floor(self.n * abs(r) / s), self.n - 1)
            text += format((r < 0) * self.n + t, f"0{self.bits}b")
        text += "0" * (-len(text) % 8)
        return int(text, 2).to_bytes(len(text) // 8)

    def decode(self, frame):
        text, n, b = "".join(format(byte, "08b") for byte in frame), self.n, self.bits
        for j in range(len(self.scale)):
            sign, t = divmod(int(text[j * b : (j + 1) * b], 2), n)
            self.estimate[j] += (-1) ** sign * (t + 0.5) / n * self.scale[j]
            behind = t == n - 1 and self.sign[j] in (None, sign)
            self.searching[j] &= behind
            if behind:
                self.scale[j] *= 2 if self.searching[j] else 1.42 if self.steady[j] else 1.14
            else:
                self.scale[j] *= max(0.68 if self.steady[j] else 0.86, math.sqrt(2 * t / n))
            self.steady[j], self.sign[j] = self.searching[j] or self.sign[j] == sign, sign
        for first in range(0, len(self.scale), CHUNK):
            piece = self.scale[first : first + CHUNK]
            floor = max(np.cumsum(piece)[-1] / (2 * len(piece)), 1e-150)
            self.scale[first : first + CHUNK] = [max(s, floor) for s in piece]


@pytest.mark.parametrize(
    ("dim", "bits", "rounds"),
    [(1, 1, 80), (13, 1, 80), (5, 2, 80), (9, 3, 80), (70, 8, 60), (3, 32, 40), (CHUNK + 3, 1, 4)],
)
def test_frames_and_estimates_are_as_documented(dim, bits, rounds):
    gossip = Gossip(graph="path", agents=2, dim=dim, bits=bits)
    plain, random = Plain(dim, bits), np.random.default_rng(dim)
    y = random.normal(size=dim) * 10 ** random.uniform(-7, 1, dim)
    for k in range(rounds):
        y += random.normal(size=dim) * 0.9**k * abs(y) / 4
        heard = gossip.exchange([y, -y])[1][0]
        assert gossip.sent[0][1] == plain.encode(y)
        plain.decode(gossip.sent[0][1])
        assert heard.tolist() == plain.estimate
    assert gossip.bits_per_link == rounds * 8 * math.ceil(dim * bits / 8)


@pytest.mark.parametrize("bits", [1, 2, 8])
@pytest.mark.parametrize("size", [1e-30, 1.0, 1e30])
def test_it_needs_no_range_and_wakes_after_a_long_rest(size, bits):
    gossip = Gossip(graph="path", agents=2, dim=3, bits=bits)
    for y in size * np.array([[1.0, -0.3, 0.0], [-2.0, 0.5, 7.0]]):
        for _ in range(1500):
            heard = gossip.exchange([y, y])[1][0]
        assert abs(heard - y).max() <= 1e-13 * size


@pytest.mark.parametrize("bits", [1, 2, 3, 8])
@pytest.mark.parametrize(
    "network",
    [
        {"graph": "path", "agents": 2},
        {"graph": "star", "agents": 9, "weights": "best-constant"},
        {"graph": "ring", "agents": 8, "weights": "best-constant"},
        {"graph": "ring", "agents": 6, "drop": 0.3},
    ],
)
def test_gossip_reaches_the_exact_mean(network, bits):
    gossip = Gossip(dim=20, bits=bits, **network)
    x = np.random.default_rng(0).normal(size=(network["agents"], 20)) * 100
    mean = x.mean(axis=0)
    for _ in range(800):
        x = gossip.mix(x)
    assert abs(x - mean).max() < 1e-10
