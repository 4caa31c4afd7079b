"""A network's constants, which are the ends of the spectra of a few symmetric matrices."""

import numpy as np

from mpiqdcsg.interfaces import Array, GraphConstants, Weights
from mpiqdcsg.network.graph import ends
from mpiqdcsg.network.matrices import SHIFT, Matrix

DENSE = 300
"""Up to this size a dense solver is done before SciPy could be imported."""


def constants(
    codes: Array, edges: Array, mean: Weights, symmetric: bool, directed: bool
) -> GraphConstants:
    """`edges` are the links taken both ways."""
    n = mean.own.size
    if n == 1:
        return {"gap": 1.0, "lambda_min": 1.0, "connectivity": 1.0}
    low, high = laplacian_ends(n, edges)
    if symmetric and (weight := mean.link[0]) == mean.link.min() == mean.link.max():
        gap, lambda_min = _symmetric_mixing(weight * low, weight * high)  # I − A = weight·L
    else:
        gap, lambda_min = _mixing(*ends(n, codes), mean, symmetric, directed)
    found = gap, round(lambda_min, 10) + 0.0, low
    # These set step sizes, which must not depend on the last bits of a linear algebra library.
    gap, lambda_min, connectivity = (float(f"{value:.6g}") for value in found)
    return {"gap": gap, "lambda_min": lambda_min, "connectivity": connectivity}


def laplacian_ends(n: int, edges: Array) -> tuple[float, float]:
    """λ₂ and λmax of the unweighted Laplacian."""
    sources, targets = ends(n, edges)
    return _ends(Matrix(np.bincount(targets), targets, sources, -np.ones(edges.size)), np.ones(n))


def _mixing(
    sources: Array, targets: Array, mean: Weights, symmetric: bool, directed: bool
) -> tuple[float, float]:
    """1 − σ₂, and the least eigenvalue of A's symmetric part."""
    n = mean.own.size
    drift = Matrix(1 - mean.own, targets, sources, -mean.link)
    if symmetric:
        return _symmetric_mixing(*_ends(drift, np.ones(n)))
    # Where only columns sum to 1, A contracts in the norm weighted by its fixed vector π.
    root = np.sqrt(_fixed_vector(drift)) if directed else np.ones(n)
    link = mean.link * root[sources] / root[targets]
    half = Matrix(drift.diagonal, *_mirrored(targets, sources, -link / 2))
    # The eigenvalues of [[I, −A], [−Aᵀ, I]] are 1 ± σ.
    agents = np.arange(n)
    block = np.r_[targets, agents], n + np.r_[sources, agents], -np.r_[link, mean.own]
    doubled = Matrix(np.ones(2 * n), *_mirrored(*block))
    return _ends(doubled, np.tile(root, 2))[0], 1 - _ends(half, root)[1]


def _symmetric_mixing(low: float, high: float) -> tuple[float, float]:
    """The same, from the second least and the largest eigenvalue of I − A."""
    return min(low, 2 - high), 1 - high


def _mirrored(rows: Array, columns: Array, values: Array) -> tuple[Array, Array, Array]:
    return np.r_[rows, columns], np.r_[columns, rows], np.tile(values, 2)


def _ends(matrix: Matrix, null: Array) -> tuple[float, float]:
    """The second least and the largest eigenvalue, where `null` belongs to the least, 0."""
    if null.size > DENSE:
        from mpiqdcsg.network import lanczos

        return lanczos.spectrum_ends(matrix, null)
    values = np.linalg.eigvalsh(matrix.dense())
    return float(values[1]), float(values[-1])


def _fixed_vector(drift: Matrix) -> Array:
    """π > 0 with (I − A)π = 0, by one step of inverse iteration."""
    n = drift.diagonal.size
    if n > DENSE:
        from mpiqdcsg.network import lanczos

        return lanczos.fixed_vector(drift)
    return np.linalg.solve(drift.dense() + SHIFT * np.eye(n), np.full(n, SHIFT))
