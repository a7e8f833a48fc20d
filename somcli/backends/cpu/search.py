"""The search on the CPU."""

import threading
from typing import Any

import numpy as np

from somcli.backends.cpu.codebook import build_codebook
from somcli.backends.cpu.scratch import scratch_for
from somcli.backends.cpu.sparse import build_sparse_codebook, find_sparse
from somcli.backends.search import Search
from somcli.core.arrays import Array, RowBlock, dense, spans
from somcli.core.metric import Metric
from somcli.core.threads import in_order
from somcli.kernels import angles, search
from somcli.kernels.distance import to_nodes
from somcli.kernels.layout import INCOMPLETE, Nearest, aligned, tiled
from somcli.kernels.loader.cpu import GROUP, LANES
from somcli.kernels.pack import pack_rows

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


class CpuSearch(Search):
    def __init__(self, weights: Array, metric: Metric, expected_rows: int) -> None:
        super().__init__(weights, metric, expected_rows)
        self._compact = len(weights) >= _LEAST_NODES and expected_rows >= _LEAST_ROWS
        self._skipping = self._compact
        self._codebooks: dict[str, Any] = {}
        self._building = threading.Lock()

    def find(
        self, rows: RowBlock, *, distance: bool = True, second: bool = False, hints: Array = _NONE
    ) -> Nearest:
        """Incomplete rows go apart, so that the others keep the fast path.

        `hints` are the rows' nodes under earlier weights. They save time, and change no answer.
        """
        found = blank(rows.shape[0], distance=distance, second=second)
        if not isinstance(rows, np.ndarray):
            if self.metric.takes_sparse_rows:
                find_sparse(rows, self._codebook("sparse"), found)
                return found
            rows = dense(rows)
        for span in spans(len(rows), _MOST_WORK // self.weights.size + GROUP):
            part = Nearest(*(array[span] for array in found))
            if self._screen(rows[span], part, hints[span], missing=False):
                picks = span.start + np.flatnonzero(part.node == INCOMPLETE)
                rest = blank(len(picks), distance=distance, second=second)
                self._find_incomplete(rows.take(picks, 0), rest)
                for whole, some in zip(found, rest, strict=True):
                    whole[picks[: len(some)]] = some
        return found

    def find_all(self, rows: RowBlock) -> Nearest:
        """On as many threads as the work is worth."""
        count = rows.shape[0]
        blocks = spans(count, max(count // 8, int(5e7 // self.weights.size)) + 1)
        parts = in_order(lambda span: self.find(rows[span], second=True), blocks)
        return Nearest(*map(np.concatenate, zip(*parts, strict=True)))

    def _find_incomplete(self, rows: Array, found: Nearest) -> None:
        if not self.metric.is_angular:
            self._screen(rows, found, _NONE, missing=True)
            return
        tiles, group = self._codebook("directions"), aligned((2, GROUP, rows.shape[1]), np.float32)
        lower, every = (
            aligned((len(tiles) + 1, GROUP, LANES), np.float32),
            np.arange(GROUP, dtype=np.int32),
        )
        angles.nearest(rows, self.weights, self.metric.code, tiles, group, every, lower, found)

    def _codebook(self, kind: str) -> Any:
        with self._building:
            if kind not in self._codebooks:
                self._codebooks[kind] = self._build(kind)
            return self._codebooks[kind]

    def _build(self, kind: str) -> Any:
        if kind == "sparse":
            return build_sparse_codebook(self.weights, self.metric)
        if kind == "directions":
            return tiled(self.metric.directions(self.weights)[0].astype(np.float32))
        return build_codebook(
            self.weights, self.metric, missing=kind == "incomplete", compact=self._compact
        )

    def _screen(self, rows: Array, found: Nearest, hints: Array, *, missing: bool) -> int:
        """Returns how many rows it left for being incomplete."""
        codebook = self._codebook("incomplete" if missing else "complete")
        packed, work = scratch_for(rows, codebook)
        tiles = len(codebook.nodes.base)
        left = pack_rows(rows, codebook, packed, found.node)
        searched = len(rows) - left
        skip = self._skipping and searched >= 64
        alike = np.argsort(hints) if skip else np.empty(0, np.int64)
        scored = search.nearest(rows, codebook, packed, work, found, skip, alike)
        if skip and searched >= 256 and scored > _WORTH_SKIPPING * tiles * searched:
            self._skipping = False
        return left


def distances_to(rows: Array, weights: Array, metric: Metric, nodes: Array | None = None) -> Array:
    """From each row to every node, or to its own row of `nodes`; NaN for a node of -1."""
    picks = np.empty((0, 0), np.int32) if nodes is None else np.ascontiguousarray(nodes, np.int32)
    distances = np.empty((len(rows), len(weights) if nodes is None else picks.shape[1]))
    to_nodes(rows, np.ascontiguousarray(weights), metric.code, picks, distances)
    return distances
