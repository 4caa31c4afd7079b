"""Curvature from gradients alone."""

from collections.abc import Callable

import numpy as np

from mpiqdcsg.interfaces import Array

type Gradient = Callable[[Array], Array]


def gradient_change(gradient: Gradient, X: Array, G: Array, steps: Array, V: Array) -> Array:
    """About step·∇²fᵢ·v, for each agent's step and row v of V. G is the gradient at X."""
    return gradient(X + steps[:, None] * V) - G


def largest_curvatures(gradient: Gradient, X: Array, V: Array) -> Array:
    """Twice each agent's largest curvature at X, by power iteration from V."""
    G = gradient(X).copy()
    for _ in range(20):
        steps = 1e-4 / np.maximum(np.linalg.norm(V, axis=1), 1e-300)
        V = gradient_change(gradient, X, G, steps, V)
    return 2e4 * np.linalg.norm(V, axis=1)
