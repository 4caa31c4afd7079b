"""The errors and the costs that can be read from a run's metrics."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from mpiqdcsg.errors import amount
from mpiqdcsg.interfaces import Array
from mpiqdcsg.link import Link

type Metrics = Mapping[str, Array]


@dataclass(frozen=True)
class Measure:
    label: str
    """For an axis, with mathematics between dollars."""
    of: Callable[[Metrics], Array]
    text: str = ""
    """For the page."""


def column(label: str, name: str, text: str = "") -> Measure:
    return Measure(label, lambda table: table[name], text)


CONSENSUS = column(r"consensus error $\Vert Y\Vert^2$", "consensus_error", "‖Y‖²")
OPTIMALITY = column(r"optimality error $\Vert\bar{x}-x^*\Vert^2$", "optimality_error", "‖x̄ − x*‖²")
LYAPUNOV = column(
    r"error $V=\Vert\bar{x}-x^*\Vert^2+\Vert Y\Vert^2$", "lyapunov", "V = ‖x̄ − x*‖² + ‖Y‖²"
)
GRADIENT = Measure(
    r"squared gradient $\Vert\nabla f(\bar{x})\Vert^2$",
    lambda table: table["gradient_norm"] ** 2,
    "‖∇f(x̄)‖²",
)
RESIDUAL = Measure(
    r"error $\Vert\nabla f(\bar{x})\Vert^2+\Vert Y\Vert^2$",
    lambda table: GRADIENT.of(table) + CONSENSUS.of(table),
    "‖∇f(x̄)‖² + ‖Y‖²",
)
PARTS = {"consensus": CONSENSUS, "optimality": OPTIMALITY, "gradient": GRADIENT}

ROUNDS, BITS = column("rounds", "iteration"), column("bits per link", "bits")


def costs(link: Link | None) -> dict[str, Measure]:
    found = {
        "rounds": ROUNDS,
        "bits": BITS,
        "messages": column("messages per link", "messages"),
        "seconds": column("seconds, as measured", "seconds"),
    }
    if link:
        found["link"] = Measure(
            f"seconds at {described(link)}",
            lambda table: np.maximum.accumulate(
                link.path_seconds(table["hops"], table["wire_bytes"])
            ),
        )
    return found


def described(link: Link) -> str:
    return f"{amount(link.bandwidth, 'bit/s')} and {amount(link.latency, 's')} latency"


def cost_to(table: Metrics, error: Measure, level: float, cost: Measure) -> float:
    """At the round from which the error stays at or under `level`; infinite if there is none.

    Between two measurements, the error is taken to fall by the same factor in each round.
    If it was under `level` before it was first measured, the cost is not known, and is NaN.
    """
    errors = error.of(table)
    if not errors[-1] <= level:
        return np.inf
    known = ~np.isnan(errors)
    k, errors = table["iteration"][known], errors[known]
    if not (above := np.flatnonzero(errors > level)).size:
        return np.nan if k[0] else float(cost.of(table)[0])
    (first, last), (before, after) = k[above[-1] :][:2], errors[above[-1] :][:2]
    share = np.log(before / level) / np.log(before / after) if after and before < np.inf else 1
    reached = np.ceil(first + share * (last - first))
    return float(np.interp(reached, table["iteration"], cost.of(table)))
