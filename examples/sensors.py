"""Locating a source: each sensor knows only a noisy bearing, and talks to those in radio range.

    mpirun -n 4 python sensors.py

One bearing fixes only a line, so no sensor could find the source alone.
"""

import networkx as nx
import numpy as np
from mpi4py import MPI

import mpiqdcsg

SOURCE = np.array([0.7, 0.4])
field = nx.random_geometric_graph(20, radius=0.4, seed=1)


def sensor(agent: int, agents: int) -> mpiqdcsg.Objective:
    """Half the squared distance from the line along this sensor's bearing."""
    here = np.array(field.nodes[agent]["pos"])
    east, north = SOURCE - here
    bearing = np.arctan2(north, east) + np.random.default_rng(agent).normal(0, 0.02)
    across = np.array([-np.sin(bearing), np.cos(bearing)])
    return mpiqdcsg.Objective(dim=2, gradient=lambda x: across * (across @ (x - here)))


result = mpiqdcsg.solve(objective=sensor, graph=field)

assert np.allclose(result.solution, SOURCE, atol=0.02)
if MPI.COMM_WORLD.rank == 0:
    print(f"every sensor puts the source at {result.mean.round(3)}")
    print(f"after {result.summary['iterations']} rounds")
