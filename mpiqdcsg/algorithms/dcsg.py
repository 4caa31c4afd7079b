"""Distributed consensus stochastic gradient (Nedić and Ozdaglar, 2009): no quantizer, and β = 1.

X ← A X − αₖ G(X)
"""

from mpiqdcsg import schedules
from mpiqdcsg.algorithms import steps
from mpiqdcsg.algorithms.qdcsg import Qdcsg


class Dcsg(Qdcsg):
    name = "dcsg"
    codec = "float64"
    accepts = frozenset({"float"})
    constants = steps.DECAYING

    def schedules(self) -> tuple[schedules.Schedule, schedules.Schedule]:
        # A − αL must stay above −1.
        margin = min(1.0, 1 + self.setup.network.constants["lambda_min"])
        L = self.setup.smoothness
        return steps.decaying(self, lambda c_alpha: c_alpha * L / margin), schedules.constant(1.0)
