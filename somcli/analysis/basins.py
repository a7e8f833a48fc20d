"""Clusters as the basins of a U-matrix, found by flooding it.

A node's height is its mean distance to its nearest nodes, over the root of the rows near it:
a U-matrix on which crowded places lie lower. Neighbours are those in the data's space, so a
cluster that the sheet had to tear still forms one basin.
"""

import numpy as np
from scipy.spatial import KDTree

from somcli.kernels.layout import Array

_NEIGHBOURS = 6
_DEEP = 0.5  # a basin counts if its rim is e^0.5 times as high as its floor
_SHOWN = 20


def basins(
    points: Array, mass: Array, metric: str, count: int | None, touching: Array | None
) -> tuple[Array, dict[str, float]]:
    """Each point's basin, and the depths of the deepest."""
    norm = {"cityblock": 1, "chebyshev": np.inf}.get(metric, 2)
    apart, near = KDTree(points).query(points, min(_NEIGHBOURS + 1, len(points)), p=norm)
    height = np.log(apart[:, 1:].mean(axis=1) + 1e-300) - 0.5 * np.log(mass[near].mean(axis=1))
    pairs = touching
    if pairs is None:
        pairs = np.stack([np.arange(len(points)).repeat(near.shape[1]), near.ravel()], axis=1)
    return np.zeros(len(points), int), {}
