"""True distances in float64, to the nodes that the screen has listed."""

import triton
import triton.language as tl

from somcli.backends.cuda.kernels.blocks import block, mine
from somcli.backends.cuda.kernels.screen import INF, TILE, UNUSED
from somcli.core.metric import FLAT
from somcli.kernels import layout

ROWS = block(16)
_EUCLIDEAN, _MANHATTAN = tl.constexpr(layout.EUCLIDEAN), tl.constexpr(layout.MANHATTAN)
_COSINE, _CORRELATION = tl.constexpr(layout.COSINE), tl.constexpr(layout.CORRELATION)
_FLAT = tl.constexpr(FLAT)


@triton.jit
def _pair(x_at: tl.tensor, w_at: tl.tensor, wanted: tl.tensor) -> tl.tensor:
    """One feature of the rows and of their nodes, both 0 where a row lacks it, and where not."""
    x = tl.load(x_at).to(tl.float64)[:, None]
    return tl.where(x == x, x, 0), tl.load(w_at, mask=wanted & (x == x), other=0), x == x


@triton.jit
def _angles(
    x_at: tl.tensor,
    w_at: tl.tensor,
    wanted: tl.tensor,
    present: tl.tensor,
    features: tl.tensor,
    stride: tl.tensor,
    CENTRED: tl.constexpr,
) -> tl.tensor:
    """1 - cos or 1 - r over the present values, as `distance._angle` has it."""
    x_mean, w_mean = tl.zeros([ROWS, 1], tl.float64), tl.zeros([ROWS, TILE], tl.float64)
    if CENTRED:
        for k in range(features):
            x, w, _ = _pair(x_at + k, w_at + k * stride, wanted)
            x_mean, w_mean = x_mean + x, w_mean + w
        x_mean, w_mean = x_mean / present[:, None], w_mean / present[:, None]
    xx, xw = tl.zeros([ROWS, 1], tl.float64), tl.zeros([ROWS, TILE], tl.float64)
    ww = tl.zeros([ROWS, TILE], tl.float64)
    for k in range(features):
        x, w, counts = _pair(x_at + k, w_at + k * stride, wanted)
        a, b = tl.where(counts, x - x_mean, 0), tl.where(counts, w - w_mean, 0)
        xx, xw, ww = xx + a * a, xw + a * b, ww + b * b
    is_flat = ww <= w_mean * w_mean * features * _FLAT
    angle = tl.maximum(1 - xw / tl.sqrt(tl.where(is_flat | (xx == 0), 1, xx * ww)), 0)
    return tl.where(xx > 0, tl.where(is_flat, 1, angle), INF)


@triton.jit
def _norms(
    x_at: tl.tensor,
    w_at: tl.tensor,
    wanted: tl.tensor,
    features: tl.tensor,
    stride: tl.tensor,
    METRIC: tl.constexpr,
) -> tl.tensor:
    """As `distance.measure` has them."""
    measured = tl.zeros([ROWS, TILE], tl.float64)
    for k in tl.range(features, loop_unroll_factor=4):
        x, w, _ = _pair(x_at + k, w_at + k * stride, wanted)
        apart = x - w
        if METRIC == _EUCLIDEAN:
            measured += apart * apart
        elif METRIC == _MANHATTAN:
            measured += tl.abs(apart)
        else:
            measured = tl.maximum(measured, tl.abs(apart))
    return measured


@triton.jit
def _merged(
    old: tl.tensor, old_nodes: tl.tensor, new: tl.tensor, new_nodes: tl.tensor, RANKS: tl.constexpr
) -> tl.tensor:
    """The least RANKS of both sets of measures in order, and their nodes. Lower nodes win ties."""
    measures, nodes = old, old_nodes
    for rank in range(RANKS):
        least = tl.minimum(tl.min(old, 1), tl.min(new, 1))[:, None]
        among_old = tl.min(tl.where(old == least, old_nodes, UNUSED), 1)
        node = tl.minimum(among_old, tl.min(tl.where(new == least, new_nodes, UNUSED), 1))[:, None]
        is_rank = (tl.arange(0, RANKS) == rank)[None, :]
        measures, nodes = tl.where(is_rank, least, measures), tl.where(is_rank, node, nodes)
        old, new = tl.where(old_nodes == node, INF, old), tl.where(new_nodes == node, INF, new)
    return measures, nodes


@triton.jit(do_not_specialize=["count", "features", "tiles", "room", "out_stride"])
def recheck(
    rows: tl.tensor,
    columns: tl.tensor,
    numbers: tl.tensor,
    listed: tl.tensor,
    thresholds: tl.tensor,
    listed_tiles: tl.tensor,
    listed_lowers: tl.tensor,
    listed_pairs: tl.tensor,
    out_nodes: tl.tensor,
    out_distances: tl.tensor,
    count: tl.tensor,
    features: tl.tensor,
    tiles: tl.tensor,
    room: tl.tensor,
    out_stride: tl.tensor,
    METRIC: tl.constexpr,
    RANKS: tl.constexpr,
) -> None:
    """Each row's nearest nodes. It looks at every tile if its list has overflowed.

    columns (features, tiles * TILE) are the weights; both results are (RANKS, out_stride).
    """
    row, lane = tl.minimum(mine(ROWS), count - 1), tl.arange(0, TILE)[None, :]
    x_at, stride = rows + row * features, tiles.to(tl.int64) * TILE
    present = tl.zeros([ROWS], tl.float64)
    for k in range(features):
        x = tl.load(x_at + k)
        present += (x == x).to(tl.float64)
    entries, threshold = tl.load(listed + row), tl.load(thresholds + row)
    takes_all = (entries > room) & (present > 0)
    entries = tl.where(entries > room, 0, entries)
    measures, nodes = tl.full([ROWS, RANKS], INF, tl.float64), tl.full([ROWS, RANKS], -1, tl.int32)
    for step in range(tl.max(tl.where(takes_all, tiles, entries))):
        at = row * room + entries - 1 - step  # the last entries are the likeliest to count
        counts = step < entries
        counts &= tl.load(listed_lowers + at, mask=counts, other=0) <= threshold
        if tl.max((counts | takes_all).to(tl.int32)) > 0:
            tile = tl.where(takes_all, step, tl.load(listed_tiles + at, mask=counts, other=0))
            pairs = tl.where(takes_all, -1, tl.load(listed_pairs + at, mask=counts, other=0))
            place = tile[:, None] * TILE + lane
            number = tl.load(numbers + place)
            wanted = ((pairs[:, None] >> lane // 2) & 1 == 1) & (number != UNUSED)
            if (METRIC == _COSINE) | (METRIC == _CORRELATION):
                measured = _angles(
                    x_at, columns + place, wanted, present, features, stride, METRIC == _CORRELATION
                )
            else:
                measured = _norms(x_at, columns + place, wanted, features, stride, METRIC)
            measured = tl.where(wanted, measured, INF)
            measures, nodes = _merged(measures, nodes, measured, number, RANKS)
    is_found = measures < INF
    if (METRIC == _EUCLIDEAN) | (METRIC == _MANHATTAN):
        measures *= (features.to(tl.float64) / present)[:, None]
    if METRIC == _EUCLIDEAN:
        measures = tl.sqrt(measures)
    out = tl.arange(0, RANKS)[None, :].to(tl.int64) * out_stride + row[:, None]
    tl.store(out_nodes + out, tl.where(is_found, nodes, -1))
    tl.store(out_distances + out, tl.where(is_found, measures, float("nan")))
