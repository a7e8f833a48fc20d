"""Groups nodes into clusters.

Only nodes with hits are grouped, so the empty nodes between clusters cannot bridge them. Each
empty node then joins the nearest node that has hits.
"""

import heapq
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.cluster import hierarchy, vq
from scipy.sparse import coo_array, csgraph
from scipy.spatial import distance

from somcli.analysis.basins import MOST_AUTOMATIC, basins
from somcli.analysis.graph import graph_clusters
from somcli.analysis.links import links_of
from somcli.analysis.nodes import nearest_among, with_hits
from somcli.config import schema
from somcli.config.rules import check_clusters
from somcli.core import limits
from somcli.core.arrays import Array
from somcli.core.threads import one_blas_thread
from somcli.errors import InputError
from somcli.model.data import Clusters, MapData

_SILHOUETTE_NODES = 2000


def find_clusters(model: MapData, chosen: schema.Clusters) -> Clusters:
    check_clusters(chosen)
    connected = chosen.connected
    count = None if chosen.k == "auto" else chosen.k
    method = chosen.method or ("ward" if connected else "graph")
    hits, has_hits = model.hits.ravel(), with_hits(model)
    nodes = np.flatnonzero(has_hits)
    if count and count > len(nodes):
        raise InputError(
            f"Only {len(nodes)} nodes have hits, too few for {count} clusters. Lower k."
        )
    points, metric = model.metric.points(model.scaled), model.metric.scipy_name
    owner = _owners(model, nodes) if connected else nearest_among(model, has_hits)
    member = np.searchsorted(nodes, owner)
    touching = np.unique(member[model.lattice.edges], axis=0) if connected else None
    points, mass = points[nodes], np.maximum(hits[nodes], 1)

    how: dict[str, Any] = {"method": method, "connected": connected}
    if len(nodes) < 2:
        found = np.zeros(1, int)
    elif method == "graph":
        found, sureness = _by_links(model, nodes, mass, count)
        how |= sureness
    elif method == "umatrix":
        found, depths = basins(points, mass, model.metric, count, touching)
        if not (count or _by_links(model, nodes, mass, None)[0].any()):
            found[:] = 0  # in many dimensions, chance alone digs deep basins
        how |= {} if count else {"rule": "depth of the k-th basin", "scores": depths}
    else:
        split = (
            _kmeans(points) if method == "kmeans" else _linkage(points, method, metric, touching)
        )
        if not count:
            scores = _silhouettes(points, mass, metric, split)
            count = max(scores, key=scores.__getitem__, default=2)
            how |= {"rule": "silhouette", "scores": {str(k): value for k, value in scores.items()}}
        found = split(count)
    # Clusters are numbered as their first nodes are.
    _, first, of_node = np.unique(found[member], return_index=True, return_inverse=True)
    return Clusters(
        np.argsort(np.argsort(first))[of_node].astype(np.int32), how | {"k": len(first)}
    )


def _by_links(
    model: MapData, nodes: Array, hits: Array, count: int | None
) -> tuple[Array, dict[str, Any]]:
    links = links_of(model)
    links = links._replace(pairs=np.searchsorted(nodes, links.pairs))
    with one_blas_thread():
        return graph_clusters(links, hits, model.metric.points(model.scaled[nodes]), count)


def _owners(model: MapData, nodes: Array) -> Array:
    """The nearest of `nodes` along the lattice, so that each keeps a connected patch."""
    lengths = model.metric.between(model.scaled, model.lattice.edges) + 1e-300
    graph = coo_array((lengths, model.lattice.edges.T), (model.lattice.count,) * 2).tocsr()
    return csgraph.dijkstra(graph, False, nodes, return_predecessors=True, min_only=True)[2]


def _kmeans(points: Array) -> Callable[[int], Array]:
    def split(count: int) -> Array:
        rng = np.random.default_rng(0)
        with warnings.catch_warnings(action="ignore"):  # a start that leaves a cluster empty loses
            tries = [vq.kmeans2(points, count, 20, minit="++", rng=rng) for _ in range(10)]
        return min(tries, key=lambda found: ((points - found[0][found[1]]) ** 2).sum())[1]

    return split


def _linkage(
    points: Array, method: str, metric: str, touching: Array | None
) -> Callable[[int], Array]:
    what = f"{method} linkage of {len(points):,} nodes"
    limits.check_memory(12 * len(points) ** 2, what, "Use the method kmeans or umatrix.")
    apart = distance.pdist(points, "euclidean" if method == "ward" else metric)
    if touching is None:
        tree = hierarchy.linkage(apart, method)
    else:
        tree = _connected_linkage(distance.squareform(apart), method, touching)
    tree[:, 2] = np.arange(len(tree))  # cut by the order of the merges, whatever the ties
    return lambda count: hierarchy.fcluster(tree, count, "maxclust")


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


def _silhouettes(
    points: Array, mass: Array, metric: str, split: Callable[[int], Array]
) -> dict[int, float]:
    """For each count: how much nearer rows lie to their own cluster than to the next, up to 1."""
    some = slice(None, None, len(points) // _SILHOUETTE_NODES + 1)
    apart, mass, scores = distance.cdist(points[some], points[some], metric), mass[some], {}
    for count in range(2, min(MOST_AUTOMATIC, len(points) - 1) + 1):
        _, found = np.unique(split(count)[some], return_inverse=True)
        belongs = found[:, None] == np.arange(found.max() + 1)
        sums, sizes = apart @ (belongs * mass[:, None]), mass @ belongs
        rest = sizes[found] - mass  # of its cluster, less the node itself
        own = sums[belongs] / np.maximum(rest, 1)
        nearest = np.where(belongs, np.inf, sums / sizes).min(axis=1)
        with np.errstate(invalid="ignore"):
            widths = np.nan_to_num((nearest - own) / np.maximum(nearest, own)) * (rest > 0)
        scores[count] = round(float(np.average(widths, weights=mass)), 4)
    return scores
