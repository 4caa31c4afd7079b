"""Step sizes, as functions of the round k = 0, 1, …"""

from collections.abc import Callable, Sequence

type Schedule = Callable[[int], float]


def constant(step: float) -> Schedule:
    return lambda k: step


def harmonic(c: float, h: float, power: float = 1.0) -> Schedule:
    """(c/(1 + h + k))^power: equation (18) of the paper, for power 1."""
    offset = 1.0 + h
    if power == 1:
        return lambda k: c / (offset + k)
    return lambda k: (c / (offset + k)) ** power


def warmed(schedule: Schedule, rounds: int) -> Schedule:
    """The schedule, reached in equal strides over its first rounds."""
    return lambda k: schedule(k) * (k + 1) / rounds if k < rounds else schedule(k)


def cut(schedule: Schedule, rounds: Sequence[float], factor: float) -> Schedule:
    """The schedule, multiplied by `factor` from each of these rounds on."""
    return lambda k: schedule(k) * factor ** sum(k >= since for since in rounds)
