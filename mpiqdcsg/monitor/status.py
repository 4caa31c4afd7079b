"""How a run ended, and what to tell the user if that was badly."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mpiqdcsg import algorithms
from mpiqdcsg.gossip import Channels
from mpiqdcsg.interfaces import Array
from mpiqdcsg.monitor.evaluator import Evaluator, Measurement
from mpiqdcsg.stopping import StopReason

UNSTABLE = 100.0
"""A run that ends with its gradients this many times steeper than at the start has diverged."""
CLIMBED = 10.0
"""So has a fit whose objective is this many times higher, if its gradients are any steeper."""
PRECISE = 1e-4
"""A run that rounding has stopped succeeds if its error is no larger."""
SATURATED = 0.25
"""The share of late rounds in which one agent clips, beyond which the range holds the run back."""


@dataclass(frozen=True)
class Clipping:
    values: int
    """All that were clipped."""
    share: float | None
    """The worst agent's share of rounds with any, weighted to the end. None with no range."""
    range: Sequence[float] | None
    """That of the channel on which it clipped them."""

    @classmethod
    def of(cls, channels: Channels, k: int) -> Clipping:
        """Collective."""
        partition, values, shares = channels.partition, 0, {}
        for channel in channels.opened.values():
            if (tally := channel.clipping()) is not None:
                values += int(partition.sum(tally[:, 0]))
                shares[channel] = float(partition.max(tally[:, 1])) / ((k + 0.5) ** 5 / 5)
        if not shares:
            return cls(0, None, None)
        worst = max(shares, key=shares.__getitem__)
        return cls(values, shares[worst], worst.codec.format.constants.get("range"))


@dataclass(frozen=True)
class Findings:
    """What the advice after a run rests on."""

    cause: str | None
    """The problem's own account of its error."""
    worse_than: str | None
    improving: bool
    """Whether the second half of the run got any closer than the first."""
    own_step: bool
    """Whether the user chose the step."""


def is_converged(found: Measurement, tolerance: float) -> bool:
    return found.error <= tolerance or (found.rounded and found.error <= PRECISE)


def final_status(
    evaluator: Evaluator,
    X: Array,
    measurement: Measurement,
    tolerance: float | None,
    reason: StopReason,
    clipping: Clipping,
) -> StopReason:
    """The last word on a run that stopped for `reason`."""
    if not math.isfinite(measurement.size):
        return StopReason.DIVERGED
    if reason.cut_short:
        return reason
    if measurement.accuracy.infeasible:
        return StopReason.INFEASIBLE
    if tolerance and is_converged(measurement, tolerance):
        return StopReason.TOLERANCE if measurement.error <= tolerance else StopReason.PRECISION
    # Inside its range, a coarse quantizer's noise may well dwarf the first gradients.
    if clipping.share != 0:
        # Some losses on data have bounded gradients, so there it is the objective that runs away.
        climbed = clipping.share is None and evaluator.problem.columns is not None
        climbed = climbed and evaluator.worse(measurement.metrics["objective"], CLIMBED)
        if evaluator.steeper(X, 1.0 if climbed else UNSTABLE):
            return StopReason.DIVERGED
    if (clipping.share or 0) > SATURATED:
        return StopReason.SATURATED
    return StopReason.NOT_CONVERGED if tolerance else reason


def failure_message(
    summary: Mapping[str, Any], clipping: Clipping, findings: Findings
) -> str | None:
    k, settings = f"{summary['iterations']:,}", summary["settings"]
    match summary["stop_reason"]:
        case StopReason.DIVERGED:
            steps = "Use smaller steps, or leave them to be derived. " if "step" in settings else ""
            return (
                f"the run diverged by round {k}. {steps}Every agent's objective must be smooth "
                "and convex, and their sum bounded below. More --bits may help."
            )
        case StopReason.INFEASIBLE:
            return f"{findings.cause}."
        case StopReason.SATURATED:
            ends = " [{:g}, {:g}]".format(*clipping.range) if clipping.range else ""
            cure = "Give a wider --range" if "range" in settings else "The algorithm must widen it"
            return (
                f"values were still being clipped at the edge of the range{ends} when the run "
                f"ended in round {k}, so the answer is biased. {cure}."
            )
        case StopReason.NOT_CONVERGED if not settings["tolerance"]:
            return (
                f"after {k} rounds the model is worse than {findings.worse_than}. Leave out "
                "--algorithm to get one that converges linearly; or use more --bits, a narrower "
                "--range or smaller steps."
            )
        case StopReason.NOT_CONVERGED:
            return (
                f"after {k} rounds the run misses the tolerance {settings['tolerance']:g}: "
                f"{distance(summary)}. {_cure(summary, findings)}."
            )
    return None


def distance(summary: Mapping[str, Any]) -> str:
    if summary["error"] is None or not math.isfinite(summary["error"]):
        return "its distance from an optimum is unknown"
    how = "at most" if summary["certified"] else "estimated at"
    return f"its relative error is {how} {summary['error']:.2g}"


def _cure(summary: Mapping[str, Any], findings: Findings) -> str:
    settings, improving = summary["settings"], findings.improving
    if settings["algorithm"] not in algorithms.ALL and not (improving or findings.own_step):
        return "If your algorithm has constraints of its own, give it a `residual` to stop on"
    if findings.cause:
        return findings.cause
    if not summary["exact"]:
        return (
            "Loosen --tolerance, or use a method that converges linearly, such as the default "
            "with --batch full"
        )
    if improving and summary["iterations"] >= summary["most_iterations"]:
        return "Allow more --iterations, with --resume, or loosen --tolerance"
    if not improving and findings.own_step:
        return "It oscillates or stands still: give a smaller --step, or leave it to be derived"
    if "signature" in summary:
        advice = (
            "check that the problem is convex, feasible and bounded, in variables of similar scale"
        )
    elif settings["data"] is None:
        advice = (
            "check that the objective is smooth and strongly convex, in variables of similar scale"
        )
    elif settings["standardize"]:
        advice = "leave out columns that nearly repeat others, or raise --l2"
    else:
        advice = "its columns may differ too much in size, so use --standardize"
    return f"It has {'nearly ' * improving}stopped improving: {advice}; or loosen --tolerance"
