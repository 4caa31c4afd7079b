"""Decentralised optimisation over MPI, with real b-bit messages.

Importing the package starts neither MPI nor numba: each name is loaded when it is first used.
"""

import importlib
from typing import TYPE_CHECKING, Any

from mpiqdcsg.version import __version__

_HOMES = {
    "solve": "api.solving",
    "Result": "api.result",
    "Snapshot": "engine.run",
    "Gossip": "api.gossiping",
    "Objective": "problems.objective",
    "quadratic": "problems.quadratic",
    "audit": "experiments.audit",
    "plan": "experiments.plan",
    "Algorithm": "interfaces",
    "Codec": "interfaces",
    "Field": "interfaces",
    "Option": "interfaces",
    "InputError": "errors",
    "RunError": "errors",
}
__all__ = [
    "Algorithm",
    "Codec",
    "Field",
    "Gossip",
    "InputError",
    "Objective",
    "Option",
    "Result",
    "RunError",
    "Snapshot",
    "__version__",
    "audit",
    "plan",
    "quadratic",
    "solve",
]

if TYPE_CHECKING:
    from mpiqdcsg.api.gossiping import Gossip
    from mpiqdcsg.api.result import Result
    from mpiqdcsg.api.solving import solve
    from mpiqdcsg.engine.run import Snapshot
    from mpiqdcsg.errors import InputError, RunError
    from mpiqdcsg.experiments.audit import audit
    from mpiqdcsg.experiments.plan import plan
    from mpiqdcsg.interfaces import Algorithm, Codec, Field, Option
    from mpiqdcsg.problems.objective import Objective
    from mpiqdcsg.problems.quadratic import quadratic


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in ("controls", "torch", "wire"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
