"""Hierarchical clustering, which may be held to merging clusters that touch on the map."""

import heapq
from collections.abc import Callable

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial import distance

from somcli.core import limits
from somcli.core.arrays import Array


def linkage(
    points: Array, method: str, metric: str, touching: Array | None
) -> Callable[[int], Array]:
    """Builds the tree of merges, and gives a function that cuts it into a count of clusters."""
    what = f"{method} linkage of {len(points):,} nodes"
    limits.check_memory(12 * len(points) ** 2, what, "Use the method kmeans or umatrix.")
    apart = distance.pdist(points, "euclidean" if method == "ward" else metric)
    if touching is None:
        tree = hierarchy.linkage(apart, method)
    else:
        tree = _connected_linkage(distance.squareform(apart), method, touching)
    tree[:, 2] = np.arange(len(tree))  # cut by the order of the merges, whatever the ties
    return lambda count: hierarchy.fcluster(tree, count, "maxclust") - 1


def _connected_linkage(apart: Array, method: str, touching: Array) -> Array:
    """SciPy's tree, but only clusters that touch may merge, which SciPy does not offer."""
    count = len(apart)
    sizes, names, tree = np.ones(count), list(range(count)), []
    beside: list[set[int]] = [set() for _ in range(count)]
    for a, b in touching[touching[:, 0] != touching[:, 1]].tolist():
        beside[a].add(b)
        beside[b].add(a)
    queue = sorted((apart[a, b], a, b, a, b) for a in range(count) for b in beside[a] if a < b)
    while queue:
        height, a, b, *names_then = heapq.heappop(queue)
        if names_then != [names[a], names[b]]:
            continue
        if method == "ward":  # the Lance-Williams updates
            squares = (sizes + sizes[a]) * apart[a] ** 2 + (sizes + sizes[b]) * apart[b] ** 2
            merged = np.sqrt(
                np.maximum(squares - sizes * height**2, 0) / (sizes + sizes[a] + sizes[b])
            )
        elif method == "average":
            merged = np.average(apart[[a, b]], axis=0, weights=sizes[[a, b]])
        else:
            merged = np.minimum(apart[a], apart[b])
        apart[a] = apart[:, a] = merged
        sizes[a] += sizes[b]
        tree.append((names[a], names[b], height, sizes[a]))
        names[a], names[b] = count + len(tree) - 1, -1
        beside[a] = (beside[a] | beside[b]) - {a, b}
        for other in beside[a]:
            beside[other] = beside[other] - {b} | {a}
            heapq.heappush(queue, (merged[other], a, other, names[a], names[other]))
    return np.array(tree, float)
