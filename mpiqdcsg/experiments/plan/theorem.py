"""Theorem 1 of the paper, for a job: its constants, and what equation (23) then promises."""

import numpy as np

from mpiqdcsg.engine.assembly import Job
from mpiqdcsg.theory import Theorem1


def theorem_1(job: Job, dim: int, rounds: int) -> dict[str, float] | None:
    """`job` has not begun. If it has fewer than `dim` coordinates, the rest are like those."""
    problem, partition, constants = job.problem, job.partition, job.algorithm.resolved
    if job.algorithm.name != "qdcsg" or "range" not in constants or problem.mu <= 0:
        return None
    X, wider = job.algorithm.X, dim / problem.dim
    exact = problem.exact_gradient(X).copy()
    draws = int(np.clip(2**17 // X.size, 1, 200)) if problem.sampled else 0
    noise = [np.square(problem.gradient(X, k) - exact).sum(axis=1).mean() for k in range(draws)]
    variance = wider * float(np.mean(noise or 0))
    if (optimum := problem.optimum()) is not None:
        distance = job.start - optimum
    else:  # at least as long, by strong convexity
        distance = partition.sum(exact) / partition.total / problem.mu

    total_smoothness = float(partition.sum(problem.smoothness(job.start)))
    theorem = Theorem1.of(
        problem.mu, total_smoothness, partition.total, job.network.constants["gap"]
    )
    low, high = constants["range"]
    delta, start = (high - low) / (2 ** job.method.bits[0] - 1), wider * np.square(distance).sum()
    bound = theorem.bound(np.float64(rounds - 1), start, dim, delta, variance, partition.total)
    return {**theorem._asdict(), "bound": float(bound)}
