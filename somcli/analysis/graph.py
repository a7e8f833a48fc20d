"""Clusters as the parts of the graph of links that lie between valleys.

An eigenvector of the graph puts its nodes in order. Along that order, the links that cross each
place are a flow, which in one cluster of any shape rises once and falls once. Where it dips
further than chance explains, the graph is cut, and each side is searched again. The constants were
chosen together on about a hundred labelled, single-cluster and lopsided data sets.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from somcli.core.arrays import Array, principal_axes
from somcli.model.links import Links

_MOST_NODES, _VECTORS = 200, 3  # after coarsening; eigenvectors that are tried
_OWN_FLOW = 0.75  # within a node, for each of its rows
_DIP = 0.92  # of the lower of the peaks on either side, which the flow must stay under
_CHANCE, _CHANCE_BY_LENGTH = 2.0, 0.28  # standard deviations; more where there is more to search
_NARROW = 7.0  # a flow only a few nodes wide also varies with where those nodes happen to lie
_LEAST_ROWS, _LEAST_SHARE, _LEAST_FLOW = 3, 0.05, 0.03
_BY_SIZE = 1.45  # the power by which a cut costs more for a small side
_CLEAR, _NEAR_MISS = 0.6, 1.1
MOST_CLUSTERS = 100


class _Graph(NamedTuple):
    links: Array  # (nodes, nodes)
    rows: Array  # of each node
    sums: Array  # (nodes, features) over those rows
    densest: Array  # the most that one of the map's own nodes in it has


class _Cut(NamedTuple):
    """The best sorts first."""

    is_doubtful: bool
    cost: float  # the normalized cut
    depth: float  # of the valley, up to 1
    doubt: float  # under 1 for a valley that is more than chance
    sides: tuple[Array, Array]


def graph_clusters(
    links: Links, hits: Array, points: Array, count: int | None
) -> tuple[Array, dict[str, Any]]:
    """The cluster of each node, where `links` join only these nodes, and how sure that is."""
    half = sparse.coo_array((links.strength.astype(float), links.pairs.T), (len(hits),) * 2)
    whole, rows = (half + half.T).tocsr(), hits * (links.rows / hits.sum())
    graph, member = _coarsened(whole, rows, points, max(_MOST_NODES, 3 * (count or 0)))
    parts, cuts, refused = _divided(graph, count or 1, _LEAST_ROWS * links.rows / hits.sum())
    labels = np.empty(len(graph.rows), int)
    for number, part in enumerate(parts):
        labels[part] = number
    labels = _settled(whole, rows, _merged(graph, labels, count or len(parts))[member])
    is_weak = any(cut.is_doubtful or cut.depth < _CLEAR for cut in cuts[: labels.max()])
    how: dict[str, Any] = {
        "weak": is_weak or (not count and any(c.doubt < _NEAR_MISS for c in refused))
    }
    if not count:
        depths = sorted((cut.depth for cut in cuts), reverse=True) + [c.depth for c in refused[:1]]
        scores = {str(k): round(depth, 4) for k, depth in enumerate(depths, 2)}
        how |= {"rule": "depth of the k-th valley", "scores": scores}
    return labels, how


def _coarsened(links: Any, rows: Array, points: Array, most: int) -> tuple[_Graph, Array]:
    """Joins the most strongly linked pairs of nodes, round after round. Also gives who is where."""
    member, hits = np.arange(len(rows)), rows
    while (count := len(rows)) > most:
        pairs = sparse.triu(links, 1).tocoo()
        ties = pairs.data / (rows[pairs.row] * rows[pairs.col])
        best = np.argsort(-ties, kind="stable")[: len(ties) // 3 + 1]
        starts, ends = pairs.row[best].tolist(), pairs.col[best].tolist()
        if len(ties) < count // 8:  # next to nothing is linked, so the lightest nodes pair up
            lightest = np.argsort(rows, kind="stable").tolist()
            starts, ends = starts + lightest[:-1:2], ends + lightest[1::2]
        into, is_free = list(range(count)), [True] * count
        for a, b in zip(starts, ends, strict=True):
            if is_free[a] and is_free[b] and count > most:
                is_free[a], is_free[b], into[b], count = False, False, a, count - 1
        joined = np.unique(into, return_inverse=True)[1]
        joining = _indicator(joined)
        links, rows, member = joining.T @ links @ joining, rows @ joining, joined[member]
    densest = np.zeros(len(rows))
    np.maximum.at(densest, member, hits)
    np.fill_diagonal(table := links.toarray(), 0)
    sums = _indicator(member).T @ ((points - hits @ points / hits.sum()) * hits[:, None])
    return _Graph(table, rows, sums, densest), member


def _indicator(labels: Array) -> Any:
    return sparse.csr_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)))


def _divided(graph: _Graph, least: int, few: float) -> tuple[list[Array], list[_Cut], list[_Cut]]:
    """The parts, the cuts that made them, and the best that were refused."""
    every = np.arange(len(graph.rows))
    parts, made = [(every, _best_cut(graph, every, few))], list[_Cut]()
    while True:
        parts.sort(key=lambda part: part[1][:2] if part[1] else (True, np.inf))
        cut = parts[0][1]
        if not cut or len(parts) >= max(least, 0 if cut.is_doubtful else MOST_CLUSTERS):
            refused = sorted(filter(None, (cut for _, cut in parts)), key=lambda cut: cut.doubt)
            return [nodes for nodes, _ in parts], made, refused
        made.append(cut)
        parts[:1] = [(side, _best_cut(graph, side, few)) for side in cut.sides]


def _best_cut(graph: _Graph, nodes: Array, few: float) -> _Cut | None:
    """With no valley before it, a side of under `few` rows is only strays, and is cut last."""
    if len(nodes) < 2:
        return None
    links, rows, own = graph.links[np.ix_(nodes, nodes)], graph.rows[nodes], graph.densest[nodes]
    degrees, roots, total = links.sum(axis=1), rows**-0.5, rows.sum()
    laplacian = (np.diag(degrees) - links) * roots * roots[:, None]
    # The constant vector tells nothing, so its eigenvalue is raised past all the others.
    laplacian += (2 * (degrees / rows).max() + 1) / total / roots / roots[:, None]
    vectors = np.linalg.eigh(laplacian)[1][:, : min(_VECTORS, len(nodes) - 1)]
    few = max(few, _LEAST_SHARE * total) if len(nodes) == len(graph.rows) else few
    node_rows, cuts = (rows @ np.sqrt(own) / total) ** 2, []
    if degrees.sum() < 1e-3 * total:  # with no links to go by, the nodes' own places must do
        centred = (
            graph.sums[nodes] - np.outer(rows, graph.sums[nodes].sum(axis=0) / total)
        ) * roots[:, None]
        vectors = centred @ principal_axes(centred, 1).T
    for order in np.argsort(vectors.T * roots, axis=1, kind="stable"):
        inner = np.tril(links[np.ix_(order, order)]).sum(axis=1)
        flow = np.cumsum(degrees[order] - 2 * inner)[:-1].clip(0)
        within, before = _OWN_FLOW * own[order], np.cumsum(rows[order])[:-1]
        peak = np.minimum(
            np.maximum.accumulate(np.maximum(flow, within[:-1])),
            np.maximum.accumulate(np.maximum(flow, within[1:])[::-1])[::-1],
        )
        smaller = np.minimum(before, total - before).clip(1e-300)
        chance = _CHANCE + _CHANCE_BY_LENGTH * np.log1p(smaller / peak)
        at_most = (np.sqrt(flow) + chance / 2) ** 2  # the root of a count deviates by a half
        doubt = (
            at_most
            / (_DIP * peak)
            * (1 + _NARROW * (node_rows / peak) ** 1.5 * (flow / peak) ** 0.75)
        )
        cost = (flow + _LEAST_FLOW) * (total / (smaller * (total - smaller))) ** _BY_SIZE
        # With no valley to go by, sides whose means lie far apart come first.
        sums = np.cumsum(graph.sums[nodes[order]], axis=0)
        apart = sums[:-1] / before[:, None] - (sums[-1] - sums[:-1]) / (total - before)[:, None]
        cost /= np.where(doubt < 1, 1, (apart**2).sum(axis=1) + 1e-100)
        cost[(smaller < 0.99 * few) & (doubt >= 1)] *= 1e30
        at = int(np.lexsort((cost, doubt >= 1))[0])
        sides = nodes[order[: at + 1]], nodes[order[at + 1 :]]
        depth = float(1 - flow[at] / peak[at])
        cuts.append(_Cut(bool(doubt[at] >= 1), cost[at], depth, float(doubt.min()), sides))
    return min(cuts, key=lambda cut: cut[:2])


def _merged(graph: _Graph, labels: Array, count: int) -> Array:
    """Joins the two that are most linked for their size, or else nearest, until few are left."""
    while labels.max() >= count:
        members = _indicator(labels).toarray()
        rows, sums = graph.rows @ members, members.T @ graph.sums
        closeness = 1 / (cdist(sums / rows[:, None], sums / rows[:, None], "sqeuclidean") + 1e-100)
        ties = members.T @ graph.links @ members + 1e-3 * closeness / np.triu(closeness, 1).max()
        ties *= 1 / rows + 1 / rows[:, None]
        a, b = np.unravel_index(np.triu(ties, 1).argmax(), ties.shape)
        labels = np.unique(np.where(labels == b, a, labels), return_inverse=True)[1]
    return labels


def _settled(links: Any, rows: Array, labels: Array) -> Array:
    """Each of the map's own nodes joins the cluster that it is most linked to, if none is lost."""
    for _ in range(2):
        members = _indicator(labels)
        moved = (links @ members + members * (0.1 * rows[:, None])).argmax(axis=1)
        labels = moved if len(np.unique(moved)) == members.shape[1] else labels
    return labels
