"""The search of SciPy CSR rows."""

import math
from typing import Any

import numpy as np

from somcli.kernels import call
from somcli.kernels.layout import COSINE, LANES, Array, Nearest, SparseBook, SparseRows, aligned
from somcli.parallel import run_all, spans
from somcli.search.codebook import unit_vectors

_PANEL = 4 * LANES
_MOST_PRODUCTS = 1 << 22


def sparse_rows(rows: Any) -> SparseRows:
    return SparseRows(
        rows.indptr.astype(np.int64), rows.indices.astype(np.int32, copy=False), rows.data
    )


def build_sparse_book(weights: Array, metric: int) -> SparseBook:
    if metric == COSINE:
        weights = unit_vectors(weights, metric)[0]
    sizes = np.einsum("ij,ij->i", weights, weights)
    gain = 2.0 ** -max(math.frexp(math.sqrt(sizes.max()))[1], -60)
    groups = spans(len(weights), _PANEL)
    panels = aligned((len(groups), weights.shape[1], _PANEL), np.float32)
    panels[-1] = 0

    def fill(at: int) -> None:
        nodes = weights[groups[at]]
        for span in spans(weights.shape[1], 512):  # a piece small enough to turn in the cache
            np.multiply(nodes[:, span].T, gain, panels[at, span, : len(nodes)], casting="same_kind")

    run_all(fill, range(len(groups)))
    return SparseBook(weights, sizes, np.sqrt(sizes), panels, gain, metric == COSINE)


def find_sparse(rows: Any, book: SparseBook, found: Nearest) -> None:
    whole, width = sparse_rows(rows), len(book.panels) * _PANEL
    for span in spans(rows.shape[0], _MOST_PRODUCTS // width + 1):
        products = aligned((span.stop - span.start, width), np.float32)
        part = whole._replace(starts=whole.starts[span.start : span.stop + 1])
        call("sparse.nearest", part, book, products, Nearest(*(array[span] for array in found)))
