"""The exact method that tunes itself. `iteration` is the method; the other files serve it."""

from mpiqdcsg.algorithms.primal_dual.iteration import PrimalDual
