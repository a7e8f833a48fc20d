"""Splits the graph of links by recursive normalized cuts (Shi and Malik, 2000).

An eigenvector of the graph puts its nodes in order. Along that order, the links that cross each
place are a flow, which in one cluster of any shape rises once and falls once. A place where it
dips between two peaks by more than chance explains is a valley.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from somcli.analysis.clusters.graph import Graph
from somcli.core.arrays import Array

_VECTORS = 3  # that are swept, as the first alone may run across a gap
_OWN_FLOW = 0.5  # within a node, for each of its rows
_LEAST_FLOW = 0.2  # added to every cut, so that a gap beside a few strays is no valley

_Nodes = tuple[int, ...]


class _Cut(NamedTuple):
    cost: float
    sides: tuple[_Nodes, ...]


class Cuts:
    """Remembers each part's best cut, so that more counts cost little more than one."""

    def __init__(self, graph: Graph, only_valleys: bool) -> None:
        self._graph, self._only_valleys = graph, only_valleys
        self._best = cache(self._best_cut)

    def into(self, most: int) -> Array:
        """Makes the cheapest cuts until there are `most` parts, and gives each node's part."""
        parts = [tuple(range(len(self._graph.rows)))]
        while len(parts) < most:
            cuts = [*map(self._best, parts)]
            if not (cheapest := min(cuts)).sides:
                break
            at = cuts.index(cheapest)
            parts[at : at + 1] = cheapest.sides
        labels = np.empty(len(self._graph.rows), int)
        for number, part in enumerate(parts):
            labels[list(part)] = number
        return labels

    def _best_cut(self, part: _Nodes) -> _Cut:
        best, nodes = _Cut(np.inf, ()), np.array(part)
        links, rows = self._graph.links[np.ix_(nodes, nodes)], self._graph.rows[nodes]
        for order in _spectral_orders(links, rows):
            ordered, sizes = links[order][:, order], rows[order]
            flow = _crossing(ordered)
            before, after = np.cumsum(sizes)[:-1], np.cumsum(sizes[::-1])[-2::-1]
            costs = (flow + _LEAST_FLOW) * (1 / before + 1 / after)
            if self._only_valleys:
                costs[_dips(ordered, flow, sizes) <= 1] = np.inf
            if costs[at := int(costs.argmin())] < best.cost:
                sides = np.split(nodes[order], [at + 1])
                best = _Cut(costs[at], tuple(tuple(np.sort(side).tolist()) for side in sides))
        return best


def normalized_cut(graph: Graph, labels: Array, toll: float) -> float:
    """Sums the flow out of each cluster, and a `toll` for each of all the rows, over its rows."""
    leaving = (graph.links * (labels != labels[:, None])).sum(axis=1)
    costs = np.bincount(labels, leaving) + toll * graph.rows.sum()
    return float((costs / np.bincount(labels, graph.rows)).sum())


def _spectral_orders(links: Array, rows: Array) -> Array:
    """Sorts the nodes by each of the Laplacian's first eigenvectors."""
    if len(rows) < 2:
        return np.empty((0, 1), int)
    degrees, roots = links.sum(axis=1), np.sqrt(rows)
    laplacian = (np.diag(degrees) - links) / roots / roots[:, None]
    # The constant vector tells nothing, so its eigenvalue is raised past all the others.
    laplacian += (2 * (degrees / rows).max() + 1) * np.outer(roots, roots) / rows.sum()
    vectors = np.linalg.eigh(laplacian)[1][:, : min(_VECTORS, len(rows) - 1)]
    return np.argsort(vectors.T / roots, axis=1, kind="stable")


def _crossing(links: Array) -> Array:
    """Sums the links that cross from the nodes up to each place to those after it."""
    return np.cumsum(
        links.sum(axis=1) - 2 * links.sum(axis=1, where=np.tri(len(links), dtype=bool))
    )[:-1].clip(0)


def _dips(links: Array, flow: Array, rows: Array) -> Array:
    """Measures how far each flow lies below the peaks on both sides, as a multiple of chance."""
    # The log of a flow is as sure as the number of links that share it (Kish's effective size).
    sureness = np.sqrt(np.maximum(flow**2 / (_crossing(links**2) + 1e-12), 1))

    def below_peak_so_far(way: slice) -> Array:
        height = np.maximum(flow[way], _OWN_FLOW * rows[way][:-1])
        is_record = height == np.maximum.accumulate(height)
        peak = np.maximum.accumulate(np.where(is_record, np.arange(len(flow)), 0))
        dip = np.log(height[peak] / (flow[way] + _LEAST_FLOW)) * sureness[way][peak]
        # A long, thin cluster has many places to dip (Donoho and Johnstone's universal threshold).
        return (dip / np.sqrt(2 * np.log(2 + rows.sum() / height[peak])))[way]

    return np.minimum(below_peak_so_far(np.s_[:]), below_peak_so_far(np.s_[::-1]))
