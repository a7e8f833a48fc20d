"""The nodes with hits as a weighted graph, made small enough to search many times."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from somcli.core.arrays import Array

Split = Callable[[int | None], Array]  # labels from 0, for a count or for one that it chooses


class Graph(NamedTuple):
    links: Any  # (nodes, nodes), symmetric, with an empty diagonal; sparse until coarsened
    rows: Array  # of each node, among those that made the links
    points: Array  # (nodes, features)
    variance: float  # of a row about its node, in each feature
    seed: int = 0  # for methods that start at random


def indicator(labels: Array) -> Any:
    """Makes a sparse (items, labels) table with a 1 at each item's label."""
    return sparse.csr_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)))


def coarsened(graph: Graph, most: int) -> tuple[Graph, Array]:
    """Joins nodes by heavy-edge matching until `most` are left. Also says where each went."""
    links, rows, member = graph.links, graph.rows, np.arange(len(graph.rows))
    while len(rows) > most:
        joined = _matched(links, rows, most)
        joining = indicator(joined)
        links, rows, member = joining.T @ links @ joining, rows @ joining, joined[member]
    np.fill_diagonal(table := links.toarray(), 0)
    points = indicator(member).T @ (graph.points * graph.rows[:, None]) / rows[:, None]
    lost = np.average((graph.points - points[member]) ** 2, axis=0, weights=graph.rows).mean()
    return Graph(table, rows, points, graph.variance + lost), member


def _matched(links: Any, rows: Array, least: int) -> Array:
    """Pairs off the nodes that are most strongly linked for their size."""
    count, pairs = len(rows), sparse.triu(links, 1).tocoo()
    ties = pairs.data / (rows[pairs.row] * rows[pairs.col])
    best = np.argsort(-ties, kind="stable")[: len(ties) // 3 + 1]
    starts, ends = pairs.row[best].tolist(), pairs.col[best].tolist()
    if len(ties) < count // 8:  # next to nothing is linked, so the lightest nodes pair up
        lightest = np.argsort(rows, kind="stable").tolist()
        starts, ends = starts + lightest[:-1:2], ends + lightest[1::2]
    into, is_free = list(range(count)), [True] * count
    for a, b in zip(starts, ends, strict=True):
        if is_free[a] and is_free[b] and count > least:
            is_free[a], is_free[b], into[b], count = False, False, a, count - 1
    return np.unique(into, return_inverse=True)[1]
