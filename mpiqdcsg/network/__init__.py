"""Networks: named families, files and graph objects, with their mixing weights and constants."""

from mpiqdcsg.network.assembly import build
from mpiqdcsg.network.rounds import Network

__all__ = ["Network", "build"]
