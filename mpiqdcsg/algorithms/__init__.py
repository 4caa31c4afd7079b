"""One file per algorithm, with its equations at the top."""

from mpiqdcsg.interfaces import Algorithm
from mpiqdcsg.interfaces.plugins import discover

ALL = discover(__name__, Algorithm)  # type: ignore[type-abstract]
