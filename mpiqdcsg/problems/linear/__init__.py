"""Linear models on users' data."""

from mpiqdcsg.problems.linear.loading import load
from mpiqdcsg.problems.linear.model import Model
from mpiqdcsg.problems.linear.problem import Linear
