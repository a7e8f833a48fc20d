"""The plots that colour the map's own cells."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Normalize, PowerNorm, to_rgb, to_rgba_array
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from scipy.spatial import KDTree

from somcli.analysis.nodes import nearest_among, no_clusters
from somcli.core.arrays import Array
from somcli.errors import InputError
from somcli.pictures.scene import EMPTY, Scene, label_box, shortened
from somcli.pictures.thumbnails import nodes
from somcli.pictures.views import PALETTE, View, features_named, palette_for

_MOST_PLANES, _MOST_CELLS = 64, 1_000_000
_MOST_NAMED = 60


def umatrix(scene: Scene) -> Any:
    figure, axes = scene.figure("U-matrix")
    cells = scene.draw_cells(axes, values=scene.model.umatrix.ravel(), cmap="viridis")
    scene.colour_bar(axes, cells, "mean distance to adjacent nodes")
    scene.draw_rows(axes)
    return figure


def hits(scene: Scene) -> Any:
    figure, axes = scene.figure("Hits")
    counts = scene.model.hits.ravel()
    most = max(counts.max(), 2)
    is_skewed = most > 10 * max(np.median(counts), 1)
    cells = scene.draw_cells(
        axes,
        values=np.ma.masked_equal(counts, 0),
        cmap=colormaps["YlGnBu"].with_extremes(bad=EMPTY),
        norm=PowerNorm(0.5, 1, most) if is_skewed else Normalize(1, most),
    )
    label = "training rows" + " (light grey: none)" * bool((counts == 0).any())
    scene.colour_bar(axes, cells, label, ticks=MaxNLocator(6, integer=True))
    scene.draw_rows(axes)
    return figure


def components(scene: Scene) -> Any:
    model = scene.model
    if (model.pipeline.field or scene.image) and not scene.features:
        return nodes(scene)
    most = max(min(_MOST_PLANES, _MOST_CELLS // model.lattice.count), 1)
    shown = (
        features_named(model, scene.features)
        if scene.features
        else range(len(model.features))[:most]
    )
    width, height = scene.panel_size(2.6 if len(shown) > 4 else 3.6)
    width, height = (
        (width + 0.2, height + 1.0) if height < width / 4 else (width + 0.9, height + 0.45)
    )
    cols = min(len(shown), math.ceil(math.sqrt(len(shown) * height / width * 1.3)))
    rows = math.ceil(len(shown) / cols)
    figure = scene.panels(
        (cols * width, rows * height + 0.4),
        layout="constrained" if height < width / 1.9 else "compressed",
    )
    some = not scene.features and len(shown) < len(model.features)
    figure.suptitle("Component planes" + f": the first {most} of {len(model.features):,}" * some)
    for place, at in enumerate(shown, 1):
        axes = figure.add_subplot(rows, cols, place)
        axes.set_title(shortened(model.features[at], 32), fontsize=10)
        cells = scene.draw_cells(axes, values=model.node_weights[:, at], cmap="viridis")
        scene.colour_bar(
            axes, cells, ticks=MaxNLocator(2 if height < width / 1.9 else 4)
        ).ax.tick_params(labelsize=8)
        scene.draw_rows(axes)
    return figure


def labels(scene: Scene) -> Any:
    known = scene.model.labels
    if known is None:
        raise InputError("This model has no labels. Train it with input.label.")
    majority = known.majority
    shown = np.unique(majority[majority >= 0])
    colours = np.full((len(known.classes) + 1, 3), to_rgb(EMPTY))
    colours[shown] = to_rgba_array(palette_for(len(shown)))[:, :3]
    names = {at: shortened(known.classes[at]) for at in shown.tolist()}
    keys = names | ({-1: "no labelled rows"} if (majority < 0).any() else {})
    has_legend = len(shown) <= len(PALETTE)  # past that, colours come round again
    beside = 0.7 + 0.08 * max(map(len, keys.values())) if has_legend else 0.2
    figure, axes = scene.figure(f"Majority {shortened(known.column)}", beside)
    scene.draw_cells(axes, colours=colours[majority])
    scene.draw_borders(axes, majority[nearest_among(scene.model, majority >= 0)])
    if len(shown) > 7:  # too many to tell by colour alone
        largest = np.argsort(-np.bincount(majority + 1)[1:], kind="stable")[:_MOST_NAMED]
        _name_groups(
            scene, axes, majority, {at: names[at] for at in largest.tolist() if at in names}
        )
    if has_legend:
        if not scene.ax:
            figure.set_figheight(max(figure.get_figheight(), 0.24 * len(keys) + 0.3))
        patches = [Patch(color=colours[at]) for at in keys]
        axes.legend(
            patches, keys.values(), loc="center left", bbox_to_anchor=(1, 0.5), frameon=False
        )
    scene.draw_rows(axes)
    return figure


def clusters(scene: Scene) -> Any:
    found = scene.model.clusters
    if found is None:
        raise no_clusters()
    count = found.how["k"]
    figure, axes = scene.figure(f"{count} clusters by {found.how['method']}", 0.2)
    colours = to_rgba_array(palette_for(count))[found.of_node, :3]
    is_empty = (scene.model.hits.ravel() == 0) & scene.model.hits.any()
    scene.draw_cells(axes, colours=np.where(is_empty[:, None], 0.55 * colours + 0.45, colours))
    scene.draw_borders(axes, found.of_node)
    if is_empty.any():
        scene.caption(axes, "Paler cells have no hits.")
    _name_groups(scene, axes, found.of_node, {at: str(at) for at in range(min(count, _MOST_NAMED))})
    scene.draw_rows(axes)
    return figure


def _name_groups(scene: Scene, axes: Any, groups: Array, names: dict[int, str]) -> None:
    """Each name goes on the cell that has the most of its own group close around it."""
    for group, name in names.items():
        centres = scene.cells.centres[groups == group]
        some = centres[:: len(centres) // 200 + 1]
        apart, _ = KDTree(centres).query(some, [len(centres) // 3 + 1])
        place = some[
            (apart[:, 0] + 0.05 * np.linalg.norm(some - some.mean(axis=0), axis=1)).argmin()
        ]
        axes.text(
            *place,
            shortened(name, 14),
            ha="center",
            va="center",
            fontsize=9 if len(names) <= 20 else 6,
            bbox=label_box(),
        )


def colors(scene: Scene) -> Any:
    view = View(scene.model, 3, scene.features)
    figure, axes = scene.figure("Colours", 0.2)
    scene.draw_cells(axes, colours=view.colours(scene.model.scaled))
    keys = zip(("red", "green", "blue"), view.names, strict=False)
    scene.caption(axes, "    ".join(f"{colour}: {shortened(name, 24)}" for colour, name in keys))
    scene.draw_rows(axes)
    return figure
