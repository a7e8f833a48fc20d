"""Groups nodes into clusters.

Only nodes with hits are grouped, so the empty nodes between clusters cannot bridge them. Each
empty node then joins the nearest node that has hits.
"""

from typing import Any

import numpy as np
from scipy.sparse import coo_array, csgraph

from somcli.analysis.clusters.graph import Graph, Split, coarsened
from somcli.analysis.clusters.methods import by_basins, by_distances, by_graph
from somcli.analysis.clusters.stability import is_stable, replicates_of, stability_of
from somcli.analysis.links import links_of
from somcli.analysis.nodes import nearest_among, with_hits
from somcli.config import schema
from somcli.config.rules import check_clusters
from somcli.core.arrays import Array
from somcli.core.threads import one_blas_thread
from somcli.errors import InputError
from somcli.model.data import Clusters, MapData

_MOST_NODES = 400  # after coarsening
_OTHER_COUNTS = range(2, 9)


def find_clusters(model: MapData, chosen: schema.Clusters) -> Clusters:
    """Groups the nodes, and measures how stable the groups are."""
    check_clusters(chosen)
    connected = chosen.connected
    count = None if chosen.k == "auto" else chosen.k
    method = chosen.method or ("ward" if connected else "graph")
    has_hits = with_hits(model)
    nodes = np.flatnonzero(has_hits)
    if count and count > len(nodes):
        raise InputError(
            f"Only {len(nodes)} nodes have hits, too few for {count} clusters. Lower k."
        )
    owner = _owners(model, nodes) if connected else nearest_among(model, has_hits)
    member = np.searchsorted(nodes, owner)
    whole = _graph_of(model, nodes)
    coarse, part = coarsened(whole, max(_MOST_NODES, 3 * (count or 0)))

    def splitter(graph: Graph, holder: Array) -> Split:
        touching = np.unique(holder[model.lattice.edges], axis=0) if connected else None
        if method == "graph" or len(graph.rows) < 2:
            return by_graph(graph)
        if method == "umatrix":
            return by_basins(graph, model.metric, touching)
        return by_distances(graph, method, model.metric, touching)

    with one_blas_thread():
        split = splitter(coarse, part[member])
        if method == "umatrix" and not count and not by_graph(coarse)(None).any():
            count = 1  # in many dimensions, chance alone digs deep basins
        found = split(count)[part] if method == "graph" else splitter(whole, member)(count)
        # Clusters are numbered as their first nodes are.
        _, first, found = np.unique(found[member], return_index=True, return_inverse=True)
        of_node = np.argsort(np.argsort(first))[found].astype(np.int32)

        again = [splitter(graph, part[member]) for graph in replicates_of(coarse)]
        how: dict[str, Any] = {"method": method, "connected": connected, "k": len(first)}
        how |= stability_of(whole, of_node[nodes], (other(count)[part] for other in again))
        others = (k for k in _OTHER_COUNTS if k != len(first) and k <= len(coarse.rows))
        how["also_stable"] = [k for k in others if is_stable(coarse, split, again, k)]
    return Clusters(of_node, how)


def _graph_of(model: MapData, nodes: Array) -> Graph:
    links, hits = links_of(model).as_shares(), np.maximum(model.hits.ravel()[nodes], 1)
    ends = np.searchsorted(nodes, links.pairs).T
    half = coo_array((links.strength.astype(float), ends), (len(nodes),) * 2)
    points = model.metric.points(model.scaled[nodes]).astype(float)
    error = model.metric.squares(np.array(model.quantization_error))
    variance = float(np.nan_to_num(error)) / points.shape[1]
    return Graph((half + half.T).tocsr(), hits * (links.rows / hits.sum()), points, variance)


def _owners(model: MapData, nodes: Array) -> Array:
    """The nearest of `nodes` along the lattice, so that each keeps a connected patch."""
    lengths = model.metric.between(model.scaled, model.lattice.edges) + 1e-300
    graph = coo_array((lengths, model.lattice.edges.T), (model.lattice.count,) * 2).tocsr()
    return csgraph.dijkstra(graph, False, nodes, return_predecessors=True, min_only=True)[2]
