"""What every algorithm must do with every codec that it accepts. Plug-ins are found by name."""

import json
import math
from pathlib import Path

import plain
import pytest
from folders import contents
from launching import python

import mpiqdcsg
from mpiqdcsg import algorithms, codecs

EVERY = [(algorithm, codec) for algorithm in algorithms.ALL for codec in codecs.ALL]
SOUND = [(a, c) for a, c in EVERY if algorithms.ALL[a].accepts & codecs.ALL[c].traits]
SMALL = {"agents": 7, "graph": "random", "dim": 11, "samples": 3, "batch": "full"}


@pytest.mark.parametrize(("algorithm", "codec"), SOUND)
def test_every_frame_is_as_long_as_its_fields_and_is_counted_and_audited(algorithm, codec):
    settings, lengths = {"algorithm": algorithm, "codec": codec, **SMALL}, [0] * 7

    def note(channel):
        length = sum(math.ceil(field.codewords * field.bits / 8) for field in channel.fields)
        for agent, frame in channel.sent_frames():
            assert len(frame) == length
            lengths[agent] += length

    job = plain.job(**settings)
    job.channels.observe(note)
    for k in range(20):
        job.algorithm.step(k)
    result = mpiqdcsg.solve(**settings, iterations=20, capture=True)
    sizes = [(result.folder / f"wire/agent-{agent}.bin").stat().st_size for agent in range(7)]
    assert sizes == lengths and min(sizes) > 0
    if not algorithms.ALL[algorithm].report:  # on a tree, each frame takes only some links
        assert result.summary["bits_per_link"] == 8 * max(sizes)
    assert mpiqdcsg.audit(result.folder).bytes == sum(sizes)


@pytest.mark.parametrize(("algorithm", "codec"), SOUND)
def test_a_checkpoint_holds_all_the_state(algorithm, codec):
    settings = {"algorithm": algorithm, "codec": codec, **SMALL}
    mpiqdcsg.solve(**settings, iterations=19, out="run", resume=True)
    resumed = mpiqdcsg.solve(iterations=40, out="run", resume=True)
    assert (resumed.solution == plain.after(40, **settings)).all()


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


def test_bitwise_reproducible_on_any_number_of_ranks(full):
    runs = [{**SMALL, "algorithm": a, "codec": c, "iterations": 70} for a, c in SOUND]
    coping = [run for run in runs if "changing" in algorithms.ALL[run["algorithm"]].tolerates]
    runs += [run | {"drop": 0.3} for run in coping]
    usual = [run for run in runs if run["codec"] == algorithms.ALL[run["algorithm"]].codec]
    runs += [run | {"graph": "matchings"} for run in usual if run in coping]
    runs += [run | {"dim": 33_000, "samples": None, "batch": 1, "iterations": 3} for run in usual]
    faults = {"sleep": 0.2, "delay": 2, "drop": 0.2, "burst": 4}
    runs += [run | faults for run in usual if "delay" in algorithms.ALL[run["algorithm"]].tolerates]
    others = [{"graph": "one-peer"}, {"graph": "exponential", "directed": True}]
    others += [{"bit_schedule": "5:3,20:9"}, {"graph": "ring,star", "algorithm": "primal-dual"}]
    runs += [{**SMALL, "iterations": 30, **other} for other in others]
    for run in runs:  # or several ranks would not measure it
        if run.get("algorithm") == "quasi-newton":
            run |= {"monitor": 1, "batch": "full"}
        run |= {"batch": "full"} if run.get("algorithm") == "admm" else {}
    Path("script.py").write_text(SCRIPT)
    layouts = [1, 2, 3, 7] if full else [1, 2]
    for ranks in layouts:
        python("script.py", ranks, json.dumps(runs), ranks=ranks, timeout=900)
    for n, settings in enumerate(runs):
        alone = contents(Path(f"1/{n}"))
        for ranks in layouts[1:]:
            assert contents(Path(f"{ranks}/{n}")) == alone, (ranks, settings)


@pytest.mark.parametrize(("algorithm", "codec"), [p for p in SOUND if algorithms.ALL[p[0]].exact])
@pytest.mark.slow(sample=4)
def test_exact_methods_need_no_tuning_on_heterogeneous_data(algorithm, codec):
    data = {"data": "sklearn:breast_cancer", "split": "sorted", "l2": 0.05, "agents": 8}
    result = mpiqdcsg.solve(algorithm=algorithm, codec=codec, graph="ring", tolerance=1e-3, **data)
    assert result.summary["stop_reason"] == "tolerance"
