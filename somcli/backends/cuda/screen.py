"""Nodes in tiles, laid out for the screen on tensor cores."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import triton

from somcli.backends.cpu.codebook import compact_order
from somcli.backends.cuda.card import launch
from somcli.backends.cuda.kernels import screen
from somcli.backends.cuda.memory import MEMORY
from somcli.core.arrays import Array, DeviceArray
from somcli.core.metric import Metric
from somcli.lattice import Lattice

_TILE = screen.TILE.value
_MOST_LISTED = 256  # tiles for a row


class Tiles(NamedTuple):
    """The node in each lane. They differ only in the padding of one tile."""

    members: DeviceArray  # with a repeat
    numbers: DeviceArray  # with UNUSED


def tiles_of(points: Array) -> Tiles:
    """A tile's nodes lie close together. The tiles are shuffled, so that few beat all before."""
    order = compact_order(np.ascontiguousarray(points, float))
    padding = 0, -len(order) % _TILE
    turns = np.random.default_rng(0).permutation(triton.cdiv(len(order), _TILE))
    members = np.pad(order, padding, "edge").astype(np.int64)
    numbers = np.pad(order, padding, constant_values=screen.UNUSED.value)
    return Tiles(*(MEMORY.place(a.reshape(-1, _TILE)[turns].ravel()) for a in (members, numbers)))


@lru_cache(1)
def tiles_on(lattice: Lattice) -> Tiles:
    """Neighbours on a map are alike, so the same tiles serve every epoch."""
    return tiles_of(lattice.positions)


class Screen:
    def __init__(self, weights: DeviceArray, metric: Metric, tiles: Tiles) -> None:
        features, lanes = weights.shape[1], len(tiles.members)
        self.tiles, self._metric, self._count = tiles, metric, lanes // _TILE
        self.room = min(self._count, _MOST_LISTED)
        self.bytes_a_row = 4 * self._count + 12 * self.room + 32 * features
        self._step = min(max(triton.next_power_of_2(features), 16), 64)
        self._width = triton.cdiv(features, self._step) * self._step
        points, lack_direction = (
            metric.directions(weights) if metric.is_angular else (weights, None)
        )
        few = points[:: len(points) // 16 + 1].sort(0).values
        origin = few[len(few) // 2].float()  # a median, which no stray node moves
        self._frame = origin, (points - origin).abs().max()
        self._centres = MEMORY.empty((self._count, self._width), "float32")
        self._laid_out = (
            MEMORY.empty((lanes, self._width), "float16"),
            MEMORY.empty((lanes,), "float32"),
            MEMORY.empty((self._count, 2), "float32"),
        )
        launch(
            screen.lay_out,
            [(lanes, screen.TILE)],
            *(points, lack_direction, *tiles, *self._frame, self._centres, *self._laid_out),
            *(features, self._width, self._step),
        )

    def lists(self, rows: DeviceArray, ranks: int) -> list[DeviceArray]:
        """Each row's count of entries and its threshold, and the three parts of the entries."""
        count, work = len(rows), [(len(rows), screen.ROWS)]
        points = self._metric.directions(rows.double())[0] if self._metric.is_angular else rows
        packed = (
            MEMORY.empty((count, self._width), "float16"),
            MEMORY.empty((count,), "float32"),
            MEMORY.empty((self._count, count), "float32"),
        )
        lists = [MEMORY.empty((count,), kind) for kind in ("int32", "float32")]
        lists += [MEMORY.empty((count, self.room), kind) for kind in ("int32", "float32", "int32")]
        launch(
            screen.pack_rows,
            work,
            *(points, *self._frame, self._centres, *packed, *rows.shape, self._count, self._width),
        )
        launch(
            screen.screen,
            work,
            *(*packed, *self._laid_out, *lists),
            *(count, self._count, self.room, self._width, self._step, ranks),
            fused=True,
        )
        return lists
