"""A model as a notebook shows it: its U-matrix beside its summary. It needs no extra."""

from html import escape

import numpy as np

from somcli.analysis.facts import summary
from somcli.core.arrays import Array
from somcli.lattice.cells import cells_of
from somcli.model.data import MapData

_VIRIDIS = np.array([[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]])
_MOST_CELLS = 2500  # a larger map is shown as pixels


def as_html(model: MapData) -> str:
    heights = model.umatrix.ravel()
    levels = (heights - heights.min()) / (np.ptp(heights) or 1) * (len(_VIRIDIS) - 1)
    colours = np.array([np.interp(levels, range(len(_VIRIDIS)), ramp) for ramp in _VIRIDIS.T]).T
    polygons, nodes = _shapes(model)
    corners = np.concatenate(polygons)
    low, size = corners.min(axis=0), np.ptp(corners, axis=0)
    shapes = []
    for polygon, (red, green, blue) in zip(polygons, colours[nodes].astype(int), strict=True):
        points = (polygon - low - [0, size[1]]) * [1, -1] * 300 / size.max()
        colour, listed = (
            f"#{red:02x}{green:02x}{blue:02x}",
            " ".join(f"{x:.1f}" for x in points.flat),
        )
        shapes.append(f'<polygon points="{listed}" fill="{colour}" stroke="{colour}"/>')
    width, height = size * 300 / size.max()
    rows = "".join(
        f'<tr><th>{heading}</th><td style="text-align:left">{escape(line)}</td></tr>'
        for heading, line in summary(model).items()
    )
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="display:flex;flex-wrap:wrap;gap:1em">'
        f'<figure><svg width="{width:.0f}" height="{height:.0f}" stroke-width="0.5">'
        f"{''.join(shapes)}</svg><figcaption>U-matrix: light nodes lie far from their neighbours"
        f"</figcaption></figure><table>{rows}</table></div>"
    )


def _shapes(model: MapData) -> tuple[list[Array], Array]:
    if model.lattice.count <= _MOST_CELLS:
        return cells_of(model.lattice).polygons()
    nodes = model.lattice.raster(60, 60)
    row, col = np.divmod(np.arange(nodes.size), nodes.shape[1])
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    return list(np.stack([col, -row], axis=1)[:, None] + square), nodes.ravel()
