"""Standard errors, tests and intervals, from the Hessian of the log-likelihood at the answer."""

import math
from typing import Any

import numpy as np

from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array, Partition, Prior
from mpiqdcsg.losses import Loss
from mpiqdcsg.problems.linear import hessian
from mpiqdcsg.problems.linear.rows import Rows
from mpiqdcsg.problems.linear.scaling import Units
from mpiqdcsg.problems.linear.scores import LIKELIHOODS, Sums

COLUMNS = ("std_error", "z", "p_value", "ci_low", "ci_high")
LEVEL = 0.95
SLACK = 3e-9
"""Times the least eigenvalue and the dimension², it leaves errors near 10⁻⁵ in the variances."""


def check_inference(loss: Loss, penalized: bool, class_weight: bool, affordable: bool) -> None:
    reasons = {
        "a penalty or a bound biases the coefficients, so the usual intervals would not hold. "
        "Leave out --l2, --l1, --bounds and --folds": penalized,
        f"it is for the losses {', '.join(LIKELIHOODS)}, and this one is {loss.name}": (
            loss.name not in LIKELIHOODS
        ),
        "--class-weight counts some rows many times, so the intervals would not hold": class_weight,
        "the model has too many coefficients for its Hessian to be summed": not affordable,
    }
    for reason in filter(reasons.__getitem__, reasons):
        raise InputError(f"--inference is refused: {reason}.")


def variances(
    sums: Partition, rows: Rows, loss: Loss, X: Array, units: Units, prior: Prior
) -> tuple[Array, int] | None:
    """Collective. Of the coefficients in the data's units, with the rank; None but at the root.

    One that the data does not determine has NaN.
    """
    H = hessian.of_agents(
        rows, rows.weighted(loss.least_curvature(rows.scores(X), rows.targets, 0))
    )
    slack = max(SLACK * prior.least * X.shape[1] ** 2, 1e-18)
    refinable = prior if prior.roots and prior.least else None
    if (total := sums.reduce_matrices(H, slack, refinable)) is None:
        return None
    scale = np.sqrt(np.where(total.H.diagonal() > 0, total.H.diagonal(), 1.0))
    values, vectors = np.linalg.eigh(total.H / np.outer(scale, scale))
    flat = values <= 10 * hessian.ROUNDING * values[-1]
    shares = np.square(units.change(vectors.T / scale))
    found = (shares[~flat] / values[~flat, None]).sum(axis=0)
    determined = (shares[flat].sum(axis=0) <= 1e-10 * shares.sum(axis=0)) & (found > 0)
    return np.where(determined, found, np.nan), int((~flat).sum())


def table(
    loss: Loss, coefficients: Array, found: tuple[Array, int], sums: Sums
) -> tuple[dict[str, Array], dict[str, Any]]:
    """The columns for model.csv, and the facts for the summary.

    Least squares estimates its noise, so its tests and intervals are Student's.
    """
    from scipy import special

    variances, rank = found
    spare, deviance = sums.weight - rank, 2 * sums.loss
    log_likelihood = sums.saturated - sums.loss
    with np.errstate(divide="ignore", invalid="ignore"):
        if loss.name == "squared":
            variances = variances * (deviance / spare if spare > 0 else math.nan)
            log_likelihood = -sums.weight / 2 * (np.log(2 * math.pi * deviance / sums.weight) + 1)
        errors, freedom = np.sqrt(variances), spare if loss.name == "squared" else math.inf
        z, reach = coefficients / errors, errors * special.stdtrit(freedom, (1 + LEVEL) / 2)
    columns = errors, z, 2 * special.stdtr(freedom, -np.abs(z))
    facts = {
        "log_likelihood": log_likelihood,
        "deviance": deviance,
        "aic": 2 * (rank - log_likelihood),
        "residual_df": spare,
    }
    ends = coefficients - reach, coefficients + reach
    return dict(zip(COLUMNS, (*columns, *ends), strict=True)), facts
