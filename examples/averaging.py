"""Your own loop, with `Gossip`: the exact mean of private vectors, at 2 bits a number.

mpirun -n 4 python averaging.py
"""

import numpy as np

import mpiqdcsg

gossip = mpiqdcsg.Gossip(graph="ring", agents=8, dim=100, bits=2)
x = np.array([np.random.default_rng(agent).normal(size=100) for agent in gossip.agents])
mean = gossip.mean(x)  # only to check against

for _ in range(300):
    x = gossip.mix(x)

assert np.allclose(x, mean, rtol=0, atol=1e-9)
if 0 in gossip.agents:
    print(f"off by {abs(x - mean).max():.1e} after {gossip.bits_per_link} bits a link")
