"""From the user's data and options to a `Linear` problem."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mpiqdcsg import rng
from mpiqdcsg.errors import InputError, unknown
from mpiqdcsg.interfaces import Array, Block, Columns
from mpiqdcsg.problems.data import shards, splits
from mpiqdcsg.problems.data.dealing import Dealer, Portion
from mpiqdcsg.problems.data.matrix import DENSE_FROM, Sparse, dense, entries
from mpiqdcsg.problems.data.schema import Schema, listing
from mpiqdcsg.problems.data.table import Reading
from mpiqdcsg.problems.linear import gram, reference
from mpiqdcsg.problems.linear.problem import Linear
from mpiqdcsg.problems.linear.rows import NOTHING, Gradient, Rows
from mpiqdcsg.problems.linear.scaling import Moments, Units, moments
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
    block.attempt(lambda: _check(loss, l2, l1, split, size, importance, test, holdout))
    target = None if target is None else str(target)
    reading = Reading(target, _names(ignore), _names(categorical), separator, decimal, header)
    dealer = Dealer(block, names, reading, loss, split, seed)
    portion, schema, notes = dealer.training(data)
    held = None
    if holdout:
        portion, held = dealer.hold_out(portion, holdout)
    elif test is not None:
        held, more = dealer.test(test, schema)
        notes += more

    total, stored, sparse = _census(block, portion)
    if not sparse:
        portion.features = dense(portion.features)
    found = moments(block, portion, total)
    standardize = schema.columns is not None if standardize is None else standardize
    units = Units.standard(found, _level(block, portion, schema, total)) if standardize else None
    prepare = Rows if units is None else units.apply
    rows, held_out = prepare(portion), held and prepare(held)

    l2 = float((0.0 if l1 else 1 / total) if l2 is None else l2)
    weight, mu = block.total / total, l2
    exact: Any = Gradient(rows, schema.loss, schema.outputs, weight, l2)
    if schema.loss == "squared" and gram.pays(rows.width, stored, block.total):
        exact = gram.Gram(rows, weight, l2)
        mu = max(l2, float(block.sum(exact.least_eigenvalues())) / block.total)  # by Weyl
    sampled = 0 < size < block.max(rows.counts[:, None])[0]
    sample = exact
    if sampled:
        key = rng.key(seed, "batch")
        streams = np.array([rng.word(key, agent) for agent in block.agents], np.uint64)
        odds = _gradient_bounds(rows, schema) if importance else NOTHING
        sample = Gradient(rows, schema.loss, schema.outputs, weight, l2, size, streams, odds)
    penalty = (
        np.tile(np.append(np.full(rows.width, float(l1)), 0.0), schema.outputs) if l1 else None
    )

    optimum = None
    if not shards.is_pattern(data):
        optimum = reference.optimum(block, rows, schema, total, l2, penalty)
    facts = {
        "target": schema.target,
        "loss": schema.loss,
        "l2": l2,
        "standardize": standardize,
        "batch": size or "full",
        "rows": total,
        "features": schema.width,
        "classes": schema.classes,
        "notes": notes + _remarks(schema, found, total),
    }
    if held_out:
        facts["test_rows"] = int(block.sum(held_out.counts))
    return Linear(
        schema=schema,
        reading=reading,
        units=units,
        rows=rows,
        held_out=held_out,
        weight=weight,
        l2=l2,
        exact=exact,
        sample=sample,
        facts=facts,
        reference=optimum,
        mu=mu,
        sampled=bool(sampled),
        l1=penalty,
        columns=_columns(found, units, schema, l2, weight * rows.counts),
    )


def _check(
    loss: str | None, l2: float | None, l1: float, split: str, batch: int, importance: bool,
    test: Any, holdout: float | None,
) -> None:  # fmt: skip
    if loss is not None and loss not in LOSSES:
        raise unknown("--loss", loss, LOSSES)
    splits.concentration(split)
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


def _census(block: Block, portion: Portion) -> tuple[int, float, bool]:
    """All agents' rows and stored numbers, and whether those are to be kept sparse."""
    features = portion.features
    rows, stored, sparse = zip(
        *block.everyone((len(features), entries(features).size, isinstance(features, Sparse))),
        strict=True,
    )
    whole = sum(rows) * features.shape[1]
    if all(sparse) and sum(stored) < DENSE_FROM * whole:
        return sum(rows), sum(stored), True
    return sum(rows), whole, False


def _level(block: Block, portion: Portion, schema: Schema, total: int) -> float:
    if schema.classes is not None:
        return 0.0
    return float(block.sum(Rows(portion).per_agent(portion.targets))) / total


def _gradient_bounds(rows: Rows, schema: Schema) -> Array:
    """Up to a factor, a bound on each row's gradient: anywhere, or else on the ball ‖x‖ ≤ 1."""
    norms = np.sqrt(rows.squared_norms())
    return norms if LOSSES[schema.loss].bounded else norms * (norms + np.abs(rows.targets))


def _columns(
    found: Moments, units: Units | None, schema: Schema, l2: float, shares: Array
) -> Columns:
    means, gains = (found.means, 1.0) if units is None else (np.zeros(schema.width), units.gains)
    offsets = found.local_means * gains
    return Columns(
        means=means,
        variances=found.variances * gains**2,
        outputs=schema.outputs,
        curvature=LOSSES[schema.loss].curvature,
        l2=l2,
        local_means=offsets + means,
        local_squares=np.maximum(found.local_squares * gains**2 + means * (2 * offsets + means), 0),
        local_shares=shares,
    )


def _remarks(schema: Schema, found: Moments, total: int) -> list[str]:
    if schema.columns is None:
        return []
    sizes = {name: len(levels) for name, levels in schema.columns.items() if levels}
    notes = [f"Read as categories: {listing(list(sizes))}."] if sizes else []
    if ids := [name for name, size in sizes.items() if size > max(20, total / 2)]:
        notes.append(f"Most rows differ in {listing(ids)}. Leave ids and dates out with --ignore.")
    spreads = zip(schema.names(), found.variances, strict=True)
    if constant := [name for name, variance in spreads if variance == 0]:
        notes.append(f"Constant, and so of no use to the model: {listing(constant)}.")
    return notes
