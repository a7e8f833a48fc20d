"""A small U-matrix in a colour terminal, two cells to a character."""

import numpy as np

from somcli.model.data import MapData

_WIDTH, _HEIGHT = 48, 24
_RAMP = np.array([53, 54, 60, 61, 31, 30, 36, 35, 71, 77, 113, 149, 185, 226])  # of 256 colours


def small_umatrix(model: MapData) -> str:
    heights = model.umatrix.ravel()
    low, high = heights.min(), heights.max()
    colours = _RAMP[np.rint((heights - low) / (high - low or 1) * (len(_RAMP) - 1)).astype(int)]
    cells = colours[model.lattice.raster(_HEIGHT, _WIDTH)]
    lines = [
        "".join(f"\x1b[38;5;{a};48;5;{b}m\u2580" for a, b in zip(top, bottom, strict=True))
        for top, bottom in zip(cells[::2], cells[1::2], strict=True)
    ]
    return "\x1b[0m\n".join([*lines, f"U-matrix, from {low:.3g} (dark) to {high:.3g} (light)"])
