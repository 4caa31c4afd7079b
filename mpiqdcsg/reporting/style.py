"""How every figure looks. Lines differ in marker and dashes too, so greyscale loses nothing."""

import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from mpiqdcsg.interfaces import Array

COLUMN, PAGE_WIDTH = 5.2, 7.2
"""In inches."""
DASHES: list[Any] = ["-", (0, (5, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (1.2, 1.2))]
DASHES += [(0, (3, 1.5)), "-", (0, (8, 1.5)), (0, (3, 1.2, 1, 1.2, 1, 1.2))]
METHODS = {
    "quasi-newton": ("#004488", "o"),
    "primal-dual": ("#D55E00", "s"),
    "qdcsg": ("#009E73", "^"),
    "lead": ("#AA3377", "D"),
    "nids": ("#000000", "v"),
    "dcsg": ("#B8860B", "P"),
    "choco": ("#3399CC", "X"),
    "tracking": ("#666666", "p"),
    "admm": ("#7F3B08", "<"),
    "c-gt": ("#8073AC", ">"),
    "pg-extra": ("#556B2F", "h"),
    "push-sum": ("#CC8899", "d"),
    "qdcsg-growing": ("#999933", "H"),
    "qdcsg-projected": ("#005F60", "8"),
}
PLUG_INS = ["#E6002E", "#7A00E6", "#F000C8", "#00B000", "#1F4FFF", "#FF9500", "#00C2C7", "#800020"]
PALETTE: list[dict[str, Any]] = [
    {"color": color, "marker": marker, "linestyle": DASHES[n % len(DASHES)]}
    for n, (color, marker) in enumerate(METHODS.values())
] + [
    {"color": color, "marker": marker, "linestyle": "-", "markerfacecolor": color}
    for color, marker in zip(PLUG_INS, "os^DvPX*", strict=True)
]
LOOKS = PALETTE[:8]
"""For lines that are not each a method of their own."""
GUIDE: dict[str, Any] = {"color": "black", "linewidth": 0.9, "zorder": 3}
"""For a line that was computed, and not measured."""
BAND = "Lines are medians over the seeds, and bands run from the 10th to the 90th percentile."
SETTINGS = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.handlelength": 3.2,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.9",
    "grid.linewidth": 0.6,
    "xtick.minor.size": 0,
    "ytick.minor.size": 0,
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
    "lines.markerfacecolor": "white",
    "savefig.dpi": 200,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
}


@contextmanager
def styled() -> Iterator[None]:
    """The user's own matplotlibrc is set aside: it might hand their names to TeX."""
    with matplotlib.style.context(["default", SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(Glyph .* missing|Matplotlib currently does not)")
        yield


def looks_of(methods: Sequence[str]) -> list[int] | None:
    """Each method's own place in the palette; None if they repeat, or are too many.

    A plug-in's place follows from its name. Of two that want one place, the second in the
    alphabet gets another.
    """
    if len(set(methods)) < len(methods) or len(methods) > len(PALETTE):
        return None
    places = {name: place for place, name in enumerate(METHODS) if name in methods}
    own = {
        name: len(METHODS) + zlib.crc32(name.encode(errors="replace")) % len(PLUG_INS)
        for name in sorted(set(methods) - places.keys(), reverse=True)
    }
    places |= {name: place for place, name in {p: name for name, p in own.items()}.items()}
    free = (place for place in reversed(range(len(PALETTE))) if place not in places.values())
    return [places[name] if name in places else next(free) for name in methods]


def panels(rows: int = 1, columns: int = 1, height: float = 3.1) -> tuple[Figure, list[Axes]]:
    width = COLUMN if columns == 1 else PAGE_WIDTH
    figure = Figure(figsize=(width, height * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def literal(text: str, most: int) -> str:
    """A name as matplotlib must be given it, to draw it as it is and in the room that there is."""
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"
    text = "".join(letter if letter.isprintable() else "�" for letter in text)
    # A leading underscore would hide a label from the legend.
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


def plain_ticks(axis: Axis) -> None:
    """On a log axis of a few decades: 1, 2, 5, 10, … written out."""
    axis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
    axis.set_major_formatter(lambda value, _: f"{value:,.0f}" if value >= 1e3 else f"{value:g}")


@dataclass(frozen=True)
class Band:
    """A quantity over seeds, at each x."""

    x: Array
    low: Array
    middle: Array
    high: Array

    @classmethod
    def of(cls, x: Array, by_seed: Array | Sequence[Array]) -> Band:
        return cls(x, *np.percentile(by_seed, [10, 50, 90], axis=0))

    def draw(self, axes: Axes, look: int, label: str, mark_all: bool = False) -> None:
        """Markers are spaced along the line, and staggered so that lines which coincide show."""
        spacing = None if mark_all or len(self.x) < 4 else (0.12 * (look * 0.382 % 1), 0.12)
        how = PALETTE[look]
        axes.plot(self.x, self.middle, label=label, markevery=spacing, **how)
        if (self.low < self.high).any():
            axes.fill_between(self.x, self.low, self.high, color=how["color"], alpha=0.18, lw=0)


def legend_below(figure: Figure, axes: Axes, size: Sequence[float] | None = None) -> None:
    """Outside the axes it can hide no line. The figure grows to make room, unless given a size."""
    if size:
        figure.set_size_inches(size[0], size[1])
    handles, labels = axes.get_legend_handles_labels()
    if not labels:
        return
    inches = 0.6 + 0.062 * max(map(len, labels), default=0)
    columns = max(1, min(len(labels), int(figure.get_figwidth() / inches)))
    rows = -(-len(labels) // columns)
    if not size:
        figure.set_figheight(figure.get_figheight() + 0.1 + 0.17 * rows)
    figure.legend(handles, labels, loc="outside lower center", ncols=-(-len(labels) // rows))
