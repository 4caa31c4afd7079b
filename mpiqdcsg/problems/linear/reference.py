"""The optimum, found centrally by Newton's method where that is cheap. Only the monitor uses it."""

from dataclasses import dataclass

import numpy as np

from mpiqdcsg import losses
from mpiqdcsg.interfaces import Array
from mpiqdcsg.jit import kernel
from mpiqdcsg.problems.linear import hessian
from mpiqdcsg.problems.linear.risk import Risk
from mpiqdcsg.problems.linear.rows import Rows

MOST_OPERATIONS = 2e9
"""For one of Newton's steps."""


def optimum(rows: Rows, risk: Risk, l1: Array | None, shiftless: Array) -> Array | None:
    """From all agents' rows. None if it would be dear, or if there is no single optimum."""
    from threadpoolctl import threadpool_limits

    dim = risk.outputs * (rows.width + 1)
    if (len(rows.targets) + 10 * dim) * dim**2 > MOST_OPERATIONS:
        return None
    A = rows.written_out(np.arange(len(rows.targets)))
    ridge = np.diag(risk.ridge(rows.width))
    shift = np.diag(shiftless * np.square(A).mean(axis=0))  # softmax ignores it, so hold it at 0
    ridge += np.kron(np.ones((risk.outputs, risk.outputs)), shift)
    central = Central(A, rows.targets, risk.loss, ridge, np.zeros(dim) if l1 is None else l1)
    with threadpool_limits(1), np.errstate(all="ignore"):  # more threads would change the bits
        return central.minimise()


@dataclass
class Central:
    """mean loss(A x, y) + ½xᵀ·ridge·x + Σ l1ⱼ|xⱼ|."""

    A: Array
    y: Array
    loss: losses.Loss
    ridge: Array
    l1: Array

    def minimise(self) -> Array | None:
        x, damping = np.zeros(len(self.l1)), 1e-12
        bound = np.tile(np.square(self.A).mean(axis=0), len(x) // self.A.shape[1])
        bound += self.ridge.diagonal()
        scale = np.sqrt(np.where(bound > 0, bound, 1.0))
        for _ in range(100):
            g, H = self._derivatives(x)
            g, H = g / scale, H / np.outer(scale, scale)
            value = self._value(x)
            while damping < 1e3:
                damped = H + damping * np.eye(len(x))
                new = _model_minimum(damped, g, x * scale, self.l1 / scale) / scale
                if self._value(new) <= value + 1e-14 * abs(value):
                    break
                damping *= 10
            step, x = np.linalg.norm((new - x) * scale), new
            if (
                step
                <= 1e-10 * np.linalg.norm(x * scale) + 1e-15 * min(np.sqrt(value), self.loss.unit)
                and damping < 1e-6
            ):
                free = (x != 0) | (self.l1 == 0)
                unique = np.linalg.eigvalsh(H[np.ix_(free, free)]).min(initial=1) > 1e-11
                return x if unique else None
            damping = max(damping / 100, 1e-12)
        return None

    def _scores(self, x: Array) -> Array:
        return x.reshape(-1, self.A.shape[1]) @ self.A.T

    def _value(self, x: Array) -> float:
        mean = self.loss.value(self._scores(x), self.y).mean()
        return mean + 0.5 * (x @ self.ridge @ x) + self.l1 @ np.abs(x)

    def _slopes(self, scores: Array) -> Array:
        slopes = np.array(scores, order="C")
        losses.slopes(losses.number_of(self.loss.name), slopes, self.y, len(self.y), self.loss.unit)
        return slopes / len(self.y)

    def _derivatives(self, x: Array) -> tuple[Array, Array]:
        scores = self._scores(x)
        g = (self._slopes(scores) @ self.A).ravel() + self.ridge @ x
        curvatures = self.loss.least_curvature(scores, self.y, 1e-6 * self.loss.unit) / len(self.y)
        return g, hessian.of_rows(self.A, curvatures) + self.ridge


def _model_minimum(H: Array, g: Array, x: Array, l1: Array) -> Array:
    """The z that minimises g·(z − x) + ½(z − x)ᵀH(z − x) + Σ l1ⱼ|zⱼ|.

    Coordinate descent finds which of z are zero, and a linear solve finds the rest.
    """
    z, slope = x.copy(), g.copy()
    for _ in range(30):
        _descend(H, slope, l1, z, 30 if l1.any() else 0)
        free, signs = (z != 0) | (l1 == 0), np.sign(z)
        step = np.zeros_like(z)
        step[free] = -np.linalg.solve(H[np.ix_(free, free)], (slope + l1 * signs)[free])
        crossing = (l1 > 0) & (signs * (z + step) < 0)
        step *= np.min(-z[crossing] / step[crossing], initial=1.0)
        z, slope = z + step, slope + H @ step
        if not crossing.any() and (np.abs(slope) <= l1)[~free].all():
            break
    return z


@kernel
def _descend(H: Array, slope: Array, l1: Array, z: Array, sweeps: int) -> None:
    for _ in range(sweeps):
        for j in range(z.size):
            pull = H[j, j] * z[j] - slope[j]
            new = (pull - min(max(pull, -l1[j]), l1[j])) / H[j, j]
            if new != z[j]:
                for other in range(z.size):
                    slope[other] += (new - z[j]) * H[j, other]
                z[j] = new
