"""The search and the sums for sparse rows, in time proportional to the values present."""

import numpy as np

from somcli.kernels.compiler import inline, kernel
from somcli.kernels.distance import NOBODY, ranked, record
from somcli.kernels.layout import LANES, Array, Nearest, SparseBook, SparseRows
from somcli.kernels.vector import get, multiply_add, put, splat

_FLOAT32_ERROR = 2.0**-24


@kernel
def _products(rows: SparseRows, book: SparseBook, out: Array) -> None:
    """Each row times each node, in float32. A panel of four tiles serves all rows in turn."""
    for panel in range(len(book.panels)):
        nodes = book.panels[panel]
        for i in range(len(out)):
            a = b = c = d = splat(np.float32(0))
            for entry in range(rows.starts[i], rows.starts[i + 1]):
                x, at = (
                    np.float32(rows.values[entry] * book.gain),
                    4 * np.int64(rows.columns[entry]),
                )
                a = multiply_add(get(nodes, at), x, a)
                b = multiply_add(get(nodes, at + 1), x, b)
                c = multiply_add(get(nodes, at + 2), x, c)
                d = multiply_add(get(nodes, at + 3), x, d)
            put(out[i], 4 * panel, a)
            put(out[i], 4 * panel + 1, b)
            put(out[i], 4 * panel + 2, c)
            put(out[i], 4 * panel + 3, d)


@inline
def _measure(rows: SparseRows, i: int, book: SparseBook, node: int, size: float) -> float:
    """The squared distance, or 1 - cos, in float64."""
    inside = apart = product = 0.0
    for entry in range(rows.starts[i], rows.starts[i + 1]):
        x, w = np.float64(rows.values[entry]), book.weights[node, rows.columns[entry]]
        inside, apart, product = inside + w * w, apart + (x - w) * (x - w), product + x * w
    if book.angular:
        return max(0.0, 1 - product / np.sqrt(size))
    return apart + max(0.0, book.sizes[node] - inside)


@inline
def _score(book: SparseBook, node: int, product: float, error: float) -> tuple[float, float]:
    """What orders the nodes, and how far off it may be."""
    base = 0.0 if book.angular else book.sizes[node]
    return base - product, error * book.lengths[node] + 1e-14 * base


@kernel
def nearest(rows: SparseRows, book: SparseBook, products: Array, found: Nearest) -> int:
    """As in the dense search, true distances settle whatever rounding leaves in doubt."""
    _products(rows, book, products)
    for i in range(len(products)):
        size, twice = 0.0, 2 / (book.gain * book.gain)
        for entry in range(rows.starts[i], rows.starts[i + 1]):
            size += np.float64(rows.values[entry]) ** 2
        error = 2 * (rows.starts[i + 1] - rows.starts[i] + LANES) * _FLOAT32_ERROR * np.sqrt(size)
        best = bar = np.inf
        for node in range(len(book.sizes)):
            score, doubt = _score(book, node, twice * products[i, node], error)
            bar = min(bar, max(best, score + doubt) if len(found.second) else score + doubt)
            best = min(best, score + doubt)
        leaders = NOBODY
        for node in range(len(book.sizes) if size > 0 or not book.angular else 0):
            score, doubt = _score(book, node, twice * products[i, node], error)
            if not score - doubt > bar:
                leaders = ranked(leaders, _measure(rows, i, book, node, size), node)
        record(found, i, leaders, leaders[0] if book.angular else np.sqrt(leaders[0]))
    return 0


@kernel
def add_rows(
    rows: SparseRows,
    order: Array,
    nodes: Array,
    weights: Array,
    units: Array,
    sums: Array,
    counts: Array,
) -> int:
    """As `sums.add_rows`."""
    for at in range(len(nodes)):
        i = order[at] if len(order) else at
        node, weight = nodes[i], weights[i] if len(weights) else 1.0
        if node >= 0:
            counts[node, 0] += np.int64(np.rint(weight * units[-1]))
            for entry in range(rows.starts[i], rows.starts[i + 1]):
                k = rows.columns[entry]
                sums[node, k] += np.int64(np.rint(rows.values[entry] * units[k] * weight))
    return 0
