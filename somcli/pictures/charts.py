"""The plots on ordinary axes: the mesh among the data, and the course of training."""

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection

from somcli.errors import InputError
from somcli.lattice.path import order_along
from somcli.pictures.scene import MOST_SHAPES, Scene, shortened
from somcli.pictures.views import PALETTE, View

_MOST_STOPS = 5000  # of a tour that is drawn
_CURVES = {
    "quantization_error": "quantization error",
    "topographic_error": "topographic error",
    "radius": "radius",
    "learning_rate": "learning rate",
}


def mesh(scene: Scene) -> Any:
    model, view = scene.model, View(scene.model, 2, scene.features)
    title = f"The map among the data ({model.lattice.describe()})"
    figure, axes = scene.panel((6.4, 6), "constrained", title)
    points, edges, names = view.of(model.scaled), model.lattice.mesh_edges, view.names
    if len(names) == 1:
        points[:, 1], names = np.arange(len(points)), [*names, "node"]
    is_tour = False
    if scene.rows is not None and scene.nodes is not None:
        rows = view.of(scene.rows)
        if len(view.names) == 1:
            rows[:, 1] = scene.nodes
        is_tour = model.lattice.topology.is_loop and len(rows) <= min(_MOST_STOPS, len(points))
        size = np.clip(6000 / len(rows), 1, 12)
        axes.scatter(
            *rows.T,
            size,
            "#222222" if is_tour else "#b0b0b0",
            linewidths=0,
            zorder=3 if is_tour else 1,
            rasterized=len(rows) > MOST_SHAPES,
        )
        if is_tour:
            order = order_along(scene.rows, scene.nodes, model.scaled, model.lattice)
            axes.plot(*rows[[*order, order[0]]].T, color=PALETTE[0], linewidth=1.2)
            axes.set_title(f"A tour of {len(rows):,} rows ({model.lattice.describe()})")
        elif scene.path:
            axes.plot(*rows.T, color=PALETTE[5], linewidth=0.7)
    if not is_tour:
        width = np.clip(25 / np.sqrt(len(edges) + 1), 0.1, 1.4)
        lines = LineCollection(points[edges], colors=PALETTE[0], linewidths=width)
        axes.add_collection(lines).set_rasterized(len(edges) > MOST_SHAPES)
        if len(points) <= 1000:
            axes.scatter(*points.T, 9 * width, PALETTE[0], linewidths=0, zorder=3)
    axes.autoscale_view()
    spans = np.ptp(points, axis=0)
    if spans.max() < 3 * spans.min():
        axes.set_aspect("equal", "datalim")
    axes.set(xlabel=shortened(names[0]), ylabel=shortened(names[1]))
    return figure


def curve(scene: Scene) -> Any:
    history = scene.model.history
    if not len(history.get("epoch", ())):
        raise InputError("This model has no training history: it was imported, or had 0 epochs.")
    shown = [name for name in _CURVES if name in history]
    figure = scene.panels((6.4, 1.6 * len(shown) + 0.8), layout="constrained")
    figure.suptitle("Training")
    panels = figure.subplots(len(shown), sharex=True)
    for axes, name, colour in zip(panels, shown, PALETTE, strict=False):
        marker = "o" if len(history[name]) <= 50 else ""
        axes.plot(history["epoch"], history[name], color=colour, marker=marker, markersize=3)
        axes.set_ylabel(_CURVES[name])
        axes.set_ylim(bottom=None if name == "quantization_error" else 0)
        axes.grid(alpha=0.3)
    panels[-1].set_xlabel("epoch")
    figure.align_ylabels()
    return figure
