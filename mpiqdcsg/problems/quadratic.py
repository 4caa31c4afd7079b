"""Quadratic objectives with chosen noise or a wrong curvature, whose runs have closed forms."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array
from mpiqdcsg.problems.objective import Objective


def quadratic(
    A: ArrayLike,
    b: ArrayLike | None = None,
    *,
    covariance: ArrayLike | None = None,
    misspecification: ArrayLike | None = None,
) -> Callable[[int, int], Objective]:
    """fᵢ(x) = ½ xᵀAx − bᵀx, for `solve(objective=...)`. b is one vector, or a row for each agent.

    With a `covariance`, a sampled gradient has normal noise of that covariance. With a
    `misspecification` Δ, gradients use A + Δ, while the value and the optimum are still A's.
    """
    true = _symmetric("A", A)
    dim = len(true)
    seen = true
    if misspecification is not None:
        seen = true + _symmetric("misspecification", misspecification, dim)
    rows = np.zeros((1, dim)) if b is None else _numbers("b", b)
    if rows.shape[1] != dim:
        raise InputError(f"quadratic: b must have {dim} columns, not {rows.shape[1]}")
    if np.linalg.eigvalsh(true)[0] <= 0:
        raise InputError("quadratic: A must be positive definite")
    curvatures, optimum = np.linalg.eigvalsh(seen), np.linalg.solve(true, rows.mean(axis=0))
    root = None if covariance is None else _root(_symmetric("covariance", covariance, dim))

    def local(agent: int, agents: int) -> Objective:
        if len(rows) not in (1, agents):
            raise InputError(f"b has {len(rows)} rows, but there are {agents} agents")
        own = rows[agent % len(rows)]

        def gradient(x: Array) -> Array:
            return _times(seen, x) - own

        def sample(x: Array, generator: Any) -> Array:
            return gradient(x) + _times(root, generator.standard_normal(dim))

        return Objective(
            dim,
            gradient,
            sample_gradient=None if root is None else sample,
            value=lambda x: float((x * (_times(true, x) / 2 - own)).sum()),
            smoothness=float(np.abs(curvatures).max()),
            optimum=optimum,
            mu=float(curvatures[0]),
        )

    return local


def _times(matrix: Any, x: Array) -> Array:
    """BLAS may add in an order that depends on where x lies in memory."""
    return (matrix * x).sum(axis=1)


def _root(covariance: Array) -> Array:
    """R, with R Rᵀ = covariance. Unlike Cholesky's factor, it exists for a singular one."""
    variances, axes = np.linalg.eigh(covariance)
    if variances[0] < -1e-12 * variances[-1]:
        raise InputError("quadratic: covariance must have no negative eigenvalue")
    return axes * np.sqrt(variances.clip(0))


def _symmetric(name: str, given: ArrayLike, dim: int | None = None) -> Array:
    matrix = _numbers(name, given)
    dim = dim or matrix.shape[1]
    if matrix.shape != (dim, dim) or np.abs(matrix - matrix.T).max() > 1e-9 * np.abs(matrix).max():
        raise InputError(f"quadratic: {name} must be a symmetric {dim} × {dim} matrix")
    return matrix


def _numbers(name: str, given: ArrayLike) -> Array:
    try:
        values = np.array(given, np.float64, ndmin=2)
    except (TypeError, ValueError) as error:
        raise InputError(f"quadratic: {name} must be an array of numbers: {error}") from None
    if values.ndim > 2 or not values.size or not np.isfinite(values).all():
        raise InputError(f"quadratic: {name} must be a vector or a matrix of finite numbers")
    return values
