"""The optimum, found centrally by Newton's method where that is cheap. Only the monitor uses it."""

from dataclasses import dataclass

import numpy as np

from mpiqdcsg import losses
from mpiqdcsg.data.schema import Schema
from mpiqdcsg.interfaces import Array
from mpiqdcsg.jit import kernel
from mpiqdcsg.problems.linear.rows import Rows

MOST_OPERATIONS = 2e9
"""For one of Newton's steps."""


def optimum(rows: Rows, schema: Schema, l2: float, l1: Array | None) -> Array | None:
    """From all agents' rows. None if it would be dear, or if there is no single optimum."""
    from threadpoolctl import threadpool_limits

    if (len(rows.targets) + 10 * schema.dim) * schema.dim**2 > MOST_OPERATIONS:
        return None
    A = rows.written_out(np.arange(len(rows.targets)))
    central = Central(A, rows.targets, schema.loss, l2, np.zeros(schema.dim) if l1 is None else l1)
    with threadpool_limits(1), np.errstate(all="ignore"):  # more threads would change the bits
        return central.minimise()


@dataclass
class Central:
    """mean loss(A x, y) + (l2/2)‖x‖² + Σ l1ⱼ|xⱼ|."""

    A: Array
    y: Array
    loss: str
    l2: float
    l1: Array

    def minimise(self) -> Array | None:
        x, damping = np.zeros(len(self.l1)), 1e-12
        bound = np.tile(np.square(self.A).mean(axis=0), len(x) // self.A.shape[1]) + self.l2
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
                step <= 1e-10 * np.linalg.norm(x * scale) + 1e-15 * np.sqrt(value)
                and damping < 1e-6
            ):
                free = (x != 0) | (self.l1 == 0)
                unique = self.l2 > 0 or np.linalg.eigvalsh(H[np.ix_(free, free)])[0] > 1e-9
                return x if unique else None
            damping = max(damping / 100, 1e-12)
        return None

    def _scores(self, x: Array) -> Array:
        return x.reshape(-1, self.A.shape[1]) @ self.A.T

    def _value(self, x: Array) -> float:
        mean = losses.LOSSES[self.loss].value(self._scores(x), self.y).mean()
        return mean + 0.5 * self.l2 * (x @ x) + self.l1 @ np.abs(x)

    def _slopes(self, scores: Array) -> Array:
        slopes = np.array(scores, order="C")
        losses.slopes(losses.number_of(self.loss), slopes, self.y, len(self.y))
        return slopes / len(self.y)

    def _derivatives(self, x: Array) -> tuple[Array, Array]:
        """The gradient is exact. Differences of slopes are enough for the Hessian."""
        scores, blocks = self._scores(x), []
        nudge = 1e-6 * (1 + np.abs(scores).max(axis=0))
        if losses.LOSSES[self.loss].target == "number" and not losses.LOSSES[self.loss].bounded:
            nudge += 1e-6 * np.abs(self.y)
        for unit in np.eye(len(scores))[:, :, None]:
            bends = self._slopes(scores + unit * nudge) - self._slopes(scores - unit * nudge)
            blocks.append([self.A.T * bend @ self.A for bend in bends / (2 * nudge)])
        g = (self._slopes(scores) @ self.A).ravel() + self.l2 * x
        return g, np.block(blocks) + self.l2 * np.eye(len(x))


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
