"""The search on the card: screen whole tiles of nodes, then settle the tiles that could win."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch
import triton

from somcli.dataset.chunks import dense
from somcli.gpu import kernels
from somcli.gpu.card import card, free_bytes, launching, upload
from somcli.kernels.layout import CORRELATION, COSINE, EUCLIDEAN, FLAT, MANHATTAN, Array, Nearest
from somcli.parallel import spans
from somcli.search.codebook import compact_order, middle_of, unit_vectors
from somcli.search.cpu import Search, blank

TILE = 64
_SCREENED_ROWS, _SETTLED_ROWS = 128, 32
_WORTH_SCREENING = 2e9  # rows x weights; less is quicker to settle outright
_WORTH_ORDERING = 1e10  # rows x nodes
_MOST_PAIRS = 2**28  # of a row and a tile, at once
_BYTES_A_PAIR = 100  # if every pair had to be settled
_RANGE = 2.0**10  # nodes are scaled to this, well inside float16 at both ends
_HALF_ERROR, _HALF_FLOOR, _FLOAT_ERROR = 2.0**-11, 2.0**-25, 2.0**-24


class GpuSearch(Search):
    def __init__(self, weights: Array, metric: int, expected_rows: int) -> None:
        super().__init__(weights, metric, expected_rows)
        count, features = self.weights.shape
        self._tiles, self._nodes = triton.cdiv(count, TILE), upload(self.weights)
        self._numbers = torch.full(
            (self._tiles * TILE,), kernels.NOBODY, dtype=torch.int32, device=card()
        )
        self._order = torch.arange(count, device=card())
        if expected_rows * count > _WORTH_ORDERING:  # near ties then fall in fewer tiles
            self._order = upload(compact_order(self.weights))
        self._numbers[:count] = self._order
        self._columns = self._nodes.new_zeros((features, self._tiles * TILE))
        self._columns[:, :count] = self._nodes[self._order].T

    def find(
        self, rows: Any, *, distance: bool = True, second: bool = False, hints: Any = None
    ) -> Nearest:
        return self.download(
            self.find_on_card(upload(dense(rows)), distance=distance, second=second)
        )

    def find_all(self, rows: Any) -> Nearest:
        return self.find(rows, second=True)

    def download(self, found: tuple[Any, ...]) -> Nearest:
        arrays = [tensor.cpu().numpy() for tensor in found]
        return Nearest(*arrays, *blank(0, distance=False, second=False)[len(arrays) :])

    def find_on_card(self, rows: Any, *, distance: bool, second: bool) -> tuple[Any, ...]:
        """The node, and if asked the distance and the second node."""
        pairs = len(rows) * self._tiles
        most = min(_MOST_PAIRS, free_bytes() // _BYTES_A_PAIR) if pairs > 2**20 else 2**20
        with launching, torch.cuda.device_of(rows):
            parts = [
                self._leaders(rows[span], 1 + second)
                for span in spans(len(rows), most // self._tiles + 1) or [slice(0)]
            ]
            measured, *nodes = (torch.cat(part) for part in zip(*parts, strict=True))
            features = rows.shape[1]
            present = features - rows.isnan().sum(1)
            nodes = [
                node.masked_fill((node == kernels.NOBODY) | (present == 0), -1) for node in nodes
            ]
            if not (distance or second):
                return (nodes[0],)
            if self.metric <= MANHATTAN:
                measured = measured * (features / present.double())
            measured = measured.sqrt() if self.metric == EUCLIDEAN else measured
            return nodes[0], measured.masked_fill(nodes[0] < 0, math.nan), *nodes[1:]

    def _leaders(self, rows: Any, ranks: int) -> tuple[Any, ...]:
        """The least measure of each row, then its nodes in order."""
        pair_rows, blocks = self._pairs(rows, ranks)
        measures = torch.empty(ranks * len(pair_rows), dtype=torch.float64, device=card())
        winners = torch.empty(len(measures), dtype=torch.int32, device=card())
        kernels.settle[(len(blocks),)](
            *(rows, self._columns, self._numbers, pair_rows, blocks, measures, winners),
            *(len(pair_rows), rows.shape[1], self._columns.shape[1], FLAT),
            *(self.metric, _SETTLED_ROWS, TILE, ranks),
        )
        pair_rows, leaders = pair_rows.repeat(ranks), []
        for rank in range(ranks):  # the least is the same in any order, so runs repeat
            least = measures.new_full((len(rows),), math.inf).scatter_reduce_(
                0, pair_rows, measures, "amin"
            )
            tied = winners.masked_fill(
                (measures != least[pair_rows]) | measures.isinf(), kernels.NOBODY
            )
            node = winners.new_full((len(rows),), kernels.NOBODY).scatter_reduce_(
                0, pair_rows, tied, "amin"
            )
            leaders += [node] if rank else [least, node]
            if rank + 1 < ranks:
                measures = measures.masked_fill(winners == node[pair_rows], math.inf)
        return tuple(leaders)

    def _pairs(self, rows: Any, ranks: int) -> tuple[Any, Any]:
        """The rows that each tile must settle, tile after tile, and those cut into blocks."""
        has_screen = self.metric == EUCLIDEAN or self.metric >= COSINE
        if has_screen and len(rows) * self.weights.size > _WORTH_SCREENING:
            pairs = self._screened(rows, ranks).ravel().nonzero()[:, 0]
            starts = torch.arange(self._tiles + 1, device=card()) * len(rows)
            pair_rows, bounds = pairs % len(rows), torch.searchsorted(pairs, starts).cpu().numpy()
        else:
            pair_rows = torch.arange(len(rows), device=card()).repeat(self._tiles)
            bounds = np.arange(self._tiles + 1) * len(rows)
        sizes = -(-np.diff(bounds) // _SETTLED_ROWS)
        shifts = bounds[:-1] - (np.cumsum(sizes) - sizes) * _SETTLED_ROWS
        by_tile = upload(np.stack([np.arange(self._tiles), shifts, bounds[1:], sizes], axis=1))
        blocks = by_tile[:, :3].repeat_interleave(by_tile[:, 3], 0, output_size=int(sizes.sum()))
        blocks[:, 1] += torch.arange(len(blocks), device=card()) * _SETTLED_ROWS
        return pair_rows, blocks

    @cached_property
    def _screen_book(self) -> tuple[Any, ...]:
        """The origin and gain, then -2 w in float16, |w|², and each tile's error bound."""
        count, features = self.weights.shape
        source, points, extra = self.weights, self._nodes, 0.0
        if self.metric >= COSINE:
            source, flat = unit_vectors(self.weights, self.metric)
            points, extra = upload(source), upload(flat)[self._order].double()
        origin = upload(middle_of(source))
        points = points[self._order] - origin
        gain = _RANGE / points.abs().max().clamp_min(1e-30)
        points = points * gain
        width = (
            max(16, triton.next_power_of_2(features))
            if features < 64
            else triton.cdiv(features, 64) * 64
        )
        halves = points.new_zeros((self._tiles * TILE, width), dtype=torch.float16)
        halves[:count, :features] = -2 * points
        sizes = points.new_zeros(self._tiles * TILE)
        sizes[:count] = (points * points).sum(1) + extra * gain * gain
        longest = sizes.view(-1, TILE).amax(1).sqrt()
        sizes[count:] = math.inf
        # Tensor cores truncate as they add, so each addition is allowed four times the usual error.
        relative = 2.01 * _HALF_ERROR + 4 * (width + 8) * _FLOAT_ERROR
        floor = 2 * math.sqrt(width) * _HALF_FLOOR
        errors = [2 * relative * longest + floor, longest * (floor + 8 * _FLOAT_ERROR * longest)]
        return origin, gain, halves, sizes.float(), torch.stack(errors, 1).float()

    def _screened(self, rows: Any, ranks: int) -> Any:
        """(tiles, rows): whether the tile could hold a leader. It could for a row with gaps."""
        origin, gain, nodes, sizes, errors = self._screen_book
        if self.metric >= COSINE:
            rows = rows.double()
            rows = rows - rows.mean(1, keepdim=True) * (self.metric == CORRELATION)
            rows = rows / rows.norm(dim=1, keepdim=True)
        moved = ((rows - origin) * gain).float()
        lengths = moved.norm(dim=1)
        halves = nodes.new_zeros((len(rows), nodes.shape[1]))
        halves[:, : rows.shape[1]] = moved
        lower = lengths.new_empty((self._tiles, len(rows)))
        bars = torch.empty_like(lengths)
        kernels.screen[(triton.cdiv(len(rows), _SCREENED_ROWS),)](
            *(halves, lengths, nodes, sizes, errors, lower, bars, len(rows), self._tiles),
            *(nodes.shape[1], min(nodes.shape[1], 64), _SCREENED_ROWS, TILE, ranks > 1),
        )
        fits = moved.abs().amax(1) < torch.finfo(torch.float16).max
        return (lower > bars.masked_fill_(~fits, math.inf)).logical_not_()
