"""The files of a run's folder."""

import hashlib
from pathlib import Path

import numpy as np
import pytest

from mpiqdcsg.store.folder import write_solution


@pytest.mark.parametrize("shape", [(1, 1), (40, 3), (9, 50_000), (70_000, 2)])
def test_rows_land_in_their_agents_places_however_they_are_dealt(shape):
    rng = np.random.default_rng(0)
    X, ranks = rng.normal(size=shape), rng.choice(3, shape[0], p=[0.9, 0.1, 0])
    blocks = ((np.flatnonzero(ranks == rank), X[ranks == rank]) for rank in range(3))
    digest = write_solution(Path("solution.npy"), shape, blocks)
    assert np.array_equal(np.load("solution.npy"), X)
    assert digest == hashlib.sha256(X.tobytes()).hexdigest()
