"""Batches, importance sampling and quantized gradients, on rows of very unequal size."""

import numpy as np

import mpiqdcsg

rng = np.random.default_rng(0)
X = rng.normal(size=(4000, 20)) * rng.lognormal(0, 1, (4000, 1))
y = rng.random(4000) < 1 / (1 + np.exp(-0.1 * X[:, 0]))
job = {"data": (X, y), "agents": 4, "l2": 0.1, "algorithm": "dcsg", "step": 0.01}

print(f"{'':<38} late ‖x̄ − x*‖²")
for label, noise in {
    "one row": {"batch": 1},
    "one row, drawn by importance": {"batch": 1, "importance": True},
    "16 rows": {"batch": 16},
    "16 rows, gradients rounded to 2 bits": {"batch": 16, "gradient_bits": 2},
}.items():
    result = mpiqdcsg.solve(**job, **noise, iterations=20_000, monitor=200)
    omega = result.summary.get("gradient_omega")
    floor = result.metrics["optimality_error"][20:].mean()
    print(f"{label:<38} {floor:.1e}", f"(ω ≤ {omega:.1f})" if omega else "")
