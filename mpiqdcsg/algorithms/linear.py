"""The one vector operation that several algorithms are made of."""

from mpiqdcsg.interfaces import Array
from mpiqdcsg.jit import kernel


@kernel
def add(X: Array, scale: float, Y: Array) -> None:
    """X += scale·Y, with no temporary."""
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            X[i, j] += scale * Y[i, j]
