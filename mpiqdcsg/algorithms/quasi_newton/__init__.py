"""L-BFGS over a spanning tree, in b-bit frames. `sweep` is the method; the other files serve it."""

from mpiqdcsg.algorithms.quasi_newton.sweep import QuasiNewton
