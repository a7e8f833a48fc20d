"""What a plot is drawn from, and the parts that the kinds of plot share."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.figure import Figure
from matplotlib.path import Path

from somcli.core.arrays import Array
from somcli.errors import InputError, printable
from somcli.lattice.cells import Cells, cells_of
from somcli.model.data import MapData

EMPTY = "#e8e8e8"
MOST_SHAPES = 5000  # more go into a vector file as an image
_OUTLINED = 2500


class Picture(Figure):
    """A notebook shows it even where pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(content := io.BytesIO(), format="png")
        return content.getvalue()


@dataclass
class Scene:
    model: MapData
    features: Sequence[str] | None = None
    image: tuple[int, int] | None = None  # the features are the pixels of an image this size
    rows: Array | None = None  # scaled, to draw on top
    nodes: Array | None = None
    path: bool = False
    ax: Any = None  # the caller's own axes

    @cached_property
    def cells(self) -> Cells:
        return cells_of(self.model.lattice)

    @cached_property
    def _shapes(self) -> tuple[list[Any], Array, Array]:
        polygons, nodes = self.cells.polygons()
        corners = np.concatenate(polygons)
        paths = [Path(polygon) for polygon in polygons]
        return paths, nodes, np.array([corners.min(axis=0), corners.max(axis=0)])

    @property
    def bounds(self) -> Array:
        return self._shapes[2]

    def panel_size(self, side: float) -> tuple[float, float]:
        """In inches, with the map's own proportions."""
        width, height = self.bounds[1] - self.bounds[0]
        longest = max(width, height)
        return max(side * width / longest, side / 4), max(side * height / longest, side / 8)

    def figure(self, title: str, beside: float = 1.1) -> tuple[Any, Any]:
        width, height = self.panel_size(6.2)
        size = max(width + beside, 4.5), height + (1.2 if height < width / 4 else 0.6)
        return self.panel(size, "compressed", f"{title} ({self.model.lattice.describe()})")

    def panel(self, size: tuple[float, float], layout: str, title: str) -> tuple[Any, Any]:
        """The figure and the axes of a plot that has one panel."""
        axes = self.ax or Picture(size, layout=layout).add_subplot()
        axes.set_title(title)
        return axes.figure, axes

    def panels(self, size: tuple[float, float], layout: str) -> Any:
        if self.ax:
            raise InputError("This kind of plot has several panels, so it takes no ax=.")
        return Picture(size, layout=layout)

    def draw_cells(
        self, axes: Any, *, values: Any = None, colours: Any = None, **style: Any
    ) -> Any:
        paths, nodes, (low, high) = self._shapes
        outlined = len(paths) <= _OUTLINED
        cells = PathCollection(
            paths,
            edgecolors="face" if outlined else "none",
            linewidths=0.3,
            antialiaseds=outlined,  # smooth edges would let the page show between tiny cells
            rasterized=len(paths) > MOST_SHAPES,
            **style,
        )
        if colours is None:
            cells.set_array(values[nodes])
        else:
            cells.set_facecolor(np.asarray(colours)[nodes])
        axes.add_collection(cells, autolim=False)
        margin = 0.005 * (high - low).max()
        axes.set(xlim=(low[0] - margin, high[0] + margin), ylim=(low[1] - margin, high[1] + margin))
        axes.set_aspect("equal")
        axes.set_axis_off()
        return cells

    def colour_bar(self, axes: Any, mappable: Any, label: str = "", **style: Any) -> Any:
        width, height = self.bounds[1] - self.bounds[0]
        if height < width / 4:
            style |= {
                "location": "bottom",
                "aspect": 25,
                "fraction": 0.2,
                "shrink": 0.5,
                "pad": 0.12,
            }
        return axes.figure.colorbar(mappable, ax=axes, label=label, **{"pad": 0.03} | style)

    def caption(self, axes: Any, text: str) -> None:
        place = {"xycoords": "axes fraction", "textcoords": "offset points"}
        axes.annotate(text, (0.5, 0), (0, -6), ha="center", va="top", fontsize=8, **place)

    def draw_borders(self, axes: Any, groups: Array) -> None:
        lines = self.cells.borders(groups)
        width = 1.6 if len(groups) <= _OUTLINED else 0.6
        style = {"colors": "#1a1a1a", "capstyle": "round", "rasterized": len(lines) > MOST_SHAPES}
        axes.add_collection(LineCollection(lines, linewidths=width, **style), autolim=False)

    def draw_rows(self, axes: Any) -> None:
        """As dots in their cells, or as a path from a circle to a square."""
        if self.nodes is None or not len(nodes := self.nodes[self.nodes >= 0]):
            return
        points = self.cells.scattered(nodes)
        if not self.path:
            size = np.clip(4000 / len(nodes), 0.6, 14)
            style = {"linewidths": size / 25, "rasterized": len(nodes) > MOST_SHAPES}
            axes.scatter(
                *points.T, size, "white" if size > 3 else "black", edgecolors="black", **style
            )
            return
        for colour, width in ("black", 2.0), ("white", 1.0):
            axes.plot(*points.T, color=colour, linewidth=width, solid_joinstyle="round")
        for at, marker, word, up in (0, "o", "first row", 10), (-1, "s", "last row", -18):
            axes.plot(*points[at], marker, color="#d55e00", markeredgecolor="white", markersize=9)
            axes.annotate(word, points[at], (7, up), textcoords="offset points", bbox=label_box())


def label_box() -> dict[str, Any]:
    return {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": "none", "alpha": 0.85}


def shortened(text: str, most: int = 40) -> str:
    text = printable(" ".join(text.split()))
    return text if len(text) <= most else text[: most - 1] + "…"
