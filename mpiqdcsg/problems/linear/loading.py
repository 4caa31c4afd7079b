"""From the user's data and options to a `Linear` problem."""

import math
from collections.abc import Sequence
from typing import Any

from mpiqdcsg.errors import InputError, unknown
from mpiqdcsg.interfaces import Block
from mpiqdcsg.problems.data import shards, splits
from mpiqdcsg.problems.data.dealing import Dealer
from mpiqdcsg.problems.data.table import Reading
from mpiqdcsg.problems.linear.problem import Linear
from mpiqdcsg.problems.losses import LOSSES


def load(
    block: Block,
    names: Sequence[str],
    *,
    data: Any,
    target: str | None = None,
    ignore: Sequence[str] = (),
    loss: str | None = None,
    l2: float | None = None,
    l1: float = 0.0,
    standardize: bool | None = None,
    split: str = "iid",
    batch: int | str | None = None,
    importance: bool = False,
    test: Any = None,
    holdout: float | None = None,
    seed: int = 0,
    categorical: Sequence[str] = (),
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
) -> Linear:
    """Collective: read the data, give each agent its rows, and set up the objective."""
    size = 0 if batch is None or batch == "full" else int(batch)
    block.attempt(lambda: _check(data, loss, l2, l1, split, size, importance, test, holdout))
    target = None if target is None else str(target)
    reading = block.attempt(
        lambda: Reading(target, _names(ignore), _names(categorical), separator, decimal, header)
    )
    dealt = Dealer(block, names, reading, split, seed).deal(data, loss, test, holdout)
    problem = Linear(block, dealt, reading, l2, l1, standardize)
    if size:
        problem.sample_batches(block, size, importance, seed)
    return problem


def _check(
    data: Any, loss: str | None, l2: float | None, l1: float, split: str, batch: int,
    importance: bool, test: Any, holdout: float | None,
) -> None:  # fmt: skip
    if loss is not None and loss not in LOSSES:
        raise unknown("--loss", loss, LOSSES)
    splits.concentration(split)
    if shards.is_pattern(data) and split != "iid":
        raise InputError(f"--split {split} cannot move rows between shards. Leave it out.")
    for option, value in {"--l2": l2, "--l1": l1, "--batch": batch}.items():
        if value is not None and not 0 <= value < math.inf:
            raise InputError(f"{option} is {value}, but must be finite and not negative.")
    if importance and not batch:
        raise InputError("--importance chooses the rows of a batch, so it needs --batch B.")
    if holdout is not None and not 0 <= holdout < 1:
        raise InputError(f"--holdout is {holdout}, but must be a fraction below 1, such as 0.2.")
    if holdout and test is not None:
        raise InputError("--test and --holdout both give rows to test on. Use one of them.")


def _names(given: Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else [str(name) for name in given]
