"""A small U-matrix in a colour terminal, two cells to a character."""

import numpy as np

from somcli.kernels.layout import Array
from somcli.model.model import Model

_WIDTH, _HEIGHT = 48, 24
_RAMP = np.array([53, 54, 60, 61, 31, 30, 36, 35, 71, 77, 113, 149, 185, 226])  # of 256 colours


def small_umatrix(model: Model) -> str:
    heights = model.umatrix.ravel()
    low, high = heights.min(), heights.max()
    colours = _RAMP[np.rint((heights - low) / (high - low or 1) * (len(_RAMP) - 1)).astype(int)]
    cells = colours[_nodes_shown(model)]
    lines = [
        "".join(f"\x1b[38;5;{a};48;5;{b}m\u2580" for a, b in zip(top, bottom, strict=True))
        for top, bottom in zip(cells[::2], cells[1::2], strict=True)
    ]
    return "\x1b[0m\n".join([*lines, f"U-matrix, from {low:.3g} (dark) to {high:.3g} (light)"])


def _nodes_shown(model: Model) -> Array:
    """(an even height, width)"""
    if model.lattice.topology == "sphere":
        z = np.linspace(0.98, -0.98, _HEIGHT * 2 // 3)[:, None]
        turn, ring = np.linspace(-np.pi, np.pi, _WIDTH, endpoint=False), np.sqrt(1 - z * z)
        places = np.stack(np.broadcast_arrays(ring * np.cos(turn), ring * np.sin(turn), z), axis=-1)
        return np.array([(model.positions @ line.T).argmax(axis=0) for line in places])
    rows, cols = (1, *model.lattice.shape)[-2:]
    zoom = min(_WIDTH / cols, _HEIGHT / rows, 4)
    zoom = int(zoom) or zoom
    height, width = 2 * max(round(rows * zoom / 2), 1), max(round(cols * zoom), 1)
    return (np.arange(height) * rows // height)[:, None] * cols + np.arange(width) * cols // width
