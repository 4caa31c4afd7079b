"""Regression on shards: four clinics fit one model, and no row leaves its rank.

    mpirun -n 4 python shards.py

With the files in place, that is `mpirun -n 4 mpiqdcsg --data 'clinic-{agent}.csv' --graph ring`.
"""

import numpy as np
from mpi4py import MPI

import mpiqdcsg

world = MPI.COMM_WORLD
if world.rank == 0:
    rng = np.random.default_rng(0)
    for clinic in range(4):  # each sees patients of other ages
        age, dose = rng.normal(30 + 12 * clinic, 5, 200), rng.uniform(0, 10, 200)
        pressure = 100 + 0.5 * age - 2 * dose + rng.normal(0, 3, 200)
        table = np.column_stack([age, dose, pressure])
        np.savetxt(
            f"clinic-{clinic}.csv", table, "%.2f", ",", header="age,dose,pressure", comments=""
        )
world.Barrier()

result = mpiqdcsg.solve(data="clinic-{agent}.csv", target="pressure", graph="ring", holdout=0.2)

assert np.allclose(result.mean, [0.5, -2, 100], rtol=0.05)
if world.rank == 0:
    print((result.folder / "model.csv").read_text())
    print(f"{result.summary['bits_per_link']} bits a link")
    print(f"age 50, dose 5: {result.predict([[50, 5]])[0]:.1f}")
