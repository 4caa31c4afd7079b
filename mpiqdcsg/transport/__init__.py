"""The only package that imports mpi4py. Importing it starts MPI."""

from mpiqdcsg.transport.comm import Comm
from mpiqdcsg.transport.neighbors import NeighborComm
from mpiqdcsg.transport.partition import Partition
