"""Chooses a penalty by cross-validation within each agent's rows, before the run's first round.

Each fit is `quasi-newton`, on the set-up's counted frames. It goes on from the fit before it, with
that one's answer and curvature, down the list of penalties in one fold and back up in the next.
"""

import itertools
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.algorithms.quasi_newton import QuasiNewton
from mpiqdcsg.codecs.rotated import Rotated
from mpiqdcsg.errors import InputError
from mpiqdcsg.gossip import Channels, TreeSums
from mpiqdcsg.interfaces import Array, Network, Setup
from mpiqdcsg.settings import Settings
from mpiqdcsg.transport import Partition

if TYPE_CHECKING:
    from mpiqdcsg.problems.linear import Linear

MOVEMENT = 1e-3
"""A fit ends when two steps in a row are no longer than this, relative to its answer."""
MOST_SWEEPS = 1000


def cross_validated(
    problem: Linear, sums: Partition, network: Network, settings: Settings
) -> tuple[float | None, float, dict[str, Any]]:
    """Collective. The λ₂ and λ₁ with the least held-out loss, and every pair's score."""
    rows, folds = problem.rows, settings.folds or 0
    penalties = sorted(set(itertools.product(*settings.penalties)), key=_strength, reverse=True)
    fold_of = _folds(rows.targets, rows.counts, sums.agents, folds, settings.seed)
    by_fold = [rows.totals(fold_of == fold) for fold in range(folds)]
    held_out = sums.sum(np.column_stack(by_fold), 48)
    if not held_out.min() > 0:
        raise InputError(f"there are too few rows for {folds} --folds. Use fewer.")

    tree = sums if isinstance(sums, TreeSums) else TreeSums(sums, network)
    channels = Channels(tree, network, problem.dim, settings.seed, Rotated, {}, {})
    on_tree = (lambda: tree.sweeps), channels.sweep_codec, lambda k: Rotated.default_bits
    start, constants = np.zeros(problem.dim), {"precondition": True}
    setup = Setup(problem, network, sums, start, constants, channels.open, settings.seed, *on_tree)
    losses = np.zeros((len(sums.agents), folds, len(penalties)))
    rounds = itertools.count()
    last = None
    for fold in range(folds):
        for place in range(len(penalties))[:: (-1) ** fold]:
            part = problem.on_rows(
                fold_of != fold, held_out.sum() - held_out[fold], *penalties[place]
            )
            fit = QuasiNewton(replace(setup, problem=part, idle_bytes=settings.idle_bytes))
            if last:
                fit.continue_from(last)
            _converge(last := fit, rounds)
            losses[:, fold, place] = problem.losses(fit.answer(), fold_of == fold)

    by_penalty = (
        sums.sum(losses.reshape(len(losses), -1), 32).reshape(folds, -1) / held_out[:, None]
    )
    scores = {
        "l2": [problem.data.risk(1, *pair).l2 for pair in penalties],
        "l1": [l1 for _, l1 in penalties],
        "loss": by_penalty.mean(axis=0).tolist(),
        "std_error": (by_penalty.std(axis=0, ddof=1) / folds**0.5).tolist(),
    }
    return *penalties[int(np.nan_to_num(by_penalty.mean(axis=0), nan=np.inf).argmin())], scores


def _strength(penalty: tuple[float | None, float]) -> tuple[float, float]:
    return penalty[1], penalty[0] or 0.0


def _folds(targets: Array, counts: Array, agents: Array, folds: int, seed: int) -> Array:
    """Each agent deals its rows out in the order of their targets, so the folds are stratified."""
    dealt = []
    for agent, own in zip(agents.tolist(), np.split(targets, counts.cumsum()[:-1]), strict=True):
        order = np.lexsort((rng.generator(rng.key(seed, "folds"), agent).random(len(own)), own))
        dealt.append((order.argsort() + agent) % folds)
    return np.concatenate(dealt)


def _converge(fit: QuasiNewton, rounds: itertools.count[int]) -> None:
    short = 0
    for k in itertools.islice(rounds, MOST_SWEEPS):
        fit.step(k)
        short = short + 1 if fit.report().movement <= MOVEMENT else 0
        if short == 2:
            return
