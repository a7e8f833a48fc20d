"""The pass over the rows on this process's threads: find each row's node, and sum by node."""

from typing import Any

import numpy as np

from somcli.backends.base import Backend, Look
from somcli.backends.cpu.search import CpuSearch
from somcli.backends.cpu.sparse import sparse_rows
from somcli.core.arrays import Array, Pick, RowBlock, block_rows, dense, spans, stacked
from somcli.core.metric import Metric
from somcli.core.threads import PerThread, run_all, thread_count
from somcli.dataset.chunks import Chunk
from somcli.dataset.dataset import Dataset
from somcli.kernels import sparse, sums
from somcli.kernels.layout import Nearest
from somcli.lattice import Lattice

Parts = list[tuple[Chunk, Pick]]

_WORTH_A_THREAD = 2e7  # rows x weights
_MOST_HINTS = 2**23  # rows
_NONE = np.empty(0, np.int32)
_CACHED_SUMS = 2**17  # more are worth visiting in order


class CpuBackend(Backend):
    runs_side_by_side = True
    search_type = CpuSearch

    def __init__(self, data: Dataset, metric: Metric, lattice: Lattice) -> None:
        super().__init__(data, metric, lattice)
        self._spare: list[Array] = []
        self._hints: dict[tuple[int, int], Array] = {}

    def _integer_sums(self, search: Any, numbers: Array | None) -> Array:
        totals = PerThread(self._zeros)

        def add(parts: Parts) -> None:
            rows = stacked([chunk.rows(pick) for chunk, pick in parts])
            weights = stacked([self.data.weights(chunk, pick) for chunk, pick in parts])
            nodes = self._find(search, rows, parts[0], second=False).node
            order = np.argsort(nodes) if self.totals_size > _CACHED_SUMS else np.empty(0, np.int64)
            rest = order, nodes, weights, self.units, *self.split(totals.mine())
            if isinstance(rows, np.ndarray):
                sums.add_rows(rows, *rest)
            else:
                sparse.add_rows(sparse_rows(rows), *rest)

        run_all(add, self._blocks(numbers))
        parts, whole = totals.all(), np.zeros(self.totals_size, np.int64)

        def collect(span: slice) -> None:
            for part in parts:
                whole[span] += part[span]
                part[span] = 0

        run_all(collect, spans(self.totals_size, 2**20 // len(parts)))
        self._spare += parts
        return whole

    def _zeros(self) -> Array:
        """From an earlier pass if possible, as fresh pages are slow to get."""
        try:
            return self._spare.pop()
        except IndexError:
            return np.zeros(self.totals_size, np.int64)

    def assign(self, look: Look) -> None:
        search = self.search(self.data.count)

        def find(parts: Parts) -> None:
            for chunk, pick in parts:
                rows = chunk.rows(pick)
                if rows.shape[1] > search.weights.shape[1]:  # less what `supervise` added
                    rows = np.ascontiguousarray(dense(rows)[:, : search.weights.shape[1]])
                look(chunk, pick, self._find(search, rows, (chunk, pick), second=True))

        run_all(find, self._blocks(None))

    def _find(
        self, search: Any, rows: RowBlock, part: tuple[Chunk, Pick], *, second: bool
    ) -> Nearest:
        """A block's nodes in one pass are hints for the next."""
        chunk, pick = part
        if not isinstance(pick, slice) or self.data.count > _MOST_HINTS:
            return search.find(rows, distance=False, second=second)
        key = chunk.start + pick.start, rows.shape[0]
        found = search.find(rows, distance=False, second=second, hints=self._hints.get(key, _NONE))
        self._hints[key] = found.node
        return found

    def _blocks(self, numbers: Array | None) -> list[Parts]:
        """A few for each thread, unless they would be too small to be worth handing over."""
        chunks = self.data.chunks
        rows = (chunks.count if numbers is None else len(numbers)) // chunks.communicator.share.size
        least = int(_WORTH_A_THREAD / (self.nodes * self.features)) + 256
        blocks = max(1, min(rows // least, 4 * thread_count()))
        size = -(-rows // blocks) or 1
        if numbers is None:
            return [
                [(chunk, span)]
                for chunk in chunks.mine
                for span in spans(chunk.size, -(-chunk.size // -(-chunk.size // size)))
            ]
        size = size if self.data.sparse else min(size, block_rows(self.features))
        stretches = spans(len(numbers), size * chunks.communicator.share.size)
        return [list(parts) for span in stretches if (parts := chunks.parts(numbers[span]))]
