"""What the floors share. Rooms that may not import one another meet here."""

from mpiqdcsg.interfaces.algorithm import Algorithm, Setup
from mpiqdcsg.interfaces.arrays import SLICE, Array, Rows, State, slices
from mpiqdcsg.interfaces.channel import Channel, Neighbours
from mpiqdcsg.interfaces.codec import Codec, Field, Format, Piece
from mpiqdcsg.interfaces.network import Network, Weights
from mpiqdcsg.interfaces.option import Option
from mpiqdcsg.interfaces.problem import Columns, Problem
from mpiqdcsg.interfaces.team import Block, Team

__all__ = [
    "SLICE",
    "Algorithm",
    "Array",
    "Block",
    "Channel",
    "Codec",
    "Columns",
    "Field",
    "Format",
    "Neighbours",
    "Network",
    "Option",
    "Piece",
    "Problem",
    "Rows",
    "Setup",
    "State",
    "Team",
    "Weights",
    "slices",
]
