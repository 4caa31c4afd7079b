"""Figures of a fitted model: its score against the penalty, and its coefficients' intervals."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mpiqdcsg.problems.linear.model import Model
from mpiqdcsg.reporting.style import GUIDE, LOOKS, PAGE_WIDTH, Band, legend_below, literal, panels

MOST_COEFFICIENTS = 60


def penalties(scores: Mapping[str, Any], settings: Mapping[str, Any]) -> Figure:
    """Along the penalty that has more values, with a line for each value of the other."""
    along, other = sorted(("l2", "l1"), key=lambda name: -len(set(scores[name])))
    x, lines, loss, error = (
        np.array(scores[n], float) for n in (along, other, "loss", "std_error")
    )
    figure, (axes,) = panels()
    for look, value in enumerate(np.unique(lines)[: len(LOOKS)]):
        on = np.flatnonzero(lines == value)
        on = on[x[on].argsort()]
        band = Band(x[on], loss[on] - error[on], loss[on], loss[on] + error[on])
        band.draw(axes, look, f"{other.upper()} penalty {value:.3g}", mark_all=True)
    chosen = np.argmin(abs(x - settings[along]) + abs(lines - settings[other]))
    axes.plot(x[chosen], loss[chosen], "o", ms=12, mfc="none", label="chosen", **GUIDE)
    if x.min() > 0:
        axes.set_xscale("log")
    else:
        least = x[x > 0].min(initial=x.max() or 1.0)
        axes.set_xscale("symlog", linthresh=least)
        axes.set_xlim(-0.2 * least, 1.6 * max(x.max(), least))
    axes.set(xlabel=f"{along.upper()} penalty", ylabel="held-out loss")
    legend_below(figure, axes)
    return figure


def coefficients(folder: Path) -> Figure:
    """Of more than fit on a page, those with the largest |z|."""
    model = Model.read(folder)
    names, found = [*model.schema.names(), "intercept"], model.inference
    rows = np.flatnonzero(np.isfinite(found["std_error"]))
    rows = rows[rows < len(names) - 1] if len(rows) > 1 else rows
    rows = np.sort(rows[np.argsort(-abs(found["z"][rows]), kind="stable")[:MOST_COEFFICIENTS]])
    low, middle, high = np.array([found["ci_low"], *model.coefficients, found["ci_high"]])[:, rows]
    figure, (axes,) = panels(height=0.8 + 0.2 * len(rows))
    figure.set_figwidth(PAGE_WIDTH)
    places = np.arange(len(rows))[::-1]
    axes.errorbar(middle, places, xerr=[middle - low, high - middle], fmt="o", c=LOOKS[0]["color"])
    clear = (low > 0) | (high < 0)
    axes.plot(
        middle[clear], places[clear], "o", c=LOOKS[0]["color"], mfc=LOOKS[0]["color"], zorder=3
    )
    axes.axvline(0, **GUIDE)
    # Features have their own units, so some intervals are too short to see.
    written = axes.secondary_yaxis("right")
    numbers = zip(middle, low, high, strict=True)
    texts = [f"{m:.4g}  [{a:.4g}, {b:.4g}]".replace("-", "−") for m, a, b in numbers]
    written.set_yticks(places, texts, fontsize=7.5)
    written.tick_params(length=0)
    written.spines["right"].set_visible(False)
    axes.set_yticks(places, [literal(names[row], 30) for row in rows])
    axes.set(xlabel="coefficient, in the data's units", ylim=(-0.7, len(rows) - 0.3))
    return figure
