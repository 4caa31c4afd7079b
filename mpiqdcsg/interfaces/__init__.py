"""The types that packages share. Those that may not import one another meet here."""

from mpiqdcsg.interfaces.algorithm import Algorithm, Report, Setup
from mpiqdcsg.interfaces.arrays import CHUNK, Array, KeyedRows, State, aligned_zeros, as_points
from mpiqdcsg.interfaces.channel import Channel, CodecConstants, Neighbours, Opener
from mpiqdcsg.interfaces.codec import Codec, Field, Format, Piece
from mpiqdcsg.interfaces.comm import Comm, MatrixSum, Merge, Partition, Prior
from mpiqdcsg.interfaces.earlier import Earlier
from mpiqdcsg.interfaces.network import GraphConstants, Network, Weights
from mpiqdcsg.interfaces.penalty import Penalty
from mpiqdcsg.interfaces.problem import Accuracy, Certifier, Columns, Point, Problem, WrappedProblem
from mpiqdcsg.interfaces.sweeps import Codes, Sweeps
from mpiqdcsg.interfaces.terms import Terms, Verdict
