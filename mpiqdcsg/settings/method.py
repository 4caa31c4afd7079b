"""Chooses the algorithm and the codec, and refuses pairings that are not sound."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mpiqdcsg import algorithms, codecs
from mpiqdcsg.controls import Control
from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Algorithm, Codec, Network, Problem
from mpiqdcsg.options import Option, spelt
from mpiqdcsg.settings.catalogue import DECLARED, owners
from mpiqdcsg.settings.declaration import Settings

CONDITIONS = {
    "directed": "one-way links",
    "sleep": "agents that sit out rounds",
    "delay": "frames that arrive late",
    "changing": "links that drop or change",
    "directed bursts": "long outages on one-way links",
    "asymmetric": "weights that are not symmetric",
    "l1": "an L1 penalty",
    "bounds": "bounds on the weights",
    "prox": "terms or constraints that are each agent's own",
}


@dataclass(frozen=True)
class Method:
    algorithm: type[Algorithm]
    codec: type[Codec]
    bits: dict[int, int]
    """b from each round at which it changes."""
    constants: dict[str, Any]

    @classmethod
    def of(
        cls, settings: Settings, network: Network | None = None, problem: Problem | None = None
    ) -> Method:
        """The default algorithm is final only once the network and the problem are known."""
        algorithm = algorithms.find(settings.algorithm or usual(settings, network, problem))
        codec = codecs.find(settings.codec or algorithm.codec)
        if not codec.traits & algorithm.accepts:
            sound = [name for name, other in codecs.ALL.items() if other.traits & algorithm.accepts]
            raise InputError(
                f"{algorithm.name} is not known to converge with the codec {codec.name}. "
                f"Choose from: {', '.join(sound)}."
            )
        declared = {**algorithm.constants, **codec.constants}
        for name in settings.constants.keys() - declared.keys():
            raise InputError(
                f"{spelt(name)} does not apply to {algorithm.name} with the codec {codec.name}. "
                f"It is for: {', '.join(owners(name))}."
            )
        defaults = {name: option.default for name, option in declared.items()}
        bits = codecs.bit_plan(codec, settings.bits, settings.bit_schedule or {})
        return cls(algorithm, codec, bits, defaults | settings.constants)

    def check(
        self,
        settings: Settings,
        network: Network,
        controls: Sequence[Control],
        problem: Problem | None,
    ) -> None:
        """Refuse what the algorithm cannot cope with, since it would drift without a sign."""
        penalty = problem and problem.penalty
        present = {
            "sleep": network.sleep > 0,
            "delay": network.delay > 0,
            "prox": problem and problem.terms,
            "directed": network.directed,
            "changing": network.period != 1,
            "directed bursts": network.directed and network.burst > 1,
            "asymmetric": not network.symmetric,
            "l1": any(settings.penalties[1]) or (penalty and penalty.l1.any()),
            "bounds": settings.bounds or (penalty and penalty.boxed),
        }
        needed = {condition: what for condition, what in CONDITIONS.items() if present[condition]}
        needed |= {need: control.title for control in controls for need in control.requirements}
        sampled = _is_sampled(settings, problem)
        able = [
            name
            for name, other in algorithms.ALL.items()
            if needed.keys() <= other.tolerates and not (sampled and other.needs_exact_gradients)
        ]
        advice = (
            f"Choose from: {', '.join(able)}."
            if able
            else "No algorithm supports all these options."
        )
        for condition, what in needed.items():
            if condition not in self.algorithm.tolerates:
                raise InputError(f"{self.algorithm.name} cannot cope with {what}. {advice}")


def usual(
    settings: Settings, network: Network | None = None, problem: Problem | None = None
) -> str:
    """The default algorithm: on a user's problem, quasi-newton unless something rules it out."""
    if problem and problem.terms:
        return "pg-extra" if problem.sampled else "admm"
    if settings.sleep or settings.delay:
        return "primal-dual"
    if settings.on_paper:
        return "push-sum" if settings.directed else "qdcsg"
    best = algorithms.ALL["quasi-newton"]
    codec = codecs.find(best.codec)
    bits = {settings.bits or codec.default_bits, *(settings.bit_schedule or {}).values()}
    controlled = settings.budget or settings.momentum or settings.average_every or settings.controls
    obstacles = [
        _is_sampled(settings, problem),
        settings.drop or (network and network.period != 1),
        settings.codec and codecs.find(settings.codec) is not codec,
        not bits <= set(codec.bits),
        settings.constants.keys() - best.constants.keys(),
        controlled or settings.local_steps > 1,
    ]
    return best.name if not any(obstacles) else "push-sum" if settings.directed else "primal-dual"


def _is_sampled(settings: Settings, problem: Problem | None) -> bool:
    return bool(
        (problem and problem.sampled) or isinstance(settings.batch, int) or settings.gradient_bits
    )


def own_constants(given: Mapping[str, Any]) -> dict[str, Option]:
    """The constants of the algorithm and codec given, which may be the user's own."""
    algorithm = given.get("algorithm") and algorithms.find(given["algorithm"])
    codec = given.get("codec") or (algorithm and algorithm.codec)
    found = {
        **(algorithm.constants if algorithm else {}),
        **(codecs.find(codec).constants if codec else {}),
    }
    for name in found.keys() & DECLARED.keys():
        raise InputError(f"the constant {name!r} has the name of a setting. Give it another.")
    return found
