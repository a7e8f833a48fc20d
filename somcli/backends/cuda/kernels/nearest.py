"""Each row's nearest nodes by true distances: among those that the screen listed, or among all.

Both kernels write (RANKS, stride) of nodes and of distances, each for its own rows.
"""

import triton
import triton.language as tl

from somcli.backends.cuda.kernels.blocks import block, mine
from somcli.backends.cuda.kernels.distance import INF, count_present, distance_of, measure
from somcli.backends.cuda.kernels.screen import TILE, UNUSED

ROWS, _NODES = block(8), tl.constexpr(16)


@triton.jit
def _none_yet(RANKS: tl.constexpr) -> tl.tuple:
    """The least measures, and their nodes. The numbers differ, so that one is always the worst."""
    nodes = tl.full([ROWS, RANKS], UNUSED, tl.int32) - tl.arange(0, RANKS)[None, :]
    return tl.full([ROWS, RANKS], INF, tl.float64), nodes


@triton.jit
def _admit(best: tl.tensor, nodes: tl.tensor, measured: tl.tensor, numbers: tl.tensor) -> tl.tuple:
    """Nearer nodes take the places of the worst. A tie goes to the lower number."""
    for _ in range(min(best.shape[1], measured.shape[1])):
        least, worst = tl.min(measured, 1)[:, None], tl.max(best, 1)[:, None]
        comes = tl.min(tl.where(measured == least, numbers, UNUSED), 1)[:, None]
        goes = tl.max(tl.where(best == worst, nodes, -1), 1)[:, None]
        is_nearer = (least < worst) | ((least == worst) & (least < INF) & (comes < goes))
        best = tl.where(is_nearer & (nodes == goes), least, best)
        nodes = tl.where(is_nearer & (nodes == goes), comes, nodes)
        measured = tl.where(numbers == comes, INF, measured)
    return best, nodes


@triton.jit
def _record(
    best: tl.tensor,
    nodes: tl.tensor,
    distances: tl.tensor,
    node_at: tl.tensor,
    distance_at: tl.tensor,
    stride: tl.tensor,
    is_own: tl.tensor,
) -> None:
    """In order, with -1 and NaN where there is no node."""
    a, b = best[:, :, None], best[:, None, :]
    follows = (a > b) | ((a == b) & (nodes[:, :, None] > nodes[:, None, :]))
    place, is_found = tl.sum(follows.to(tl.int64), 2) * stride, best < INF
    tl.store(node_at[:, None] + place, tl.where(is_found, nodes, -1), mask=is_own[:, None])
    distances = tl.where(is_found, distances, float("nan"))
    tl.store(distance_at[:, None] + place, distances, mask=is_own[:, None])


@triton.jit(do_not_specialize=["count", "features", "stride", "room"])
def among_listed(
    rows: tl.tensor,
    weights: tl.tensor,
    out_nodes: tl.tensor,
    out_distances: tl.tensor,
    numbers: tl.tensor,
    listed: tl.tensor,
    thresholds: tl.tensor,
    listed_tiles: tl.tensor,
    listed_lowers: tl.tensor,
    listed_pairs: tl.tensor,
    count: tl.tensor,
    features: tl.tensor,
    stride: tl.tensor,
    room: tl.tensor,
    METRIC: tl.constexpr,
    RANKS: tl.constexpr,
) -> None:
    """At each step a row measures its next pair of nodes. The last entries are the likeliest."""
    row = tl.minimum(mine(ROWS), count - 1)
    x_at, threshold = (rows + row * features)[:, None, None], tl.load(thresholds + row)
    is_own = tl.load(listed + row) <= room
    entries = tl.load(listed + row, mask=is_own, other=0)
    tile, pairs = tl.zeros([ROWS], tl.int32), tl.zeros([ROWS], tl.int32)
    best, nodes = _none_yet(RANKS)
    while tl.max(((entries > 0) | (pairs != 0)).to(tl.int32)) > 0:
        moves_on = (pairs == 0) & (entries > 0)
        entries -= moves_on.to(tl.int32)
        at = row * room + entries
        moves_on &= tl.load(listed_lowers + at, mask=moves_on, other=0) <= threshold
        tile = tl.where(moves_on, tl.load(listed_tiles + at, mask=moves_on, other=0), tile)
        pairs |= tl.load(listed_pairs + at, mask=moves_on, other=0)
        if tl.max((pairs != 0).to(tl.int32)) > 0:
            bit = pairs & -pairs
            pair = ((bit.to(tl.float32).to(tl.int32, bitcast=True) >> 23) & 255) - 127  # its log
            lanes = (tile * TILE + 2 * pair)[:, None] + tl.arange(0, 2)[None, :]
            number = tl.load(numbers + lanes, mask=(bit != 0)[:, None], other=UNUSED)
            w_at = weights + tl.where(number == UNUSED, 0, number).to(tl.int64) * features
            measured = measure(x_at, w_at[:, :, None], features, METRIC)
            best, nodes = _admit(best, nodes, tl.where(number == UNUSED, INF, measured), number)
            pairs ^= bit
    distances = distance_of(best, features, features, METRIC)
    _record(best, nodes, distances, out_nodes + row, out_distances + row, stride, is_own)


@triton.jit(do_not_specialize=["count", "features", "stride", "room", "node_count"])
def among_all(
    rows: tl.tensor,
    weights: tl.tensor,
    out_nodes: tl.tensor,
    out_distances: tl.tensor,
    listed: tl.tensor,
    count: tl.tensor,
    features: tl.tensor,
    stride: tl.tensor,
    room: tl.tensor,
    node_count: tl.tensor,
    METRIC: tl.constexpr,
    RANKS: tl.constexpr,
) -> None:
    """For the rows whose lists have overflowed, or for every row if there are none."""
    row = tl.minimum(mine(ROWS), count - 1)
    is_own = row >= 0 if listed is None else tl.load(listed + row) > room
    if tl.max(is_own.to(tl.int32)) > 0:
        x_at = (rows + row * features)[:, None, None]
        present = count_present(x_at, features)
        best, nodes = _none_yet(RANKS)
        for first in range(0, node_count, _NODES):
            number = first + tl.arange(0, _NODES)[None, :]
            w_at = weights + tl.minimum(number, node_count - 1).to(tl.int64) * features
            measured = measure(x_at, w_at[:, :, None], features, METRIC)
            measured = tl.where((number < node_count) & (present > 0), measured, INF)
            best, nodes = _admit(best, nodes, measured, number)
        distances = distance_of(best, present, features, METRIC)
        _record(best, nodes, distances, out_nodes + row, out_distances + row, stride, is_own)
