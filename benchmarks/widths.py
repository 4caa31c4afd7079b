"""Seconds a round at d = 10⁶ for each b from 1 to 32, taken in turn so that all see one machine."""

import json
import tempfile

import numpy as np
from mpi4py import MPI

import mpiqdcsg

ROUNDS, TURNS = 60, 5
SETTINGS = {"dim": 10**6, "batch": "full", "monitor": "off", "iterations": ROUNDS}


def seconds(bits: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return mpiqdcsg.solve(bits=bits, out=folder, **SETTINGS).summary["seconds"] / ROUNDS


times = np.median([[seconds(bits) for bits in range(1, 33)] for _ in range(TURNS)], axis=0)
if MPI.COMM_WORLD.rank == 0:
    print(json.dumps(times.tolist()))
