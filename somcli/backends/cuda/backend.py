"""The one pass, on the card. Rows stay there if they fit, and otherwise stream through."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import triton

from somcli.backends.base import Backend, Look
from somcli.backends.cuda import kernels
from somcli.backends.cuda.card import card, launching, on_host, upload, usable_bytes
from somcli.backends.cuda.search import CudaSearch
from somcli.core.arrays import Array, dense
from somcli.core.metric import Metric
from somcli.core.threads import run_all
from somcli.dataset.chunks import Chunk
from somcli.dataset.dataset import Dataset
from somcli.kernels.layout import Nearest
from somcli.lattice import Lattice

_RESIDENT_SHARE = 0.4  # of the card's free memory; the search needs the rest
_BATCH_VALUES = 2**28
_ROWS, _STEP = 32, 32


class CudaBackend(Backend):
    search_type = CudaSearch

    def __init__(self, data: Dataset, metric: Metric, lattice: Lattice) -> None:
        super().__init__(data, metric, lattice)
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

    def assign(self, look: Look) -> None:
        search: Any = self.search(self.data.count)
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
            if (
                sum(held.numel() for held, _ in self._resident.values()) + rows.numel()
                <= self._room
            ):
                self._resident[number] = rows, weights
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
            rows[ends[at] - chunks[at].size : ends[at]].copy_(on_host(dense(chunks[at].rows())))

        run_all(copy, range(len(chunks)))
        weights = [self.data.weights(chunk, slice(None)) for chunk in chunks]
        return rows, upload(np.concatenate(weights)) if self.data.is_weighted else self._units


def _ends(chunks: list[Chunk]) -> list[int]:
    return list(np.cumsum([chunk.size for chunk in chunks]).tolist())
