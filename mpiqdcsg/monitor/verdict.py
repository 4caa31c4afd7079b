"""How a run ended, and what to tell the user if that was badly."""

import math

import numpy as np

from mpiqdcsg.interfaces import Array, Block
from mpiqdcsg.monitor.watch import Monitor

PAUSES = ("time_limit", "signal")
UNSTABLE = 100.0
"""A run that ends with its gradients this many times steeper than at the start has diverged."""
CLIMBED = 10.0
"""So has a fit whose objective is this many times higher, if its gradients are any steeper."""
SATURATED = 0.25
"""The share of late rounds in which one agent clips, beyond which the range holds the run back."""


def clipping(block: Block, tallies: list[Array], k: int) -> tuple[int, float]:
    """All values clipped, and the worst agent's share of rounds with any, weighted to the end."""
    tally = sum(tallies, np.zeros((len(block.agents), 3)))
    all_rounds = (k + 0.5) ** 5 / 5
    return int(block.sum(tally[:, 0])), float(block.max(tally[:, 1])) / all_rounds


def verdict(monitor: Monitor, k: int, reason: str, clipped_share: float | None) -> str:
    """The last word on a run that stopped for `reason`. `clipped_share` is None with no range."""
    reading = monitor.reading(k)
    if not math.isfinite(reading.size):
        return "diverged"
    if reason in (*PAUSES, "callback", "diverged"):
        return reason
    if monitor.tolerance and reading.error <= monitor.tolerance:
        return "tolerance"
    # Inside its range, a coarse quantizer's noise may well dwarf the first gradients.
    gauge, X = monitor.gauge, monitor.algorithm.answer()
    if clipped_share != 0:
        # Some losses on data have bounded gradients, so there it is the objective that runs away.
        climbed = clipped_share is None and gauge.problem.columns is not None
        climbed = climbed and gauge.worse(reading.metrics["objective"], CLIMBED)
        if gauge.steeper(X, 1.0 if climbed else UNSTABLE):
            return "diverged"
    if (clipped_share or 0) > SATURATED:
        return "saturated"
    return "not_converged" if monitor.tolerance else reason


def failure(summary: dict) -> str | None:
    """The message for a run that failed."""
    k, settings = f"{summary['iterations']:,}", summary["settings"]
    match summary["stop_reason"]:
        case "diverged":
            steps = "Use smaller steps, or leave them to be derived. " if "step" in settings else ""
            return (
                f"the run diverged by round {k}. {steps}Every agent's objective must be smooth "
                "and convex. More --bits may help."
            )
        case "saturated":
            low, high = settings["range"]
            return (
                f"values were still being clipped at the edge of the range [{low:g}, {high:g}] "
                f"when the run ended in round {k}, so the answer is biased. Give a wider --range."
            )
        case "not_converged":
            reached = math.inf if summary["error"] is None else summary["error"]
            return (
                f"after {k} rounds the error is at most {reached:.2g}, which misses the tolerance "
                f"{settings['tolerance']:g}. {_cure(summary)}."
            )
    return None


def _cure(summary: dict) -> str:
    settings = summary["settings"]
    if not summary["exact"]:
        return "Loosen --tolerance, or use primal-dual with --batch full, which is exact"
    if summary["iterations"] >= summary["most_iterations"]:
        return "Allow more --iterations (--resume goes on from here), or loosen --tolerance"
    if settings["data"] is None:
        advice = "check that the objective is smooth and strongly convex"
    elif not settings["l2"]:
        advice = "give a positive --l2, without which separable classes have no optimum"
    else:
        advice = "raise --l2" if settings["standardize"] else "try --standardize, or raise --l2"
    return f"It has stopped improving: {advice}; or loosen --tolerance"
