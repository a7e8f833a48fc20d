"""The search on the card: screen whole tiles of nodes, then recheck the tiles that could win."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch
import triton

from somcli.backends.cpu.codebook import compact_order
from somcli.backends.cpu.search import blank
from somcli.backends.cuda import kernels
from somcli.backends.cuda.card import card, launching, upload, usable_bytes
from somcli.backends.cuda.screen import TILE, Screen
from somcli.backends.search import Search
from somcli.core.arrays import Array, RowBlock, dense, spans
from somcli.core.metric import FLAT, Metric
from somcli.kernels.layout import Nearest

_RECHECKED_ROWS = 32
_WORTH_SCREENING = 2e9  # rows x weights; less is quicker to recheck outright
_WORTH_ORDERING = 1e10  # rows x nodes
_MOST_PAIRS = 2**28  # of a row and a tile, at once
_BYTES_A_PAIR = 100  # if every pair had to be rechecked


class CudaSearch(Search):
    def __init__(self, weights: Array, metric: Metric, expected_rows: int) -> None:
        super().__init__(weights, metric, expected_rows)
        count, features = self.weights.shape
        self._tiles, self._nodes = triton.cdiv(count, TILE), upload(self.weights)
        self._numbers = torch.full(
            (self._tiles * TILE,), kernels.UNUSED, dtype=torch.int32, device=card()
        )
        self._order = torch.arange(count, device=card())
        if expected_rows * count > _WORTH_ORDERING:  # near ties then fall in fewer tiles
            self._order = upload(compact_order(self.weights))
        self._numbers[:count] = self._order
        self._columns = self._nodes.new_zeros((features, self._tiles * TILE))
        self._columns[:, :count] = self._nodes[self._order].T

    def find(self, rows: RowBlock, *, distance: bool = True, second: bool = False) -> Nearest:
        return self.download(self.find_on_card(upload(dense(rows)), distance=True, second=second))

    def download(self, found: tuple[Any, ...]) -> Nearest:
        arrays = [tensor.cpu().numpy() for tensor in found]
        return Nearest(*arrays, *blank(0, distance=False, second=False)[len(arrays) :])

    def find_on_card(self, rows: Any, *, distance: bool, second: bool) -> tuple[Any, ...]:
        """The node; with the distance and the second node if asked, or if a row may be empty."""
        most = min(_MOST_PAIRS, usable_bytes() // 2 // _BYTES_A_PAIR)
        with launching, torch.cuda.device_of(rows):
            parts = [
                self._nearest(rows[span], 1 + second)
                for span in spans(len(rows), most // self._tiles + 1) or [slice(0)]
            ]
            measured, *nodes = (
                parts[0] if len(parts) == 1 else map(torch.cat, zip(*parts, strict=True))
            )
            nodes = [node.masked_fill_(node == kernels.UNUSED, -1) for node in nodes]
            if not (distance or second):
                return (nodes[0],)
            present = (rows == rows).sum(1, dtype=torch.float64)
            nodes = [node.masked_fill_(present == 0, -1) for node in nodes]
            if self.metric.is_additive:
                measured *= rows.shape[1] / present
            measured = measured.sqrt_() if self.metric is Metric.EUCLIDEAN else measured
            return nodes[0], measured.masked_fill_(nodes[0] < 0, math.nan), *nodes[1:]

    def _nearest(self, rows: Any, ranks: int) -> tuple[Any, ...]:
        """The least measure of each row, then its nodes in order."""
        pair_rows, blocks = self._pairs(rows, ranks)
        measures = torch.empty(ranks * len(pair_rows), dtype=torch.float64, device=card())
        winners = torch.empty(len(measures), dtype=torch.int32, device=card())
        kernels.recheck[(len(blocks),)](
            *(rows, self._columns, self._numbers, pair_rows, blocks, measures, winners),
            *(len(pair_rows), rows.shape[1], self._columns.shape[1], FLAT),
            *(self.metric.code, _RECHECKED_ROWS, TILE, ranks),
            enable_fp_fusion=True,
        )
        pair_rows, nearest = pair_rows.expand(ranks, -1).ravel(), []
        for rank in range(ranks):  # the least is the same in any order, so runs repeat
            least = measures.new_full((len(rows),), math.inf).scatter_reduce_(
                0, pair_rows, measures, "amin"
            )
            tied = winners.masked_fill(measures != least[pair_rows], kernels.UNUSED)
            node = winners.new_full((len(rows),), kernels.UNUSED).scatter_reduce_(
                0, pair_rows, tied, "amin"
            )
            nearest += [node] if rank else [least, node]
            if rank + 1 < ranks:
                taken = winners == node[pair_rows]
                measures.masked_fill_(taken, math.inf)
                winners.masked_fill_(taken, kernels.UNUSED)
        return tuple(nearest)

    def _pairs(self, rows: Any, ranks: int) -> tuple[Any, Any]:
        """The rows that each tile must recheck, tile after tile, and those cut into blocks."""
        has_screen = self.metric.norm == 2
        if has_screen and len(rows) * self.weights.size > _WORTH_SCREENING:
            pairs = (
                self._tensor_screen.could_win(self._directions(rows), ranks).ravel().nonzero()[:, 0]
            )
            starts = torch.arange(self._tiles + 1, device=card()) * len(rows)
            pair_rows, bounds = pairs % len(rows), torch.searchsorted(pairs, starts).cpu().numpy()
        else:
            pair_rows = torch.arange(len(rows), device=card()).repeat(self._tiles)
            bounds = np.arange(self._tiles + 1) * len(rows)
        sizes = -(-np.diff(bounds) // _RECHECKED_ROWS)
        shifts = bounds[:-1] - (np.cumsum(sizes) - sizes) * _RECHECKED_ROWS
        by_tile = upload(np.stack([np.arange(self._tiles), shifts, bounds[1:], sizes], axis=1))
        blocks = by_tile[:, :3].repeat_interleave(by_tile[:, 3], 0, output_size=int(sizes.sum()))
        blocks[:, 1] += torch.arange(len(blocks), device=card()) * _RECHECKED_ROWS
        return pair_rows, blocks

    def _directions(self, rows: Any) -> Any:
        if not self.metric.is_angular:
            return rows
        rows = rows.double()
        rows = rows - rows.mean(1, keepdim=True) * self.metric.is_centred
        return rows / rows.norm(dim=1, keepdim=True)

    @cached_property
    def _tensor_screen(self) -> Screen:
        source, extra = self._nodes, None
        if self.metric.is_angular:
            source, extra = map(upload, self.metric.directions(self.weights))
        return Screen(source[self._order], None if extra is None else extra[self._order])
