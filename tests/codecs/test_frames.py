"""Each codec's frame, read by hand from its documentation, and the properties that it claims."""

import math

import numpy as np
import plain
import pytest

import mpiqdcsg
from mpiqdcsg import codecs
from mpiqdcsg.gossip import Channels
from mpiqdcsg.interfaces import CHUNK
from mpiqdcsg.network import build
from mpiqdcsg.transport import Comm, Partition


def through(codec, x, bits=None, rounds=1, dtype=np.float64, **constants):
    """Agent 0's last frame, and what it decodes to in each round."""
    network, kind = build("path", agents=2), codecs.ALL[codec]
    coding = kind, {0: bits or kind.default_bits}, constants
    channels = Channels(Partition(Comm.alone(), network.order), network, len(x), 0, *coding)
    channel, decoded = channels.open("x", dtype=dtype), []
    for k in range(rounds):
        channel.send(np.array([x, x], dtype), k)
        decoded.append(channel.receive()[0].copy())
    return channel.frame(0), np.array(decoded)


@pytest.mark.parametrize("bits", [1, 2, 3, 8, 16, 31, 32])
def test_the_quantizer_has_properties_3_to_5(bits):
    low, high, rounds = -1.5, 2.0, 4000
    x = np.append(np.random.default_rng(bits).uniform(low, high, 40), [low, high])
    delta = (high - low) / (2**bits - 1)
    frame, Q = through("random", x, bits, rounds, range=(low, high))
    assert np.array_equal(Q[-1], low + plain.unpack(frame, len(x), bits) * delta)
    errors = (Q - x) / delta
    assert abs(errors).max() <= 1 + 1e-5
    assert abs(errors.mean(axis=0)).max() < 4.5 * 0.5 / np.sqrt(rounds)
    assert errors.var(axis=0).max() <= 0.25 + 1e-5
    p = (x - low) / delta % 1
    assert errors.var(axis=0) == pytest.approx(p * (1 - p), abs=0.025)


def test_the_quantizer_on_its_grid_and_beyond_its_range():
    frame, Q = through("random", [0, 1, 2, 3, -9, 9, np.inf], 2, range=(0, 3))
    assert frame == bytes([0b00_01_10_11, 0b00_11_11_00])
    assert Q[0].tolist() == [0, 1, 2, 3, 0, 3, 3]


def test_a_long_frame_has_no_gaps_and_no_repeated_randomness():
    frame, Q = through("random", np.full(2 * CHUNK + 3, 0.5), 3, range=(0, 7))
    assert np.array_equal(plain.unpack(frame, Q.shape[1], 3), Q[0])
    assert len(frame) == (3 * Q.shape[1] + 7) // 8
    assert abs(np.corrcoef(Q[0, :CHUNK], Q[0, CHUNK : 2 * CHUNK])[0, 1]) < 0.04


@pytest.mark.parametrize("size", [16, 32, 64])
@pytest.mark.parametrize("dim", [3, CHUNK + 5])
def test_floats_are_big_endian_ieee(size, dim):
    x = np.random.default_rng(0).normal(size=dim)
    frame, Q = through(f"float{size}", x)
    assert frame == x.astype(f">f{size // 8}").tobytes()
    assert np.array_equal(Q[0], x.astype(f"f{size // 8}"))


@pytest.mark.parametrize("norm", ["max", "2"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_qsgd_frame(norm, dtype):
    x = np.random.default_rng(0).normal(size=600)
    frame, Q = through("qsgd", x, 3, dtype=dtype, norm=norm)
    norms, codes = np.frombuffer(frame[:8], ">f4"), plain.unpack(frame[8:], 600, 3)
    order = np.inf if norm == "max" else 2
    assert norms == pytest.approx([np.linalg.norm(part, order) for part in np.split(x, [512])])
    assert len(frame) == 8 + 225
    assert np.array_equal(codes >= 4, x < 0)
    assert Q[0] == pytest.approx(np.sign(x) * (codes % 4) * norms.repeat([512, 88]) / 3)


def test_sign_frame():
    frame, Q = through("sign", [1.0, -2.0, 0.0, -3.0])
    assert frame == np.array(1.5, ">f4").tobytes() + bytes([0b0101_0000])
    assert Q[0].tolist() == [1.5, -1.5, 1.5, -1.5]


def test_top_k_frame_keeps_the_earlier_of_equals():
    frame, Q = through("top-k", [2, 1, -2, 2, -5, 0], keep=0.5)
    assert frame == np.array([2, -2, -5], ">f4").tobytes() + plain.pack([0, 2, 4], 3)
    assert Q[0].tolist() == [2, 0, -2, 0, -5, 0]


def test_random_k_frame_holds_only_the_values():
    x = np.arange(1.0, 11)
    frame, Q = through("random-k", x, keep=0.3)
    kept = np.flatnonzero(Q[0])
    assert sorted(np.frombuffer(frame, ">f4")) == x[kept].tolist()
    assert Q[0, kept] == pytest.approx(x[kept] * 10 / 3)


@pytest.mark.parametrize(("codec", "bits"), [("qsgd", 2), ("qsgd", 4), ("random-k", None)])
def test_unbiased_codecs_and_their_omega(codec, bits):
    x = np.random.default_rng(1).normal(size=30)
    _, Q = through(codec, x, bits, rounds=4000)
    assert np.all(abs(Q.mean(axis=0) - x) <= 4.5 * Q.std(axis=0) / np.sqrt(len(Q)) + 1e-6)
    size, levels = 30, 2 ** ((bits or 2) - 1) - 1
    omega = 30 / 8 - 1 if bits is None else min(size / levels**2, np.sqrt(size) / levels)
    assert np.square(Q - x).sum(axis=1).mean() <= 1.05 * omega * (x @ x)


@pytest.mark.parametrize("codec", ["qsgd", "sign", "top-k", "random-k"])
def test_zero_stays_zero(codec):
    assert not through(codec, np.zeros(9))[1].any()


FRAME_BITS = {
    "random": lambda d, b: d * b,
    "zoom": lambda d, b: d * b,
    "qsgd": lambda d, b: 32 + d * b,
    "bucket": lambda d, b: 16 + d * b,
    "sign": lambda d, b: 32 + d,
    "top-k": lambda d, b: math.ceil(d / 4) * (32 + 4),
    "random-k": lambda d, b: math.ceil(d / 4) * 32,
    "float16": lambda d, b: 16 * d,
    "float32": lambda d, b: 32 * d,
    "float64": lambda d, b: 64 * d,
}
DOCUMENTED = [("choco", codec, 20, 11) for codec in FRAME_BITS if codec != "random"]
DOCUMENTED += [("qdcsg", "random", 20, 11), ("lead", "qsgd", 20, 11), ("nids", "float32", 19, 11)]
DOCUMENTED += [("tracking", "float64", 40, 11), ("push-sum", "float32", 20, 12)]
DOCUMENTED += [("dcsg", "float16", 20, 11), ("primal-dual", "zoom", 20, 11)]


@pytest.mark.parametrize(("algorithm", "codec", "frames", "numbers"), DOCUMENTED)
def test_twenty_rounds_send_what_the_docs_say(algorithm, codec, frames, numbers):
    summary = mpiqdcsg.solve(
        algorithm=algorithm, codec=codec, agents=7, dim=11, batch="full", iterations=20
    ).summary
    length = math.ceil(FRAME_BITS[codec](numbers, summary["settings"]["bits"]) / 8)
    side_bytes = range(5) if algorithm == "primal-dual" else [0]
    assert summary["bits_per_link"] / 8 - frames * length in side_bytes
