"""Clusters as the basins of a U-matrix, found by flooding it.

A node's height is its mean distance to its nearest nodes, over the rows that they hold, so that
crowded places lie low. Neighbours are those in the data's space: a cluster that the sheet had to
tear still forms one basin.
"""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree, distance

from somcli.core.arrays import Array
from somcli.core.metric import Metric

_NEIGHBOURS = 3
_SHALLOW = 0.65  # data with no clusters has basins about this deep
MOST_AUTOMATIC = 20  # clusters, by any method


def basins(
    points: Array, mass: Array, metric: Metric, touching: Array | None, count: int | None
) -> Array:
    """Gives each point's basin, among the deepest."""
    norm = metric.norm
    apart, near = KDTree(points).query(points, min(_NEIGHBOURS + 1, len(points)), p=norm)
    crowd = np.log(mass[near].mean(axis=1))
    height = np.log(apart[:, 1:].mean(axis=1) + 1e-300) - crowd
    pairs = touching
    if pairs is None:
        nearest = np.stack([np.arange(len(points)).repeat(near.shape[1]), near.ravel()], axis=1)
        pairs = np.vstack([nearest, _spanning_tree(points, metric.scipy_name)])
    lengths = np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], norm, axis=1) + 1e-300
    passes = np.maximum(height[pairs].max(axis=1), np.log(lengths) - crowd[pairs].min(axis=1))
    order = np.lexsort((lengths, passes))
    spills = sorted(_flood(height, mass / mass.sum(), pairs[order], passes[order]))

    depths = np.array([depth for depth, _, _ in spills[::-1]] + [0])[:MOST_AUTOMATIC]
    if not count:  # where the depth falls the most, among basins that are not shallow
        falls = depths[:-1] / np.maximum(depths[1:], _SHALLOW / 2) * (depths[:-1] > _SHALLOW)
        count = int(falls.argmax()) + 2 if falls.any() else 1
    joined = DisjointSet(range(len(points)))
    for _, a, b in spills[: len(points) - count]:
        joined.merge(a, b)
    return np.unique([joined[at] for at in range(len(points))], return_inverse=True)[1]


def _flood(
    height: Array, share: Array, pairs: Array, passes: Array
) -> list[tuple[float, int, int]]:
    """Where two basins meet as the water rises, with the depth of the shallower.

    A basin that holds a tenth of the rows counts in full, and a smaller one for less.
    """
    joined, floor, share = DisjointSet(range(len(height))), height.copy(), share.copy()
    spills = []
    for (a, b), level in zip(pairs.tolist(), passes.tolist(), strict=True):
        both = [joined[a], joined[b]]
        if joined.merge(a, b):
            spills.append(((level - floor[both].max()) * (10 * share[both].min()) ** 0.25, a, b))
            floor[joined[a]], share[joined[a]] = floor[both].min(), share[both].sum()
    return spills


def _spanning_tree(points: Array, metric: str) -> Array:
    """Prim's method, which unlike SciPy's needs no table of all distances."""
    gap, source = np.full(len(points), np.inf), np.zeros(len(points), int)
    outside, latest = np.arange(len(points)) > 0, 0
    while outside.any():
        apart = distance.cdist(points[latest : latest + 1], points, metric)[0]
        nearer = outside & (apart < gap)
        gap[nearer], source[nearer] = apart[nearer], latest
        latest = int(np.where(outside, gap, np.inf).argmin())
        outside[latest] = False
    return np.stack([np.arange(len(points)), source], axis=1)
