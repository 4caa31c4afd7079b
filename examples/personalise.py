"""Agents with heterogeneous data fit one model together, and then each tunes it to its own rows."""

import numpy as np

import mpiqdcsg

# The response to the first feature bends, and sorting by the target gives each agent one stretch.
rng = np.random.default_rng(0)
X = rng.normal(size=(2000, 3))
y = np.exp(X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=2000)

result = mpiqdcsg.solve(data=(X, y), agents=8, split="sorted", holdout=0.25, personalise=20)

print("mean loss on each agent's own held-out rows")
print(f"  shared model     {result.summary['shared_local_loss']:.3f}")
print(f"  personal models  {result.summary['personal_local_loss']:.3f}, for no more bits")
print("each agent's model is a row of", result.folder / "personal.npy")
