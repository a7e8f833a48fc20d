"""The search on the card: screen every node, then recheck those that could be nearest."""

from functools import lru_cache

import numpy as np
import torch
import triton

from somcli.backends.cpu.codebook import compact_order
from somcli.backends.cuda.card import launch
from somcli.backends.cuda.kernels import recheck, screen
from somcli.backends.cuda.memory import CardMemory, usable_bytes
from somcli.backends.search import Search
from somcli.core.arrays import Array, DeviceArray, RowBlock, dense, spans
from somcli.core.metric import Metric
from somcli.kernels.layout import Nearest
from somcli.lattice import Lattice

_TILE = screen.TILE.value
_MOST_LISTED = 256  # tiles for a row
_memory = CardMemory()


class CudaSearch(Search):
    def __init__(
        self,
        weights: Array | DeviceArray,
        metric: Metric,
        expected_rows: int,
        lattice: Lattice | None = None,
    ) -> None:
        self._metric, nodes = metric, _memory.place(weights).double()
        members, self._numbers = _tiles_on(lattice) if lattice else _tiles(weights)
        self._tiles, self._columns = len(members) // _TILE, nodes.T.index_select(1, members)
        self._room = min(self._tiles, _MOST_LISTED) if metric.norm == 2 else 0
        if self._room:
            self._lay_out(nodes, members)

    def find(self, rows: RowBlock, *, distance: bool = True, second: bool = False) -> Nearest:
        rows = rows if isinstance(rows, torch.Tensor) else dense(rows)
        nodes, distances = self.find_on_card(_memory.place(rows), 1 + second)
        nodes, distances = _memory.fetch(nodes), _memory.fetch(distances[0])
        return Nearest(nodes[0], distances, nodes[1:].ravel())

    def find_few(self, rows: Array, count: int) -> tuple[Array, Array]:
        found = self.find_on_card(_memory.place(rows), triton.next_power_of_2(count))
        nodes, distances = (_memory.fetch(part[:count].T.contiguous()) for part in found)
        return nodes, distances

    def find_on_card(self, rows: DeviceArray, ranks: int) -> tuple[DeviceArray, DeviceArray]:
        """(ranks, rows) of nodes and of distances. `ranks` is a power of two."""
        count, features = rows.shape
        nodes, distances = (_memory.empty((ranks, count), kind) for kind in ("int32", "float64"))
        bytes_a_row = 4 * self._tiles + 12 * self._room + 32 * features
        for span in spans(count, usable_bytes() // 8 // bytes_a_row + 1):
            some = rows[span]
            launch(
                recheck.recheck,
                [(len(some), recheck.ROWS)],
                *(some, self._columns, self._numbers, *self._lists(some, ranks)),
                *(nodes[:, span], distances[:, span]),
                *(len(some), features, self._tiles, self._room, count, self._metric.code, ranks),
            )
        return nodes, distances

    def _lay_out(self, nodes: DeviceArray, members: DeviceArray) -> None:
        is_angular, features = self._metric.is_angular, nodes.shape[1]
        points, lack_direction = self._metric.directions(nodes) if is_angular else (nodes, None)
        step = min(max(triton.next_power_of_2(features), 16), 64)
        width = triton.cdiv(features, step) * step
        few = points[:: len(points) // 16 + 1].sort(0).values
        origin = few[len(few) // 2].float()  # a median, which no stray node moves
        self._width, self._step = width, step
        self._frame = origin, (points - origin).abs().max()
        self._centres = _memory.empty((self._tiles, width), "float32")
        self._laid_out = (
            _memory.empty((len(members), width), "float16"),
            _memory.empty((len(members),), "float32"),
            _memory.empty((self._tiles, 2), "float32"),
        )
        launch(
            screen.lay_out,
            [(len(members), screen.TILE)],
            *(points, lack_direction, members, self._numbers, *self._frame, self._centres),
            *(*self._laid_out, features, width, step),
        )

    def _packed(self, rows: DeviceArray) -> tuple[DeviceArray, ...]:
        points = self._metric.directions(rows.double())[0] if self._metric.is_angular else rows
        packed = (
            _memory.empty((len(rows), self._width), "float16"),
            _memory.empty((len(rows),), "float32"),
            _memory.empty((self._tiles, len(rows)), "float32"),
        )
        launch(
            screen.pack_rows,
            [(len(rows), screen.ROWS)],
            *(points, *self._frame, self._centres, *packed, *rows.shape, self._tiles, self._width),
        )
        return packed

    def _lists(self, rows: DeviceArray, ranks: int) -> list[DeviceArray]:
        """What `screen` writes. Under a metric with no screen, every row's list overflows."""
        count = len(rows)
        lists = [_memory.empty((count,), kind) for kind in ("int32", "float32")]
        lists += [_memory.empty((count, self._room), k) for k in ("int32", "float32", "int32")]
        if not self._room:
            lists[0].fill_(1)
            return lists
        launch(
            screen.screen,
            [(count, screen.ROWS)],
            *(*self._packed(rows), *self._laid_out, *lists),
            *(count, self._tiles, self._room, self._width, self._step, ranks),
            fused=True,
        )
        return lists


def _tiles(points: Array) -> tuple[DeviceArray, DeviceArray]:
    """The node in each lane, with the last tile filled up by a repeat and then by UNUSED.

    A tile's nodes lie close together. The tiles are shuffled, so that few beat all before them.
    """
    order = compact_order(np.ascontiguousarray(points, float))
    padding = 0, -len(order) % _TILE
    turns = np.random.default_rng(0).permutation(triton.cdiv(len(order), _TILE))
    members = np.pad(order, padding, "edge").astype(np.int64)
    numbers = np.pad(order, padding, constant_values=screen.UNUSED.value)
    members, numbers = (lanes.reshape(-1, _TILE)[turns].ravel() for lanes in (members, numbers))
    return _memory.place(members), _memory.place(numbers)


@lru_cache(1)
def _tiles_on(lattice: Lattice) -> tuple[DeviceArray, DeviceArray]:
    """Neighbours on a map are alike, so the same tiles serve every epoch."""
    return _tiles(lattice.positions)
