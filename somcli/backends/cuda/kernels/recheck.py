"""True distances in float64, to the nodes that the screen has listed."""

import triton
import triton.language as tl

from somcli.backends.cuda.kernels.blocks import block, mine
from somcli.backends.cuda.kernels.screen import INF, TILE, UNUSED
from somcli.core.metric import FLAT
from somcli.kernels import layout
from somcli.kernels.loader import cpu

ROWS = block(8)
_EUCLIDEAN, _MANHATTAN = tl.constexpr(layout.EUCLIDEAN), tl.constexpr(layout.MANHATTAN)
_CHEBYSHEV, _CORRELATION = tl.constexpr(layout.CHEBYSHEV), tl.constexpr(layout.CORRELATION)
_FLAT, _LANES = tl.constexpr(FLAT), tl.constexpr(cpu.LANES)
# What is summed over the features, with x the row's values and w the node's.
_X, _W, _XX, _XW, _WW, _SQUARED_GAP, _GAP = map(tl.constexpr, range(7))


@triton.jit
def _term(
    pairs: tl.tuple, k: tl.tensor, x_mean: tl.tensor, w_mean: tl.tensor, TERM: tl.constexpr
) -> tl.tensor:
    """Of one feature, for pairs of a row and a node; 0 where the row lacks it."""
    x_at, w_at, wanted, stride, _ = pairs
    x = tl.load(x_at + k).to(tl.float64)[:, None]
    w = tl.load(w_at + k * stride, mask=wanted, other=0)
    if TERM == _SQUARED_GAP:
        term = (x - w) * (x - w)
    elif TERM == _GAP:
        term = tl.abs(x - w)
    elif TERM == _XX:
        term = (x - x_mean) * (x - x_mean)
    elif TERM == _XW:
        term = (x - x_mean) * (w - w_mean)
    elif TERM == _WW:
        term = (w - w_mean) * (w - w_mean)
    else:
        term = x if TERM == _X else w
    return tl.where(x == x, term, 0)


@triton.jit
def _sum(pairs: tl.tuple, x_mean: tl.tensor, w_mean: tl.tensor, TERM: tl.constexpr) -> tl.tensor:
    """In the CPU's order, so that both break a tie alike: along 16 lanes, and those by halves."""
    features, zero = pairs[4], tl.zeros([ROWS, TILE], tl.float64)
    whole = zero
    for a in range(2):
        half = zero
        for b in range(a, 4, 2):
            quarter = zero
            for c in range(b, 8, 4):
                eighth = zero
                for first in range(c, tl.minimum(features, _LANES), 8):
                    lane = zero
                    for k in tl.range(first, features, _LANES, loop_unroll_factor=2):
                        lane += _term(pairs, k, x_mean, w_mean, TERM)
                    eighth += lane
                quarter += eighth
            half += quarter
        whole += half
    return whole


@triton.jit
def _measures(pairs: tl.tuple, present: tl.tensor, METRIC: tl.constexpr) -> tl.tensor:
    """As `distance.measure`, but inf for a row with no direction."""
    features, zero = pairs[4], tl.zeros([ROWS, TILE], tl.float64)
    x_mean, w_mean, measured = zero, zero, zero
    if METRIC == _EUCLIDEAN:
        measured = _sum(pairs, zero, zero, _SQUARED_GAP)
    elif METRIC == _MANHATTAN:
        measured = _sum(pairs, zero, zero, _GAP)
    elif METRIC == _CHEBYSHEV:
        for k in range(features):
            measured = tl.maximum(measured, _term(pairs, k, zero, zero, _GAP))
    else:
        if METRIC == _CORRELATION:
            x_mean = _sum(pairs, zero, zero, _X) / present[:, None]
            w_mean = _sum(pairs, zero, zero, _W) / present[:, None]
        xx, ww = _sum(pairs, x_mean, w_mean, _XX), _sum(pairs, x_mean, w_mean, _WW)
        is_flat = ww <= w_mean * _FLAT * w_mean * features
        cosine = _sum(pairs, x_mean, w_mean, _XW) / tl.sqrt(
            tl.where(is_flat | (xx == 0), 1, xx * ww)
        )
        measured = tl.where(xx > 0, tl.where(is_flat, 1, tl.maximum(1 - cosine, 0)), INF)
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
        is_live = step < entries
        is_live &= tl.load(listed_lowers + at, mask=is_live, other=0) <= threshold
        if tl.max((is_live | takes_all).to(tl.int32)) > 0:
            tile = tl.where(takes_all, step, tl.load(listed_tiles + at, mask=is_live, other=0))
            bits = tl.where(takes_all, -1, tl.load(listed_pairs + at, mask=is_live, other=0))
            place = tile[:, None] * TILE + lane
            number = tl.load(numbers + place)
            wanted = ((bits[:, None] >> lane // 2) & 1 == 1) & (number != UNUSED)
            measured = _measures((x_at, columns + place, wanted, stride, features), present, METRIC)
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
