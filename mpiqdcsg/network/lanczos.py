"""The ends of the spectrum of a large sparse matrix.

Lanczos's iteration finds them in a few hundred steps where a graph mixes well. Where it does not,
as on a ring, the graph is narrow, so its matrix can be factored and the iteration run on the
inverse. SciPy's `eigsh` takes 3 to 10 times as long on most graphs,
and 37 times on a ring of 2,000.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import splu

from mpiqdcsg.interfaces import Array
from mpiqdcsg.network.matrices import SHIFT, Matrix
from mpiqdcsg.network.search import Neighbours, search
from mpiqdcsg.triangular import add

STEPS = 800
LAST_RESORT = 20_000
"""The steps allowed to a graph that mixes slowly and is too wide to factor."""
FACTOR_WORK = 4e10
LARGE, FEW_STEPS = 20_000, 54
"""Beyond this many rows, the work is kept in proportion to the entries, and the result is rough."""


class Ritz(NamedTuple):
    """An estimate, and a distance from it within which an eigenvalue lies."""

    value: float
    residual: float

    def within(self, share: float) -> bool:
        return self.residual <= share * abs(self.value)


def spectrum_ends(matrix: Matrix, null: Array) -> tuple[float, float]:
    """The second least eigenvalue, and the largest, which errs upwards, on the side of safety."""
    operator = _compressed(matrix)
    null = null / math.sqrt(_dot(null, null))
    least = largest = Ritz(0.0, math.inf)
    most = FEW_STEPS if null.size > LARGE else STEPS
    for steps, low, high in _lanczos(operator.dot, null):
        # A settled value is kept, because its residual swells again whenever a copy of it forms.
        least = least if least.within(1e-5) else low
        largest = largest if largest.within(1e-9) else high
        if least.within(1e-5) and (largest.within(1e-9) or steps >= most):
            break
        rough = steps >= most or (least.within(0.02) and largest.within(0.02))
        if rough and null.size > LARGE and not _is_nearly_a_tree(operator):
            least = Ritz(min(least.value, _by_distance(operator, null)), 0.0)
            break
        if steps >= most and (solve := _solver(operator)):
            inverse = _lanczos(solve, null)
            top = next(top for steps, _, top in inverse if top.within(1e-7) or steps >= STEPS)
            least = Ritz(1 / top.value - SHIFT, 0.0)
            break
        if steps >= LAST_RESORT:
            break
    gershgorin = (abs(operator) @ null / null).max()
    return least.value, min(largest.value + largest.residual, float(gershgorin))


def _by_distance(operator: Any, null: Array) -> float:
    """The second least eigenvalue among vectors that depend only on the distance from a far row.

    It is an upper bound: exact on a ring, and near on a mesh, where Lanczos's iteration is slowest.
    """
    near = Neighbours(operator.indptr, operator.indices)
    levels = search(near, search(near, 0).order[-1]).depths
    if levels.min() < 0 or not levels.any():
        return math.inf
    basis = null / np.sqrt(np.bincount(levels, null**2))[levels]
    # A level is linked only to the next, so one product serves every third level.
    products = (operator @ np.where(levels % 3 == third, basis, 0) for third in range(3))
    bands = np.array([np.bincount(levels, basis * product) for product in products])
    level = np.arange(bands.shape[1])
    diagonal, beside = bands[level % 3, level], bands[level[1:] % 3, level[:-1]]
    return float(linalg.eigvalsh_tridiagonal(diagonal, beside, "i", (1, 1))[0])


def fixed_vector(drift: Matrix) -> Array:
    """π > 0 with (I − A)π = 0, where A's columns sum to 1."""
    operator = _compressed(drift)
    vector = np.ones(drift.diagonal.size)
    for step in range(LAST_RESORT):
        change = operator @ vector
        if np.all(np.abs(change) <= SHIFT * vector):
            break
        if step == STEPS and (solve := _solver(operator)):
            return solve(np.full(vector.size, SHIFT))
        vector = np.maximum(vector - 0.75 * change, 1e-100)
    return vector


def _lanczos(apply: Callable[[Array], Array], null: Array) -> Iterator[tuple[int, Ritz, Ritz]]:
    """Ever better estimates of both ends of the spectrum, leaving out the unit vector `null`."""

    vector = np.random.default_rng(0).random(null.size) - 0.5
    add(vector, -_dot(vector, null), null)
    vector /= math.sqrt(_dot(vector, vector))
    previous, beta, report = vector, 0.0, 16
    alphas: list[float] = []
    betas: list[float] = []
    while True:
        add(image := apply(vector), -beta, previous)
        alphas.append(_dot(image, vector))
        add(image, -alphas[-1], vector)
        add(image, -_dot(image, null), null)
        beta = math.sqrt(_dot(image, image))
        exhausted = beta <= 1e-13 * max(alphas[0], alphas[-1])
        if exhausted or len(alphas) >= report:
            tail, last = 0.0 if exhausted else beta, len(alphas) - 1
            yield len(alphas), _ritz(alphas, betas, tail, 0), _ritz(alphas, betas, tail, last)
            report += report // 2
        betas.append(beta)
        image /= beta
        previous, vector = vector, image


def _ritz(alphas: list[float], betas: list[float], tail: float, index: int) -> Ritz:
    value, vector = linalg.eigh_tridiagonal(alphas, betas, select="i", select_range=(index, index))
    return Ritz(float(value[0]), tail * abs(float(vector[-1, 0])))


def _dot(a: Array, b: Array) -> float:
    # BLAS would add in an order that depends on its number of threads.
    return float(np.einsum("i,i", a, b))


def _compressed(matrix: Matrix) -> Any:
    n = matrix.diagonal.size
    places = matrix.rows.astype(np.int32), matrix.columns.astype(np.int32)
    return sparse.csr_array((matrix.values, places), (n, n)) + sparse.diags(matrix.diagonal * 1.0)


def _is_nearly_a_tree(operator: Any) -> bool:
    """With so few cycles, its factors stay sparse."""
    return operator.nnz - 3 * operator.shape[0] < 2000


def _solver(operator: Any) -> Callable[[Array], Array] | None:
    """Solves with the shifted matrix, unless its profile shows that factoring would cost much."""
    n = operator.shape[0]
    shifted = operator + SHIFT * sparse.identity(n)
    if not _is_nearly_a_tree(operator):
        pattern = sparse.csr_matrix(abs(shifted) + abs(shifted.T))
        place = np.argsort(csgraph.reverse_cuthill_mckee(pattern, symmetric_mode=True))
        reach = place - np.minimum.reduceat(place[pattern.indices], pattern.indptr[:-1])
        if np.square(reach).sum() > FACTOR_WORK:
            return None
    options = {"SymmetricMode": True}
    # Wider panels only pay on dense columns, and each of their columns takes memory for n rows.
    return splu(shifted.tocsc(), "MMD_AT_PLUS_A", 0, panel_size=4, options=options).solve
