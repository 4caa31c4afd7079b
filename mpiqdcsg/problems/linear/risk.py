"""The terms of a linear model's objective."""

from dataclasses import dataclass

import numpy as np

from mpiqdcsg.interfaces import Array
from mpiqdcsg.losses import Loss


@dataclass(frozen=True)
class Risk:
    """fᵢ = weight·Σ loss over agent i's rows + (l2/2)‖weights‖² + (intercept_l2/2)‖intercepts‖²"""

    loss: Loss
    outputs: int = 1
    weight: float = 1.0
    l2: float = 0.0
    intercept_l2: float = 0.0

    def ridge(self, width: int) -> Array:
        """The L2 penalty on each coordinate."""
        return np.tile(np.append(np.full(width, self.l2), self.intercept_l2), self.outputs)
