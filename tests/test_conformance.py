"""What every algorithm must do with every codec that it accepts. A new one is picked up here."""

import json
import math
from pathlib import Path

import plain
import pytest
from launching import python

import mpiqdcsg
from mpiqdcsg import algorithms, codecs

EVERY = [(algorithm, codec) for algorithm in algorithms.ALL for codec in codecs.ALL]
SOUND = [(a, c) for a, c in EVERY if algorithms.ALL[a].accepts & codecs.ALL[c].traits]
SMALL = {"agents": 7, "graph": "random", "dim": 11, "samples": 3, "batch": "full"}

# From docs/wire.md, for d numbers at b bits.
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


@pytest.mark.parametrize(("algorithm", "codec"), SOUND)
def test_frame_length_and_audit(algorithm, codec):
    rounds = 20
    result = mpiqdcsg.solve(
        algorithm=algorithm, codec=codec, iterations=rounds, capture=True, **SMALL
    )
    frames = {"nids": rounds - 1, "tracking": 2 * rounds}.get(algorithm, rounds)
    numbers = 12 if algorithm == "push-sum" else 11
    length = math.ceil(FRAME_BITS[codec](numbers, result.summary["settings"]["bits"]) / 8)
    sizes = [file.stat().st_size for file in result.folder.glob("wire/*")]
    side_bytes = range(5) if algorithm == "primal-dual" else [0]
    assert len(sizes) == 7
    assert all(size - frames * length in side_bytes for size in sizes)
    assert result.summary["bits_per_link"] == 8 * max(sizes)
    assert mpiqdcsg.audit(result.folder).bytes == sum(sizes)


@pytest.mark.parametrize(("algorithm", "codec"), SOUND)
def test_converges_as_claimed(algorithm, codec):
    problem = plain.Quadratics(5, 6)
    settings = {"algorithm": algorithm, "codec": codec, "objective": problem, "graph": "ring"}
    if algorithms.ALL[algorithm].exact:
        result = mpiqdcsg.solve(agents=5, tolerance=1e-5, **settings)
        assert result.summary["stop_reason"] == "tolerance"
        assert problem.error(result.solution) <= 1e-5
    else:
        early, late = (problem.error(plain.after(k, agents=5, **settings)) for k in (150, 9000))
        assert late < min(0.2, 0.5 * early)


@pytest.mark.parametrize(("algorithm", "codec"), sorted(set(EVERY) - set(SOUND)))
def test_an_unsound_pairing_is_refused_with_the_sound_ones(algorithm, codec):
    with pytest.raises(
        mpiqdcsg.InputError, match=f"Choose from:.*{algorithms.ALL[algorithm].codec}"
    ):
        mpiqdcsg.solve(algorithm=algorithm, codec=codec)


SCRIPT = """
import json, sys, mpiqdcsg
for n, settings in enumerate(json.loads(sys.argv[2])):
    mpiqdcsg.solve(**settings, capture=True, out=f"{sys.argv[1]}/{n}")
"""


def contents(folder):
    files = [folder / "solution.npy", *sorted(folder.glob("wire/*"))]
    rows = [line.split(",") for line in (folder / "metrics.csv").read_text().splitlines()]
    seconds = rows[0].index("seconds")
    untimed = [row[:seconds] + row[seconds + 1 :] for row in rows]
    return {file.name: file.read_bytes() for file in files} | {"metrics": untimed}


def test_identical_bits_on_any_number_of_ranks(full):
    runs = [{**SMALL, "algorithm": a, "codec": c, "iterations": 70} for a, c in SOUND]
    coping = [run for run in runs if "changing" in algorithms.ALL[run["algorithm"]].tolerates]
    runs += [run | {"drop": 0.3} for run in coping]
    usual = [run for run in runs if run["codec"] == algorithms.ALL[run["algorithm"]].codec]
    runs += [run | {"graph": "matchings"} for run in usual if run in coping]
    runs += [run | {"dim": 33_000, "samples": None, "batch": 1, "iterations": 3} for run in usual]
    others = [{"graph": "one-peer"}, {"graph": "exponential", "directed": True}]
    others += [{"bit_schedule": "5:3,20:9"}, {"graph": "ring,star", "algorithm": "primal-dual"}]
    runs += [{**SMALL, "iterations": 30, **other} for other in others]
    Path("script.py").write_text(SCRIPT)
    layouts = [1, 2, 3, 7] if full else [1, 2, 7]
    for ranks in layouts:
        python("script.py", ranks, json.dumps(runs), ranks=ranks, timeout=900)
    for n, settings in enumerate(runs):
        alone = contents(Path(f"1/{n}"))
        for ranks in layouts[1:]:
            assert contents(Path(f"{ranks}/{n}")) == alone, (ranks, settings)


@pytest.mark.parametrize(("algorithm", "codec"), [p for p in SOUND if algorithms.ALL[p[0]].exact])
def test_exact_methods_need_no_tuning_on_unlike_data(algorithm, codec):
    data = {"data": "sklearn:breast_cancer", "split": "sorted", "l2": 0.05, "agents": 8}
    result = mpiqdcsg.solve(algorithm=algorithm, codec=codec, graph="ring", tolerance=1e-3, **data)
    assert result.summary["stop_reason"] == "tolerance"
