"""The `bucket` codec, which training uses by default. These tests need no PyTorch."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mpiqdcsg
from mpiqdcsg.codecs.bucket import Bucket
from mpiqdcsg.interfaces import Format, Piece


def coded(x, bits, **constants):
    codec = Bucket(Format(len(x), x.dtype, 1, 0, constants))
    codes = [np.zeros((1, field.codewords), np.uint32) for field in codec.fields(len(x), bits)]
    slots = np.zeros(1, int)
    piece = Piece(slots, slots, 0, bits, codes, np.zeros_like(x)[None])
    codec.encode(x[None], piece, 0)
    codec.decode(piece, 0)
    assert codes[0].max() < 2**16 and codes[1].max() < 2**bits
    return piece.values[0]


@st.composite
def awkward_vectors(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    x = random.standard_t(draw(st.sampled_from([1, 3, 100])), draw(st.integers(1, 256)))
    x[1:] *= random.random(len(x) - 1) < draw(st.sampled_from([0, 0.05, 1]))
    scale, dtype = 10.0 ** draw(st.integers(-25, 25)), draw(st.sampled_from("fd"))
    return (x * scale).astype(dtype)


@given(awkward_vectors(), st.integers(1, 8))
def test_the_largest_error_contracts(x, bits):
    assert np.abs(coded(x, bits) - x).max() < (1 if bits == 1 else 0.51) * np.abs(x).max()


@pytest.mark.parametrize(("bits", "best"), [(1, 0.3634), (2, 0.1188), (3, 0.03744), (4, 0.01154)])
def test_it_is_near_the_best_uniform_quantizer_of_a_normal(bits, best):
    x = np.random.default_rng(0).normal(size=16384)
    assert np.mean((coded(x, bits) - x) ** 2) < 1.25 * best


def test_edges_keep_a_small_layer_from_a_large_one():
    x = np.random.default_rng(0).normal(size=400) * np.repeat([1e6, 1e-6], [100, 300])
    assert np.linalg.norm((coded(x, 2, edges=[0, 100]) - x)[100:]) < 0.5 * np.linalg.norm(x[100:])
    assert np.linalg.norm((coded(x, 2) - x)[100:]) > 1


def test_zeros_stay_zero_and_a_nan_is_not_hidden():
    assert not coded(np.zeros(300, np.float32), 2).any()
    assert not np.isfinite(coded(np.array([1, np.nan, 2]), 2)).any()


def test_the_frame_is_as_documented():
    gossip = mpiqdcsg.Gossip(graph="path", agents=2, dim=4, codec="bucket", bits=2)
    heard = gossip.exchange([[3.0, -1.0, 1.0, -3.0], [0, 0, 0, 0]])
    assert gossip.sent[0][1] == bytes([0x3F, 0x80, 0b01_10_00_11])  # bfloat16 1.0, then four codes
    assert heard[1][0].tolist() == [3, -1, 1, -3]


@pytest.mark.parametrize("bits", [1, 2, 8])
def test_gossip_reaches_the_mean(bits):
    x = start = np.random.default_rng(0).normal(size=(5, 17000))
    gossip = mpiqdcsg.Gossip(graph="ring", agents=5, dim=17000, codec="bucket", bits=bits)
    for _ in range(200):
        x = gossip.mix(x)
    assert np.abs(x - start.mean(axis=0)).max() < 1e-12
