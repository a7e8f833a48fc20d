"""The search on the CPU."""

import threading
from typing import Any

import numpy as np

from somcli.kernels import call
from somcli.kernels.cpu import GROUP
from somcli.kernels.layout import COSINE, EUCLIDEAN, HAS_GAPS, LANES, Array, Nearest, aligned, tiled
from somcli.parallel import in_order, spans
from somcli.search.codebook import build_codebook, unit_vectors
from somcli.search.scratch import scratch_for
from somcli.search.sparse import build_sparse_book, find_sparse

SPARSE_METRICS = (EUCLIDEAN, COSINE)

# Below these, sorting nodes into compact tiles costs more than skipping them could save.
_LEAST_NODES, _LEAST_ROWS = 256, 8192
_MOST_WORK = 10**10  # rows x weights in one kernel call, which Ctrl-C has to wait for
_NONE = np.empty(0, np.int32)
_WORTH_SKIPPING = 0.75  # share of tiles scored; choosing them costs about the rest


def blank(rows: int, *, distance: bool, second: bool) -> Nearest:
    return Nearest(
        np.empty(rows, np.int32),
        np.empty(rows * (distance or second)),
        np.empty(rows * second, np.int32),
    )


class Search:
    """Exact nearest nodes under one set of weights. Threads may share it."""

    def __init__(self, weights: Array, metric: int, expected_rows: int) -> None:
        self.weights = np.ascontiguousarray(weights, float)
        self.metric = metric
        self._compact = len(weights) >= _LEAST_NODES and expected_rows >= _LEAST_ROWS
        self._skipping = self._compact
        self._books: dict[str, Any] = {}
        self._building = threading.Lock()

    def find(
        self, rows: Any, *, distance: bool = True, second: bool = False, hints: Array = _NONE
    ) -> Nearest:
        """For float32 rows. Those with gaps go apart, so that the others keep the fast path.

        `hints` are the rows' nodes under earlier weights. They save time, and change no answer.
        """
        found = blank(rows.shape[0], distance=distance, second=second)
        if not isinstance(rows, np.ndarray):
            if self.metric in SPARSE_METRICS:
                find_sparse(rows, self._book("sparse"), found)
                return found
            rows = rows.toarray()
        for span in spans(len(rows), _MOST_WORK // self.weights.size + GROUP):
            part = Nearest(*(array[span] for array in found))
            if self._screen(rows[span], part, hints[span], gaps=False):
                picks = span.start + np.flatnonzero(part.node == HAS_GAPS)
                rest = blank(len(picks), distance=distance, second=second)
                self._find_incomplete(rows.take(picks, 0), rest)
                for whole, some in zip(found, rest, strict=True):
                    whole[picks[: len(some)]] = some
        return found

    def find_all(self, rows: Any) -> Nearest:
        """Both nodes and the distance, on as many threads as the work is worth."""
        count = rows.shape[0]
        blocks = spans(count, max(count // 8, int(5e7 // self.weights.size)) + 1)
        parts = in_order(lambda span: self.find(rows[span], second=True), blocks)
        return Nearest(*map(np.concatenate, zip(*parts, strict=True)))

    def _find_incomplete(self, rows: Array, found: Nearest) -> None:
        if self.metric < COSINE:
            self._screen(rows, found, _NONE, gaps=True)
            return
        tiles, group = self._book("directions"), aligned((2, GROUP, rows.shape[1]), np.float32)
        lower, every = (
            aligned((len(tiles) + 1, GROUP, LANES), np.float32),
            np.arange(GROUP, dtype=np.int32),
        )
        call("angles.nearest", rows, self.weights, self.metric, tiles, group, every, lower, found)

    def _book(self, kind: str) -> Any:
        with self._building:
            if kind not in self._books:
                self._books[kind] = self._build(kind)
            return self._books[kind]

    def _build(self, kind: str) -> Any:
        if kind == "sparse":
            return build_sparse_book(self.weights, self.metric)
        if kind == "directions":
            return tiled(unit_vectors(self.weights, self.metric)[0].astype(np.float32))
        return build_codebook(self.weights, self.metric, gaps=kind == "gaps", compact=self._compact)

    def _screen(self, rows: Array, found: Nearest, hints: Array, *, gaps: bool) -> int:
        """Returns how many rows it left for having gaps."""
        book = self._book("gaps" if gaps else "complete")
        packed, work = scratch_for(rows, book)
        tiles = len(book.nodes.base)
        left = call("pack.pack_rows", rows, book, packed, found.node)
        searched = len(rows) - left
        skip = self._skipping and searched >= 64
        alike = np.argsort(hints) if skip else np.empty(0, np.int64)
        scored = call("search.nearest", rows, book, packed, work, found, skip, alike)
        if skip and searched >= 256 and scored > _WORTH_SKIPPING * tiles * searched:
            self._skipping = False
        return left


def distances_to(rows: Array, weights: Array, metric: int, nodes: Array | None = None) -> Array:
    """From each row to every node, or to its own row of `nodes`; NaN for a node of -1."""
    picks = np.empty((0, 0), np.int32) if nodes is None else np.ascontiguousarray(nodes, np.int32)
    distances = np.empty((len(rows), len(weights) if nodes is None else picks.shape[1]))
    call("distance.to_nodes", rows, np.ascontiguousarray(weights), metric, picks, distances)
    return distances
