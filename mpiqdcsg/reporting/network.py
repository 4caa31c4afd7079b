"""The network, with each agent shaded by how far its answer is from the mean of all."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import networkx
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from scipy import sparse
from scipy.sparse import csgraph

from mpiqdcsg.interfaces import Array
from mpiqdcsg.reporting.style import literal, panels
from mpiqdcsg.store.folder import NETWORK, SOLUTION, read_network
from mpiqdcsg.tables.files import opening

MOST_LINKS = 20_000
MOST_NAMES = 60
EXTENT = (3.6, 3.2)
"""About how many inches the agents are spread over."""
MOST_REFINED = 200
"""Beyond this many agents, the layout is not refined: that takes time quadratic in them."""
PIVOTS = 30
CHUNK = 1 << 22


@dataclass(frozen=True)
class Drawing:
    names: Array
    links: Array
    """A row for each pair of agents that a link joins, either way."""
    positions: Array | None
    apart: Array
    """‖xᵢ − x̄‖."""

    @classmethod
    def read(cls, folder: Path) -> Drawing:
        saved = read_network(folder)
        names, positions = saved["names"], saved.get("positions")
        with opening(f"{folder}, whose {NETWORK} or {SOLUTION} is damaged"):
            apart = _disagreement(np.load(folder / SOLUTION, mmap_mode="r", allow_pickle=False))
            if len(names) != len(apart):
                raise ValueError(f"they have {len(names)} and {len(apart)} agents")
            low, high = np.sort([saved["sources"], saved["targets"]], axis=0)
            pairs = np.unique(np.ravel_multi_index((low, high), (len(names),) * 2))
        return cls(names, np.column_stack(np.divmod(pairs, len(names))), positions, apart)

    def figure(self) -> Figure:
        count = len(self.names)
        at = layout(count, self.links) if self.positions is None else self.positions
        figure, (axes,) = panels(height=3.9)
        drawn = self.links
        if len(drawn) > MOST_LINKS:
            drawn = np.random.default_rng(0).choice(drawn, MOST_LINKS, replace=False)
        crowded = count + len(drawn) > 2000
        width = np.clip(10 / np.sqrt(len(drawn) + 1), 0.1, 0.8)
        axes.add_collection(
            LineCollection(list(at[drawn]), colors="0.7", lw=width, rasterized=crowded)
        )

        order = np.argsort(self.apart)  # the farthest are drawn last, on top
        norm = self._norm()
        dots = axes.scatter(
            at[order, 0],
            at[order, 1],
            c=np.maximum(self.apart[order], norm.vmin or 0),
            s=np.clip(1800 / count, 1.5, 80),
            cmap="cividis_r",
            norm=norm,
            edgecolors="black",
            linewidths=0 if crowded else 0.5,
            rasterized=crowded,
            zorder=2,
        )
        figure.colorbar(dots, shrink=0.8, label=r"disagreement $\Vert x_i-\bar{x}\Vert$")
        halo = withStroke(linewidth=2, foreground="white")
        above: dict[str, Any] = {"xytext": (0, 6), "textcoords": "offset points", "ha": "center"}
        for agent, name in self._legible(at, order[::-1][: count if count <= MOST_NAMES else 5]):
            axes.annotate(name, at[agent], fontsize=6.5, path_effects=[halo], **above)
        axes.margins(0.08)
        axes.set_aspect("equal", "datalim")
        axes.set_axis_off()
        return figure

    def caption(self) -> str:
        caption = f"{len(self.names):,} agents and {len(self.links):,} linked pairs"
        if len(self.links) > MOST_LINKS:
            caption += f", of which a random {MOST_LINKS:,} are drawn"
        return caption + ". Only the farthest are named" * (len(self.names) > MOST_NAMES) + "."

    def _legible(self, at: Array, agents: Array) -> Iterator[tuple[int, str]]:
        """These agents' names, but for any that would cover one before it."""
        inches = at / ((np.ptp(at, axis=0) / EXTENT).max() or 1)
        taken: list[tuple[Array, Array]] = []
        for agent in agents:
            name = literal(str(self.names[agent]), 18)
            centre, half = inches[agent], np.array([0.03 * len(name), 0.05])
            if not any((abs(centre - other) < half + reach).all() for other, reach in taken):
                taken.append((centre, half))
                yield agent, name

    def _norm(self) -> Normalize:
        least, most = self.apart.min(), self.apart.max()
        if least < most / 100:
            return LogNorm(max(least, most / 1e6), most)
        return Normalize(least if least < 0.99 * most else 0, most or 1)


def layout(count: int, links: Array) -> Array:
    """Pivot MDS (Brandes and Pich, 2006), in linear time; then Kamada-Kawai, if few agents."""
    ones = np.ones(len(links))
    graph = sparse.csr_matrix((ones, tuple(links.T)), shape=(count, count))
    hops: list[Array] = []
    nearest = np.full(count, np.inf)
    for _ in range(min(PIVOTS, count)):
        hops.append(csgraph.dijkstra(graph, False, int(nearest.argmax()), unweighted=True))
        nearest = np.minimum(nearest, hops[-1])
    squares = np.square(np.minimum(hops, count)).T
    squares -= squares.mean(axis=0) + squares.mean(axis=1, keepdims=True) - squares.mean()
    directions, scales, _ = np.linalg.svd(squares, full_matrices=False)
    at = np.zeros((count, 2))
    at[:, :count] = (directions * np.sqrt(scales))[:, :2]
    # Agents with the same neighbours would lie on one another.
    jitter = np.ptp(at) / max(np.max(hops), 1) / 12
    at += np.random.default_rng(0).normal(scale=jitter, size=at.shape)
    if not 2 < count <= MOST_REFINED:
        return at
    placed = networkx.kamada_kawai_layout(networkx.Graph(graph), pos=dict(enumerate(at)))
    at = np.array([placed[agent] for agent in range(count)])
    return at @ np.linalg.svd(at, full_matrices=False)[2].T  # the long way across the page


def _disagreement(X: Array) -> Array:
    """A few columns at a time, for the solution may not fit in memory."""
    squares = np.zeros(len(X))
    width = max(1, CHUNK // len(X))
    for first in range(0, X.shape[1], width):
        part = np.asarray(X[:, first : first + width])
        squares += np.square(part - part.mean(axis=0)).sum(axis=1)
    return np.sqrt(squares)
