"""How well a model fits all agents' rows. Rank 0 gets a few sums from each, and a histogram."""

import math
from typing import NamedTuple

import numpy as np

from mpiqdcsg.interfaces import Array, Partition
from mpiqdcsg.losses import Loss
from mpiqdcsg.magnitudes import shortened
from mpiqdcsg.problems.linear.model import winners
from mpiqdcsg.problems.linear.rows import Rows

BIN_BITS = 17
"""A bin holds the scores whose distances from the mean share 5 bits after the first."""
LIKELIHOODS = ("squared", "logistic", "poisson")


class Sums(NamedTuple):
    """Over rows, each times its frequency."""

    weight: float
    loss: float
    misfit: float
    """Wrong classes, or squared errors."""
    target: float
    spread: float
    """Of the targets about their mean."""
    saturated: float
    """The log-likelihood of a Poisson model that fits every count."""


def scored(
    partition: Partition, rows: Rows, loss: Loss, x: Array, middle: float, with_likelihood: bool
) -> tuple[Sums, dict[str, float]] | None:
    """Collective. None but on rank 0. `middle` is about the mean score."""
    scores = rows.scores(np.tile(x, (len(rows.counts), 1)))
    weights = rows.frequencies if rows.frequencies.size else np.ones(len(rows.targets))
    own = _sums(rows, loss, scores, weights, with_likelihood)
    bins = _histograms(rows, scores[0] - middle, weights) if loss.target == "sign" else None
    if not (held := partition.to_root(list(zip(own, bins or [b""] * len(own), strict=True)))):
        return None
    table = np.array([sums for sums, _ in held])
    sums = Sums(*table.sum(axis=0))
    if not sums.weight > 0:
        return sums, {}
    if loss.target == "number":
        counts, means = table[:, 0], table[:, 3] / np.maximum(table[:, 0], 1e-300)
        spread = sums.spread + (counts * (means - sums.target / sums.weight) ** 2).sum()
        found = {"rmse": math.sqrt(sums.misfit / sums.weight)}
        found |= {"r2": 1 - sums.misfit / spread} if spread else {}
        return sums, found | ({"deviance": 2 * sums.loss / sums.weight} if loss.logarithmic else {})
    found = {"accuracy": 1 - sums.misfit / sums.weight}
    found |= {"log_loss": sums.loss / sums.weight} if loss.name in ("logistic", "softmax") else {}
    return sums, found | (_area([bins for _, bins in held]) if bins else {})


def _sums(
    rows: Rows, loss: Loss, scores: Array, weights: Array, with_likelihood: bool
) -> list[list[float]]:
    y, saturated = rows.targets, np.zeros(len(weights))
    if loss.target != "number":
        misfit, y = winners(scores) != np.maximum(y, 0), saturated
    else:
        misfit = np.square((np.exp(scores[0]) if loss.logarithmic else scores[0]) - y)
    if loss.logarithmic and with_likelihood:
        from scipy.special import gammaln, xlogy

        saturated = xlogy(y, y) - y - gammaln(y + 1)
    counts, totals = rows.per_agent(weights), rows.per_agent(weights * y)
    means = np.repeat(totals / np.maximum(counts, 1e-300), rows.counts)
    terms = loss.value(scores, rows.targets), misfit, y, np.square(y - means), saturated
    return np.column_stack([counts, *(rows.per_agent(weights * term) for term in terms)]).tolist()


def _histograms(rows: Rows, scores: Array, weights: Array) -> list[bytes]:
    """For each agent: its bins, and the weight of each class in each, as float32."""
    found = []
    for part in map(slice, rows.starts[:-1], rows.starts[1:], strict=True):
        bins, places = np.unique(shortened(scores[part], BIN_BITS), return_inverse=True)
        classes = (weights[part] * (rows.targets[part] == y) for y in (-1, 1))
        columns = [bins, *(np.bincount(places, counts, len(bins)) for counts in classes)]
        # Like bytes side by side, for they are compressed on their way.
        found.append(np.array(columns, np.float32).view(np.uint8).reshape(-1, 4).T.tobytes())
    return found


def _area(histograms: list[bytes]) -> dict[str, float]:
    """The area under the ROC curve. A pair in one bin counts half, which bounds the error."""
    unpacked = (np.frombuffer(one, np.uint8).reshape(4, -1).T.copy() for one in histograms)
    bins, *classes = np.hstack([one.view(np.float32).reshape(3, -1) for one in unpacked])
    places = np.unique(bins, return_inverse=True)[1]
    negatives, positives = (np.bincount(places, counts) for counts in classes)
    if not (pairs := negatives.sum() * positives.sum()):
        return {}
    tied = (negatives * positives).sum() / 2
    return {
        "auc": ((negatives.cumsum() * positives).sum() - tied) / pairs,
        "auc_error": tied / pairs,
    }
