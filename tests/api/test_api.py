"""Objective, Gossip, audit and users' own parts."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import plain
import pytest
from launching import cli

import mpiqdcsg
from mpiqdcsg import Gossip, InputError, Objective, RunError, audit, solve


def test_the_smallest_objective():
    result = solve(objective=lambda i, n: Objective(4, lambda x: x - i, mu=1.0), agents=8, bits=2)
    assert result.summary["settings"]["algorithm"] == "primal-dual"
    np.testing.assert_allclose(result.solution, 3.5, rtol=1e-6)
    np.testing.assert_allclose(result.mean, 3.5, rtol=1e-6)
    assert np.isnan(result.metrics["optimality_error"]).all()
    assert np.array_equal(mpiqdcsg.Result(result.folder).solution, result.solution)


def test_every_optional_part_of_an_objective():
    def local(agent, agents):
        return Objective(
            2,
            lambda x: x - agent,
            sample_gradient=lambda x, rng: x - rng.normal(agent, size=2),
            value=lambda x: np.square(x - agent).sum() / 2,
            optimum=[1, 1],
            mu=1,
        )

    first, again, other = (
        solve(objective=local, agents=3, algorithm="dcsg", iterations=1500, seed=seed)
        for seed in (0, 0, 1)
    )
    assert first.summary["state_sha256"] == again.summary["state_sha256"]
    assert first.summary["state_sha256"] != other.summary["state_sha256"]
    assert first.summary["optimality_error"] == pytest.approx(np.square(first.mean - 1).sum())
    assert first.summary["objective"] == pytest.approx(2 / 3, abs=0.01)
    assert solve(objective=local, agents=3, batch="full").summary["stop_reason"] == "tolerance"


def test_a_gradient_may_change_its_argument():
    def gradient(x):
        x -= 2
        return x

    assert solve(objective=Objective(1, gradient), agents=3).mean == pytest.approx(2, rel=1e-5)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda x: np.zeros(3), r"has shape \(3,\)"),
        (lambda x: 1.0, r"has shape \(\)"),
        (lambda x: None, "type object"),
        (lambda x: x * np.nan, "holds a NaN"),
        (lambda x: 1 / 0, "raised ZeroDivisionError"),
    ],
)
def test_a_bad_gradient_is_reported_with_its_agent_and_round(wrong, message):
    def local(agent, agents):
        return Objective(
            2, lambda x: wrong(x) if agent == 1 and x[0] > 0.7 else x - 1, smoothness=1
        )

    with pytest.raises((InputError, RunError), match=f"agent b in round 2 .*{message}"):
        solve(
            objective=local, graph=nx.path_graph("abc"), algorithm="dcsg", step=0.5,
            iterations=9, monitor="off",
        )  # fmt: skip


@pytest.mark.parametrize(
    ("local", "message"),
    [
        (lambda i, n: 3, "must be an mpiqdcsg.Objective"),
        (lambda i, n: Objective(i + 1, np.negative), "agent 1 has dim 2"),
        (lambda i, n: Objective(1, np.negative, mu=2, smoothness=1), "cannot exceed"),
        (lambda i, n: Objective(10**12, np.negative), "dim must be"),
    ],
)
def test_a_bad_objective_is_refused(local, message):
    with pytest.raises(InputError, match=message):
        solve(objective=local, agents=2)


def test_a_run_starts_from_an_earlier_solution():
    first = solve(iterations=200)
    second = solve(start=first.folder / "solution.npy", iterations=0)
    np.testing.assert_allclose(second.solution, np.tile(first.mean, (25, 1)))


GOSSIPS = [{"bits": b} for b in (1, 2, 4, 8, 32)] + [
    {"codec": c} for c in ("float64", "sign", "qsgd")
]


@pytest.mark.parametrize("coding", GOSSIPS, ids=str)
@pytest.mark.parametrize("network", ["ring", "star", "complete", "matchings"])
def test_gossip_converges_to_the_exact_mean(coding, network):
    gossip = Gossip(graph=network, agents=8, dim=20, **coding)
    x = np.random.default_rng(0).normal(size=(8, 20)) * 1000
    mean = x.mean(axis=0)
    np.testing.assert_allclose(gossip.mean(x), mean)
    for _ in range(2500):
        x = gossip.mix(x)
    np.testing.assert_allclose(x, np.tile(mean, (8, 1)), atol=1e-6)


def test_gossip_counts_its_bits_and_checks_its_input():
    gossip = Gossip(graph="ring", dim=100, bits=4)
    assert gossip.agents == list(range(25))
    gossip.mix(np.ones((25, 100)))
    assert gossip.bits_per_link == 400
    assert gossip.sent[3][4] == gossip.received[4][3]
    with pytest.raises(InputError, match="shape"):
        gossip.mix(np.ones(100))
    with pytest.raises(InputError, match="NaN"):
        gossip.mix(np.full((25, 100), np.nan))
    with pytest.raises(InputError, match="iterations"):
        Gossip(dim=3, iterations=4)


def test_gossip_never_clips_in_silence():
    gossip = Gossip(graph="ring", agents=3, dim=1, codec="random", range=(-1, 1))
    with pytest.raises(InputError, match="agent 2 has a value outside"):
        gossip.mix([[0], [1], [2]])


def test_an_own_algorithm_cannot_send_the_wrong_shape():
    class Wide(mpiqdcsg.Algorithm):
        name = "wide"

        def step(self, k):
            self.setup.open("x")(np.hstack([self.X, self.X]), k)

    with pytest.raises(InputError, match=r"\(25, 10\), not \(25, 20\)"):
        solve(algorithm=Wide)


OWN_PARTS = """
import numpy as np, mpiqdcsg

class Tenths(mpiqdcsg.Codec):
    name, traits = "tenths", frozenset({"float"})
    constants = {"per_unit": mpiqdcsg.Option("levels in a unit", float, "N", 10.0)}
    def fields(self, width, bits):
        return [mpiqdcsg.Field(width, 7)]
    def encode(self, values, piece, k):
        piece.codes[0][:] = np.rint(values * self.format.constants["per_unit"])
    def decode(self, piece, k):
        piece.values[:] = piece.codes[0] / self.format.constants["per_unit"]
"""


def test_an_own_codec_and_its_constant_from_the_command_line():
    Path("own.py").write_text(OWN_PARTS)
    options = "--algorithm dcsg --codec own:Tenths --per-unit 50 --batch full --start 1 --capture"
    cli(*options.split(), "--iterations", 3, "--out", "run", ranks=2)
    assert Path("run/wire/agent-1.bin").read_bytes() == 3 * plain.pack([50] * 10, 7)
    assert "6 frames" in cli("audit", "run").stdout


@pytest.fixture
def captured():
    return solve(agents=5, bits=4, iterations=40, capture=True, out="run").folder


def tamper(path, change):
    content = bytearray(path.read_bytes())
    change(content)
    path.write_bytes(content)


def test_audit_names_the_first_agent_and_round_that_differ(captured):
    assert audit(captured).frames == 200
    for agent, k in ((1, 30), (4, 17), (3, 17)):
        at = 5 * k + 2
        tamper(captured / f"wire/agent-{agent}.bin", lambda b, at=at: b.__setitem__(at, b[at] ^ 1))
    refusal = cli("audit", captured, status=1).stderr
    assert "agent 3 differs in round 17" in refusal
    assert "codeword 5" in refusal


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("wire/agent-2.bin", bytearray.pop, "agent 2 differs in round 39.*ends there"),
        ("wire/agent-2.bin", lambda b: b.append(0), "agent 2 .* 1 more bytes"),
        ("solution.npy", lambda b: b.__setitem__(-8, b[-8] ^ 1), "solution.npy"),
    ],
)
def test_audit_notices_other_damage(captured, file, change, message):
    tamper(captured / file, change)
    with pytest.raises(RunError, match=message):
        audit(captured)


@pytest.mark.parametrize("name", ["bits_per_link", "state_sha256"])
def test_audit_checks_the_summary(captured, name):
    summary = json.loads((captured / "summary.json").read_text())
    (captured / "summary.json").write_text(json.dumps(summary | {name: 8}))
    with pytest.raises(RunError, match=name):
        audit(captured)


def test_audit_says_what_it_cannot_replay(captured):
    with pytest.raises(InputError, match="--capture"):
        audit(solve(iterations=1).folder)
    saved = json.loads((captured / "settings.json").read_text())
    (captured / "settings.json").write_text(json.dumps(saved | {"method_version": 0}))
    with pytest.raises(InputError, match="another version"):
        audit(captured)


def test_audit_asks_again_for_python_objects():
    problem = plain.Quadratics(3, 2)
    result = solve(objective=problem, agents=3, capture=True, drop=0.2)
    with pytest.raises(InputError, match="pass objective= again"):
        audit(result.folder)
    assert audit(result.folder, objective=problem).rounds == result.summary["iterations"]


def test_every_top_level_name_is_there():
    from mpiqdcsg import interfaces, network
    from mpiqdcsg.problems import linear

    assert all(getattr(mpiqdcsg, name) for name in mpiqdcsg.__all__)
    assert (mpiqdcsg.Model, mpiqdcsg.Setup) == (linear.Model, interfaces.Setup)
    assert mpiqdcsg.build_network is network.build
