"""An objective whose agent 1 runs the Python statement in $FAULT in round $FAULT_ROUND.

Every agent writes its process id to pid-AGENT, and each round takes $ROUND_SECONDS.
"""

import os
import signal  # noqa: F401 (for $FAULT)
import time
from pathlib import Path

import mpiqdcsg


def local(agent, agents):
    Path(f"pid-{agent}").write_text(str(os.getpid()))
    rounds = 0

    def sample(x, rng):
        nonlocal rounds
        rounds += 1
        if agent == 1 and rounds == int(os.environ.get("FAULT_ROUND", 20)):
            Path("fault").touch()
            exec(os.environ.get("FAULT", ""), globals())
        if agent == 1:
            time.sleep(float(os.environ.get("ROUND_SECONDS", 0)))
        return x - agent + rng.normal(size=3)

    if agent == 1:
        exec(os.environ.get("FAULT_AT_START", ""), globals())
    return mpiqdcsg.Objective(3, lambda x: x - agent, sample, smoothness=1.0, mu=1.0)
