"""Channels as a user's own algorithm meets them."""

import networkx as nx
import numpy as np
import plain
import pytest

from mpiqdcsg import Algorithm, Codec, Field, InputError, RunError, audit, solve
from mpiqdcsg.interfaces import CHUNK
from mpiqdcsg.options import Option, positive

EXACT = {"agents": 4, "graph": "ring", "batch": "full"}


def diffusion(*names, **keywords):
    class Diffusion(Algorithm):
        name, codec = "diffusion", "qsgd"
        accepts, tolerates = frozenset({"unbiased", "precise"}), frozenset({"changing"})

        def __init__(self, setup):
            super().__init__(setup)
            self.channels = [setup.open(name, **keywords) for name in names]

        def step(self, k):
            self.X -= 0.1 * self.problem.gradient(self.X, k)
            for channel in self.channels:
                channel.send(self.X, k)
                self.X -= 0.3 * channel.disagreement()

    return Diffusion


def opened(settings, **keywords):
    return plain.job(algorithm=diffusion("x", **keywords), **settings).algorithm.channels[0]


def test_each_channel_is_counted_and_a_name_opens_once():
    both = diffusion("x", "y")
    result = solve(algorithm=both, codec="float32", iterations=5, capture=True, **EXACT)
    assert result.summary["bits_per_link"] == 2 * 5 * 10 * 32
    assert audit(result.folder, algorithm=both).frames == 2 * 5 * 4
    with pytest.raises(InputError, match="'x' is opened twice"):
        solve(algorithm=diffusion("x", "x"))


def test_bits_apply_to_the_users_codec():
    summary = solve(algorithm=diffusion("x", bits=2), bits=8, iterations=1, **EXACT).summary
    assert summary["bits_per_link"] == 32 + 24  # a norm, and 20 bits in whole bytes


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"bist": 2}, "unknown keyword of open 'bist'. Did you mean 'bits'"),
        ({"codec": "random", "rnage": (0, 1)}, "Did you mean 'range'"),
        ({"codec": "random", "range": (1, 0)}, "the lower one first"),
        ({"codec": "qsdg"}, "Did you mean 'qsgd'"),
        ({"bits": 1}, "qsgd takes 2 to 32 bits"),
        ({"codec": "float32", "bits": 8}, "has no --bits"),
    ],
)
def test_a_wrong_keyword_is_refused(keywords, message):
    with pytest.raises(InputError, match=message):
        solve(algorithm=diffusion("x", **keywords))


@pytest.mark.parametrize("network", [{}, {"drop": 0.7}])
@pytest.mark.parametrize("coding", [{}, {"difference": True}, {"memory": lambda omega: 0.5}])
def test_a_saturated_channel_fails_and_names_its_range(coding, network):
    narrow = diffusion("x", codec="random", range=(-1e-4, 1e-4), **coding)
    with pytest.raises(RunError, match=r"range \[-0.0001, 0.0001\].*algorithm must widen"):
        solve(algorithm=narrow, iterations=200, **EXACT, **network)


def test_differences_that_catch_up_are_forgiven():
    wide = diffusion("x", codec="random", range=(-0.05, 0.05), difference=True)
    result = solve(algorithm=wide, iterations=400, **EXACT)
    assert result.summary["clipped"] > 0
    assert result.solution == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("dim", [3, 2 * CHUNK + 5])
@pytest.mark.parametrize(
    "coding", [{"codec": "float64"}, {"codec": "zoom"}, {"codec": "random", "range": (-4, 4)}]
)
def test_every_way_to_receive_gives_the_same_frames(coding, dim):
    graph = nx.lollipop_graph(3, 2)
    channel, A = opened({"graph": graph, "dim": dim}, **coding), plain.metropolis(graph)
    channel.send(np.random.default_rng(0).normal(size=(5, dim)), 0)
    Q = channel.receive().copy()
    assert np.allclose(channel.average(), A @ Q, rtol=1e-12, atol=1e-15)
    assert np.allclose(channel.disagreement(), Q - A @ Q, rtol=1e-12, atol=1e-15)
    parts = {chunk.first: chunk.average().copy() for chunk in channel.chunks()}
    assert list(parts) == list(range(0, dim, CHUNK))
    assert np.array_equal(np.hstack(list(parts.values())), channel.average())


def test_what_has_no_meaning_is_refused():
    X, channel = np.ones((4, 10)), opened(EXACT)
    with pytest.raises(InputError, match="before something is sent"):
        channel.receive()
    channel.send(X, 0, np.array([True, False, True, True]))
    with pytest.raises(InputError, match="were not received"):
        channel.send(X, 1)
    with pytest.raises(InputError, match="use `receive`"):
        channel.average()
    with pytest.raises(InputError, match="use `disagreement`"):
        opened(EXACT | {"drop": 0.5}, difference=True)(X, 0)


class Lazy(Codec):
    name, traits = "lazy", frozenset({"unbiased"})
    constants = {"ratio": Option("", positive, "R", 0.5)}

    def fields(self, width, bits):
        return [Field(1, 1)]

    def encode(self, values, piece, k):
        piece.codes[0][...] = 0

    def decode(self, piece, k):
        pass


def test_a_codec_that_decodes_nothing_cannot_pass_on_the_senders_own_values():
    with pytest.raises(InputError, match=r"Lazy.decode must write every number"):
        solve(algorithm="lead", codec=Lazy, batch="full", iterations=3)


class Idle(Algorithm):
    name, codec, accepts = "idle", Lazy, frozenset({"unbiased"})

    def step(self, k):
        pass


def test_the_options_of_an_algorithms_own_codec_are_known_and_may_not_clash():
    assert solve(algorithm=Idle, ratio=0.7, iterations=1).summary["settings"]["ratio"] == 0.7
    clash = type("Clash", (Idle,), {"constants": {"momentum": Option("", positive)}})
    with pytest.raises(InputError, match="'momentum' has the name of a setting"):
        solve(algorithm=clash)


def test_state_that_could_not_be_restored_is_refused():
    class Shapeless(Idle):
        def __init__(self, setup):
            super().__init__(setup)
            self.state["t"] = np.zeros(3)

    with pytest.raises(InputError, match="a row for each of this rank's 25 agents"):
        solve(algorithm=Shapeless)
