"""Networks: named families, files and graph objects, with their mixing weights and constants."""

from mpiqdcsg.network.assembly import build

build_network = build
"""Its name at the top level of the package."""
