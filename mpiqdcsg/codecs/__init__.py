"""One file per codec. Each documents its frame to the bit."""

from mpiqdcsg.interfaces import Codec
from mpiqdcsg.interfaces.plugins import discover

ALL = discover(__name__, Codec)  # type: ignore[type-abstract]
