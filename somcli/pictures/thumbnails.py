"""Each node as a small picture, for a map of fields or images."""

from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm, Normalize

from somcli.core.arrays import Array
from somcli.errors import InputError, option
from somcli.pictures.scene import EMPTY, Scene, shortened

_CAPTIONED = 48


def _pictures(scene: Scene, shown: Array) -> tuple[Array, float]:
    """(nodes, height, width[, RGB]), north up; and the width over the height to draw them at."""
    model, field = scene.model, scene.model.pipeline.field
    weights = model.node_weights[shown]
    if scene.image:
        height, width = scene.image
        if (depth := weights.shape[1] / (height * width)) not in (1, 3):
            raise InputError(
                f"The map has {weights.shape[1]:,} features: no {height} x {width} image."
            )
        return weights.reshape(len(shown), height, width, *[3] * (depth == 3)), width / height
    if field is None:
        raise InputError(
            f"This map has no field. For rows of images, give their size with {option('image')}."
        )
    axes = [axis for axis in field.axes if len(axis.values) > 1]
    pictures = model.pipeline.on_grid(weights).reshape(len(shown), *(len(a.values) for a in axes))
    if len(axes) < 2:
        return pictures.reshape(len(shown), 1, -1), 2.0
    if len(axes) != 3 or len(axes[2].values) != 3:  # of further axes, such as height, the first
        pictures, axes = pictures.reshape(len(shown), -1, *pictures.shape[-2:])[:, 0], axes[-2:]
    if axes[0].role == "longitude":
        pictures, axes = pictures.swapaxes(1, 2), axes[1::-1]
    if axes[0].role == "latitude" and axes[0].values[0] < axes[0].values[-1]:
        pictures = pictures[:, ::-1]
    return pictures, float(np.clip(pictures.shape[2] / pictures.shape[1], 0.25, 4))


def nodes(scene: Scene) -> Any:
    model, field = scene.model, scene.model.pipeline.field
    shown, places = scene.cells.spaced_out()
    pictures, aspect = _pictures(scene, shown)
    low, high = np.nanmin(pictures), np.nanmax(pictures)
    is_image = scene.image or not (field and any(axis.units for axis in field.axes))
    if low < 0 < high and min(-low, high) > max(-low, high) / 4:
        colours = ScalarMappable(CenteredNorm(0, max(-low, high)), "RdBu_r")
    else:
        colours = ScalarMappable(Normalize(low, high), "gray_r" if is_image else "viridis")
    colours.cmap = colours.cmap.with_extremes(bad=EMPTY)

    captioned = model.lattice.count <= _CAPTIONED and model.hits.any()
    places = places * [aspect, 1 + 0.3 * captioned]
    half = np.array([aspect / 2 - 0.03, 0.47])
    corner, far = places.min(axis=0) - half, places.max(axis=0) + half + [0, 0.3 * captioned]
    size = (far - corner) * min(9 / (far - corner).max(), 1.6)
    some = f"{len(shown):,} of the " * (len(shown) < model.lattice.count)
    title = f"{some}nodes ({model.lattice.describe()})".capitalize()
    figure, axes = scene.panel((max(size[0] + 1.2, 5), size[1] + 0.8), "compressed", title)
    for node, (x, y), picture in zip(shown, places, pictures, strict=True):
        rgb = (picture - low) / (high - low or 1) if picture.ndim == 3 else colours.to_rgba(picture)
        extent = x - half[0], x + half[0], y - half[1], y + half[1]
        axes.imshow(rgb, extent=extent, interpolation="nearest")
        if captioned:
            share = model.hits.ravel()[node] / model.hits.sum()
            axes.text(x, y + 0.5, f"{node}: {share:.0%}", ha="center", va="bottom", fontsize=8)
    axes.set(xlim=(corner[0], far[0]), ylim=(corner[1], far[1]), aspect="equal")
    axes.set_axis_off()
    if pictures.ndim == 3:
        label = f"{field.name} ({field.units})".removesuffix(" ()") if field else "value"
        figure.colorbar(
            colours,
            ax=axes,
            label=shortened(label),
            pad=0.02,
            location="right" if size[1] > 2 else "bottom",
        )
    return figure
