"""A rank that leaves a `Gossip` loop early ends the job, and its own words are shown."""

from pathlib import Path

import pytest
from launching import python

SCRIPT = """
import sys
import mpiqdcsg
import numpy as np

gossip = mpiqdcsg.Gossip(dim=3, graph="path")
x = np.ones(3)
try:
    for k in range(50):
        if k == 7 and gossip.agents == [0]:
            {leave}
        x = gossip.mix(x)
        {each}
finally:
    {last}
"""


def ended(status, leave="pass", each="pass", last="pass"):
    Path("loop.py").write_text(SCRIPT.format(leave=leave, each=each, last=last))
    return python("loop.py", ranks=3, status=status, timeout=60)


@pytest.mark.parametrize("last", ["pass", pytest.param("gossip.close()", marks=pytest.mark.full)])
@pytest.mark.parametrize(
    ("leave", "words"),
    [
        ("sys.exit('my data' + ' is bad')", "my data is bad"),
        ("raise KeyError('no' + ' such')", "KeyError: 'no such'"),
        ("break", "ended after round 7"),
        ("gossip.mean(x)", "called mean after round 7"),
    ],
)
@pytest.mark.slow(sample=1)
def test_an_early_exit_ends_the_job(leave, words, last):
    done = ended(None, leave=leave, last=last)
    assert done.returncode != 0 and words in done.stderr


@pytest.mark.slow
def test_an_exit_is_noticed_by_ranks_that_wait_for_a_mean():
    done = ended(None, each="gossip.agents == [0] and sys.exit('gone'); gossip.mean(x)")
    assert done.returncode != 0 and "gone" in done.stderr


def test_closing_twice_does_nothing():
    assert not ended(0, each="gossip.mean(x)", last="gossip.close(); gossip.close()").stderr
