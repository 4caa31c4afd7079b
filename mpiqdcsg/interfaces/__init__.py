"""What the floors share. Rooms that may not import one another meet here."""

from mpiqdcsg.interfaces.arrays import SLICE, Array, State
from mpiqdcsg.interfaces.network import Network, Weights
from mpiqdcsg.interfaces.problem import Columns, Problem
from mpiqdcsg.interfaces.team import Block, Team

__all__ = ["SLICE", "Array", "Block", "Columns", "Network", "Problem", "State", "Team", "Weights"]
