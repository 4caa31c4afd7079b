"""The only room that imports mpi4py. Importing it starts MPI."""

from mpiqdcsg.transport.block import Block
from mpiqdcsg.transport.exchange import Exchange, Links, Parcels
from mpiqdcsg.transport.team import Team

__all__ = ["Block", "Exchange", "Links", "Parcels", "Team"]
