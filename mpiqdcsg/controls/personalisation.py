"""After the shared run, each agent tunes its answer to its own objective. That sends nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mpiqdcsg.controls.control import Build, Control, altered
from mpiqdcsg.interfaces import Algorithm, Array, Block, Problem, Setup

FILE = "personal.npy"


@dataclass
class Personalisation(Control):
    """`save(block, path, X)` is collective, and writes a row for each agent."""

    steps: int
    save: Callable[[Any, Path, Array], object]

    def apply(self, setup: Setup, build: Build) -> Algorithm:
        problem = setup.problem
        held_out = getattr(problem, "heldout_loss", None)  # only data has rows to hold out

        def conclude(block: Block, X: Array, mean: Array, folder: Path) -> dict[str, Any]:
            facts = problem.conclude(block, X, mean, folder)
            personal = block.attempt(lambda: fine_tuned(problem, X, self.steps))
            self.save(block, folder / FILE, problem.to_user(personal))
            for name, answers in (("shared", X), ("personal", personal)):
                if held_out and (losses := held_out(answers)) is not None:
                    facts[f"{name}_local_loss"] = _mean_of_known(block, losses)
            return facts

        return build(altered(setup, conclude=conclude))


def fine_tuned(problem: Problem, X: Array, steps: int) -> Array:
    """Proximal gradient steps of 1/Lᵢ, each of which lowers that agent's objective."""
    X, smoothness = X.copy(), problem.smoothness()[:, None]
    step = 1 / np.where(smoothness > 0, smoothness, np.inf)
    for _ in range(steps):
        X -= step * problem.exact_gradient(X)
        if problem.l1 is not None:
            X -= X.clip(-step * problem.l1, step * problem.l1)
    return X


def _mean_of_known(block: Block, losses: Array) -> float:
    known = ~np.isnan(losses)
    total, count = block.sum(np.column_stack([np.where(known, losses, 0), known]))
    return float(total / count)
