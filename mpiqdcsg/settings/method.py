"""Chooses the algorithm and the codec, and refuses pairings that are not sound."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from mpiqdcsg import algorithms, codecs
from mpiqdcsg.controls import Control
from mpiqdcsg.errors import InputError, unknown
from mpiqdcsg.interfaces import Algorithm, Codec, Network, Option
from mpiqdcsg.interfaces.plugins import imported
from mpiqdcsg.settings.catalogue import owners, spelt
from mpiqdcsg.settings.declaration import Settings

Part = TypeVar("Part", Algorithm, Codec)

HARDSHIPS = {
    "directed": "one-way links",
    "changing": "links that drop or change",
    "asymmetric": "weights that are not symmetric",
    "l1": "an L1 penalty",
}


@dataclass(frozen=True)
class Method:
    algorithm: type[Algorithm]
    codec: type[Codec]
    bits: dict[int, int]
    """b from each round at which it changes."""
    constants: dict[str, Any]

    @classmethod
    def of(cls, settings: Settings) -> "Method":
        on_paper = settings.data is None and settings.objective is None
        usual = "push-sum" if settings.directed else "qdcsg" if on_paper else "primal-dual"
        algorithm = find_algorithm(settings.algorithm or usual)
        codec = find_codec(settings.codec or algorithm.codec)
        if not codec.traits & algorithm.accepts:
            sound = [name for name, other in codecs.ALL.items() if other.traits & algorithm.accepts]
            raise InputError(
                f"{algorithm.name} is not sound with the codec {codec.name}. "
                f"Choose from: {', '.join(sound)}."
            )
        declared = {**algorithm.constants, **codec.constants}
        for name in settings.constants.keys() - declared.keys():
            raise InputError(
                f"{spelt(name)} does not apply to {algorithm.name} with the codec {codec.name}. "
                f"It is for: {', '.join(owners(name))}."
            )
        defaults = {name: option.default for name, option in declared.items()}
        bits = bit_plan(codec, settings.bits, settings.bit_schedule or {})
        return cls(algorithm, codec, bits, defaults | settings.constants)

    def check(self, settings: Settings, network: Network, controls: Sequence[Control]) -> None:
        """Refuse what the algorithm cannot cope with, since it would drift without a sign."""
        present = {
            "directed": network.directed,
            "changing": network.period != 1,
            "asymmetric": not network.symmetric,
            "l1": settings.l1 > 0,
        }
        needed = {hardship: what for hardship, what in HARDSHIPS.items() if present[hardship]}
        needed |= {control.needs: control.title for control in controls if control.needs}
        able = [name for name, other in algorithms.ALL.items() if needed.keys() <= other.tolerates]
        advice = f"Choose from: {', '.join(able)}." if able else "No algorithm can do all this."
        for hardship, what in needed.items():
            if hardship not in self.algorithm.tolerates:
                raise InputError(f"{self.algorithm.name} cannot cope with {what}. {advice}")


def bit_plan(codec: type[Codec], first: int | None, changes: Mapping[str, int]) -> dict[int, int]:
    if not codec.bits and (first or changes):
        takers = ", ".join(name for name, other in codecs.ALL.items() if other.bits)
        raise InputError(f"the codec {codec.name} has no --bits to set. These do: {takers}.")
    bits = {0: first or codec.default_bits} | {int(k): b for k, b in changes.items()}
    if codec.bits and not all(b in codec.bits for b in bits.values()):
        raise InputError(f"the codec {codec.name} takes {codec.bits[0]} to {codec.bits[-1]} bits")
    return bits


def own_constants(given: Mapping[str, Any]) -> dict[str, Option]:
    """The constants of the algorithm and codec given, which may be the user's own."""
    found: dict[str, Option] = {}
    if given.get("algorithm") is not None:
        found |= find_algorithm(given["algorithm"]).constants
    if given.get("codec") is not None:
        found |= find_codec(given["codec"]).constants
    return found


def find_algorithm(choice: Any) -> type[Algorithm]:
    return _find("algorithm", choice, algorithms.ALL, Algorithm)  # type: ignore[type-abstract]


def find_codec(choice: Any) -> type[Codec]:
    return _find("codec", choice, codecs.ALL, Codec)  # type: ignore[type-abstract]


def _find(kind: str, choice: Any, known: Mapping[str, type[Part]], base: type[Part]) -> type[Part]:
    if isinstance(choice, str) and ":" in choice:
        choice = imported(f"--{kind}", choice)
    elif isinstance(choice, str):
        if choice.startswith("<"):
            raise InputError(f"this run's {kind} was a Python object: pass {kind}= again")
        if (name := choice.lower().replace("_", "-")) not in known:
            raise unknown(kind, choice, known)
        return known[name]
    if not (isinstance(choice, type) and issubclass(choice, base) and hasattr(choice, "name")):
        raise InputError(f"--{kind} must be a name, or a subclass of {base.__name__} that has one")
    return choice
