"""The one pass over the rows: find each row's node, and sum the rows of each node."""

from collections.abc import Callable
from typing import Any

import numpy as np

from somcli.dataset.chunks import Chunk, Pick, joined
from somcli.dataset.scaled import Dataset
from somcli.kernels import call
from somcli.kernels.layout import Array, Nearest
from somcli.parallel import PerThread, run_all, spans, thread_count
from somcli.readers.table import piece_rows
from somcli.search.cpu import Search
from somcli.search.sparse import sparse_rows

Parts = list[tuple[Chunk, Pick]]

_WORTH_A_THREAD = 2e7  # rows x weights
_MOST_HINTS = 2**23  # rows
_NONE = np.empty(0, np.int32)
_CACHED_SUMS = 2**17  # more are worth visiting in order


class Runner:
    """Runs the pass on this process's threads, and adds in the other processes' sums."""

    def __init__(self, data: Dataset, metric: int, nodes: int) -> None:
        self.data, self.metric, self.nodes = data, metric, nodes
        self._spare: list[Array] = []
        self._hints: dict[tuple[int, int], Array] = {}
        self.features = len(data.low)
        self.count_columns = self.features if data.has_gaps else 1
        self.totals_size = nodes * (self.features + self.count_columns)
        # As many units to 1 as let every row fall on one node without overflow.
        bits = min(50, 62 - data.count.bit_length())
        largest = np.append(np.maximum(np.abs(data.low), np.abs(data.high)), 1)
        self.units = np.ldexp(1.0, bits - np.frexp(largest)[1])

    def search(self, weights: Array, expected_rows: int) -> Search:
        return Search(weights, self.metric, expected_rows)

    def sums(self, search: Search, numbers: Array | None) -> Array:
        """Over the rows with these numbers, or all: each node's sums, then its counts."""
        totals = self.data.team.add(self._integer_sums(search, numbers))
        sums, counts = self.split(totals)
        result = np.empty((self.nodes, self.features + self.count_columns))
        np.divide(sums, self.units[:-1], result[:, : self.features])
        np.divide(counts, self.units[-1], result[:, self.features :])
        return result

    def split(self, totals: Any) -> tuple[Any, Any]:
        """Sums and counts lie in one array, so that an epoch needs one exchange."""
        cut = self.nodes * self.features
        return totals[:cut].reshape(self.nodes, -1), totals[cut:].reshape(self.nodes, -1)

    def _integer_sums(self, search: Search, numbers: Array | None) -> Array:
        totals = PerThread(self._zeros)

        def add(parts: Parts) -> None:
            rows = joined([chunk.rows(pick) for chunk, pick in parts])
            weights = joined([self.data.weights(chunk, pick) for chunk, pick in parts])
            nodes = self._find(search, rows, parts[0], second=False).node
            name, rows = ("sparse", sparse_rows(rows)) if self.data.sparse else ("sums", rows)
            order = np.argsort(nodes) if self.totals_size > _CACHED_SUMS else np.empty(0, np.int64)
            call(
                f"{name}.add_rows",
                rows,
                order,
                nodes,
                weights,
                self.units,
                *self.split(totals.mine()),
            )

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

    def visit(self, search: Search, look: Callable[[Chunk, Pick, Nearest], None]) -> None:
        """Shows `look`, on any thread, the two nearest nodes of each of this process's rows."""

        def find(parts: Parts) -> None:
            for chunk, pick in parts:
                rows = chunk.rows(pick)
                if rows.shape[1] > search.weights.shape[1]:  # less what `supervise` added
                    rows = np.ascontiguousarray(rows[:, : search.weights.shape[1]])
                look(chunk, pick, self._find(search, rows, (chunk, pick), second=True))

        run_all(find, self._blocks(None))

    def _find(
        self, search: Search, rows: Any, part: tuple[Chunk, Pick], *, second: bool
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
        rows = (chunks.count if numbers is None else len(numbers)) // chunks.team.share.size
        least = int(_WORTH_A_THREAD / (self.nodes * self.features)) + 256
        blocks = max(1, min(rows // least, 4 * thread_count()))
        size = -(-rows // blocks) or 1
        if numbers is None:
            return [
                [(chunk, span)]
                for chunk in chunks.mine
                for span in spans(chunk.size, -(-chunk.size // -(-chunk.size // size)))
            ]
        size = size if self.data.sparse else min(size, piece_rows(self.features))
        stretches = spans(len(numbers), size * chunks.team.share.size)
        return [list(parts) for span in stretches if (parts := chunks.parts(numbers[span]))]
