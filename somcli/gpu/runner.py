"""The one pass, on the card. Rows stay there if they fit, and otherwise stream through."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
import triton

from somcli.dataset.chunks import Chunk, Pick
from somcli.dataset.scaled import Dataset
from somcli.gpu import kernels
from somcli.gpu.card import card, launching, on_host, upload, usable_bytes
from somcli.gpu.search import GpuSearch
from somcli.kernels.layout import Array, Nearest
from somcli.parallel import run_all
from somcli.search.cpu import Search
from somcli.training.runner import Runner

_RESIDENT_SHARE = 0.4  # of the card's free memory; the search needs the rest
_BATCH_VALUES = 2**28
_ROWS, _STEP = 32, 32


class GpuRunner(Runner):
    def __init__(self, data: Dataset, metric: int, nodes: int) -> None:
        super().__init__(data, metric, nodes)
        self._units = upload(self.units)
        self._room = int(_RESIDENT_SHARE * usable_bytes()) // 4
        self._batches: list[list[Chunk]] = [[]]
        filled, most = 0, min(_BATCH_VALUES, self._room // 4)
        for chunk in data.chunks.mine:
            filled += chunk.size * self.features
            if filled > most and self._batches[-1]:
                self._batches.append([])
                filled = chunk.size * self.features
            self._batches[-1].append(chunk)
        self._resident: dict[int, tuple[Any, Any]] = {}

    def search(self, weights: Array, expected_rows: int) -> Search:
        return GpuSearch(weights, self.metric, expected_rows)

    def _integer_sums(self, search: Any, numbers: Array | None) -> Array:
        totals = torch.zeros(self.totals_size, dtype=torch.int64, device=card())
        for _, rows, weights in self._each(numbers):
            (nodes,) = search.find_on_card(rows, distance=False, second=False)
            with launching:
                kernels.add_rows[triton.cdiv(len(rows), _ROWS), triton.cdiv(self.features, _STEP)](
                    *(
                        rows,
                        nodes,
                        weights,
                        self._units,
                        *self.split(totals),
                        len(rows),
                        self.features,
                    ),
                    *(self.data.is_weighted, self.count_columns > 1, _ROWS, _STEP),
                    enable_fp_fusion=False,  # rounds as the CPU does
                )
        return totals.cpu().numpy()

    def visit(self, search: Any, look: Callable[[Chunk, Pick, Nearest], None]) -> None:
        for chunks, rows, _ in self._each(None):
            own = rows[:, : search.weights.shape[1]].contiguous()  # less what `supervise` added
            found = search.download(search.find_on_card(own, distance=True, second=True))
            parts = (np.split(array, _ends(chunks)[:-1]) for array in found)
            for chunk, *part in zip(chunks, *parts, strict=True):
                look(chunk, slice(0, chunk.size), Nearest(*part))

    def _each(self, numbers: Array | None) -> Iterator[tuple[list[Chunk], Any, Any]]:
        """Each batch of chunks, with its rows and their weights on the card."""
        picks = {} if numbers is None else dict(self.data.chunks.parts(numbers))
        for number, chunks in enumerate(filter(None, self._batches)):
            rows, weights = self._resident.get(number) or self._uploaded(chunks)
            if number not in self._resident and rows.numel() <= self._room:
                self._resident[number] = rows, weights
                self._room -= rows.numel()
            if numbers is not None:  # never with weights
                places = [
                    picks[c] + end - c.size
                    for c, end in zip(chunks, _ends(chunks), strict=True)
                    if c in picks
                ]
                rows = rows[upload(np.concatenate([np.empty(0, int), *places]))]
            yield chunks, rows, weights

    def _uploaded(self, chunks: list[Chunk]) -> tuple[Any, Any]:
        ends = _ends(chunks)
        rows = torch.empty((ends[-1], self.features), dtype=torch.float32, device=card())

        def copy(at: int) -> None:
            rows[ends[at] - chunks[at].size : ends[at]].copy_(on_host(chunks[at].rows()))

        run_all(copy, range(len(chunks)))
        weights = [self.data.weights(chunk, slice(None)) for chunk in chunks]
        return rows, upload(np.concatenate(weights)) if self.data.is_weighted else self._units


def _ends(chunks: list[Chunk]) -> list[int]:
    return list(np.cumsum([chunk.size for chunk in chunks]).tolist())
