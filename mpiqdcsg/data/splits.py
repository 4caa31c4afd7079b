"""Which agent gets which row, and which rows are held out."""

import math

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.data.matrix import edges
from mpiqdcsg.errors import InputError, unknown
from mpiqdcsg.interfaces import Array

BANDS = 10
"""For a Dirichlet split, a numeric target is cut into this many bands of equal size."""


def concentration(split: str) -> float | None:
    """The A of `dirichlet:A`, or None for the other splits."""
    kind, _, given = split.partition(":")
    if split in ("iid", "sorted"):
        return None
    if kind != "dirichlet":
        raise unknown("--split", split, ["iid", "sorted", "dirichlet:A"])
    try:
        if 0 < float(given) < math.inf:
            return float(given)
    except ValueError:
        pass
    raise InputError(f"--split {split}: give a positive number, as in dirichlet:0.5.")


def divide(split: str, targets: Array, classes: bool, agents: int, seed: int) -> list[Array]:
    """Each agent's rows, ascending. With as many rows as agents, every agent has one."""
    random = rng.generator(rng.key(seed, "split"))
    if (alpha := concentration(split)) is not None:
        parts = _dirichlet(alpha, targets, classes, agents, random)
    elif split == "sorted":
        parts = np.array_split(np.argsort(targets, kind="stable"), agents)
    else:
        parts = np.array_split(random.permutation(len(targets)), agents)
    return [np.sort(part) for part in parts]


def _dirichlet(
    alpha: float, targets: Array, classes: bool, agents: int, random: np.random.Generator
) -> list[Array]:
    """Each class is shared out in proportions drawn from Dirichlet(A, …, A)."""
    shuffled = random.permutation(len(targets))
    owners = np.empty(len(targets), np.int64)
    owners[shuffled[:agents]] = np.arange(min(agents, len(targets)))
    rest = shuffled[agents:]
    rest = rest[np.argsort(targets[rest], kind="stable")]
    for group in (
        np.split(rest, np.flatnonzero(np.diff(targets[rest])) + 1)
        if classes
        else np.array_split(rest, BANDS)
    ):
        counts = random.multinomial(len(group), random.dirichlet(np.full(agents, alpha)))
        owners[random.permutation(group)] = np.repeat(np.arange(agents), counts)
    return np.split(np.argsort(owners), np.cumsum(np.bincount(owners, minlength=agents))[:-1])


def held_out_counts(fraction: float, counts: Array) -> Array:
    """How many rows each agent holds out: its share of the whole, but never its last row."""
    held = np.minimum(np.diff(np.rint(edges(counts) * fraction)).astype(np.int64), counts - 1)
    if not held.any():
        raise InputError(
            f"--holdout {fraction:g} holds out none of the {counts.sum():,} rows, as every agent "
            "keeps one. Use a larger fraction, or fewer agents."
        )
    return held


def hold_out(rows: int, count: int, agent: int, seed: int) -> Array:
    """Whether each of an agent's rows is held out."""
    return rng.generator(rng.key(seed, "holdout"), agent).permutation(rows) < count
