"""Triton kernels. As on the CPU, a screen in 16 bits is rechecked by true distances in float64."""

import triton
import triton.language as tl

from somcli.kernels import layout

_EUCLIDEAN = tl.constexpr(layout.EUCLIDEAN)
_MANHATTAN = tl.constexpr(layout.MANHATTAN)
_COSINE = tl.constexpr(layout.COSINE)
_CORRELATION = tl.constexpr(layout.CORRELATION)
_INF = tl.constexpr(float("inf"))
RANGE = 2.0**10  # rows and nodes are scaled to this, well inside float16 at both ends
_RANGE = tl.constexpr(RANGE)
UNUSED = 2**31 - 1
_UNUSED = tl.constexpr(UNUSED)


@triton.jit(do_not_specialize=["count", "tiles"])
def screen(
    rows: tl.tensor,
    lengths: tl.tensor,
    nodes: tl.tensor,
    sizes: tl.tensor,
    errors: tl.tensor,
    lower: tl.tensor,
    thresholds: tl.tensor,
    count: tl.tensor,
    tiles: tl.tensor,
    WIDTH: tl.constexpr,
    STEP: tl.constexpr,
    ROWS: tl.constexpr,
    TILE: tl.constexpr,
    SECOND: tl.constexpr,
) -> None:
    """Bounds each tile's best score for each row, on tensor cores. No score leaves the registers.

    `nodes` are offsets from their tile's centre, and `lower`, which is (tiles, rows), comes in
    holding the centres' part of the score. So rounding is in proportion to the size of a tile.
    `thresholds` bounds the row's best score from above, or its second best.
    """
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    lane, k, exists = tl.arange(0, TILE), tl.arange(0, STEP), row < count
    at = rows + row[:, None] * WIDTH + k[None, :]
    start = tl.load(at, mask=exists[:, None], other=0)
    length = tl.load(lengths + row, mask=exists, other=0)
    best = tl.full([ROWS], _INF, tl.float32)
    second = tl.full([ROWS], _INF, tl.float32)
    out = lower + row
    for tile in range(tiles):
        node = nodes + (tile * TILE + lane)[None, :].to(tl.int64) * WIDTH + k[:, None]
        score = tl.dot(start, tl.load(node))
        for first in range(STEP, WIDTH, STEP):
            part = tl.load(at + first, mask=exists[:, None], other=0)
            score = tl.dot(part, tl.load(node + first), score)
        least = tl.min(
            score * (length / _RANGE)[:, None] + tl.load(sizes + tile * TILE + lane)[None, :], 1
        )
        least += tl.load(out, mask=exists, other=0)
        error = length * tl.load(errors + 2 * tile) + tl.load(errors + 2 * tile + 1)
        tl.store(out, least - error, mask=exists)
        out += count
        second = tl.minimum(second, tl.maximum(best, least + error))
        best = tl.minimum(best, least + error)
    tl.store(thresholds + row, second if SECOND else best, mask=exists)


@triton.jit
def _angles(
    x_at: tl.tensor,
    w_at: tl.tensor,
    features: tl.tensor,
    stride: tl.tensor,
    flat: tl.tensor,
    zero: tl.tensor,
    CENTRED: tl.constexpr,
) -> tl.tensor:
    """1 - cos or 1 - r over the present values, as `distance._angle` has it."""
    x_mean, w_mean = zero, zero
    if CENTRED:
        present = zero
        for k in range(features):
            x = tl.load(x_at + k).to(tl.float64)[:, None]
            x_mean += tl.where(x == x, x, 0)
            w_mean += tl.where(x == x, tl.load(w_at + k * stride)[None, :], 0)
            present += tl.where(x == x, 1, 0)
        x_mean, w_mean = x_mean / present, w_mean / present
    xx, xw, ww = zero, zero, zero
    for k in range(features):
        x = tl.load(x_at + k).to(tl.float64)[:, None]
        a = tl.where(x == x, x - x_mean, 0)
        b = tl.where(x == x, tl.load(w_at + k * stride)[None, :] - w_mean, 0)
        xx, xw, ww = xx + a * a, xw + a * b, ww + b * b
    is_flat = ww <= flat * w_mean * w_mean * features
    angle = tl.maximum(1 - xw / tl.sqrt(tl.where(is_flat | (xx == 0), 1, xx * ww)), 0)
    return tl.where(xx > 0, tl.where(is_flat, 1, angle), _INF)


@triton.jit(do_not_specialize=["pairs", "stride"])
def recheck(
    rows: tl.tensor,
    weights: tl.tensor,
    numbers: tl.tensor,
    pair_rows: tl.tensor,
    blocks: tl.tensor,
    measures: tl.tensor,
    winners: tl.tensor,
    pairs: tl.tensor,
    features: tl.tensor,
    stride: tl.tensor,
    flat: tl.tensor,
    METRIC: tl.constexpr,
    ROWS: tl.constexpr,
    TILE: tl.constexpr,
    RANKS: tl.constexpr,
) -> None:
    """The nearest nodes within a tile, for a block of the rows paired with it.

    `blocks` holds the tile, the first pair and the end of each. `weights` is (features, stride).
    """
    block = blocks + 3 * tl.program_id(0)
    lane = tl.load(block) * TILE + tl.arange(0, TILE)
    pair = tl.load(block + 1) + tl.arange(0, ROWS)
    exists = pair < tl.load(block + 2)
    x_at = rows + tl.load(pair_rows + pair, mask=exists, other=0) * features
    measured = tl.zeros([ROWS, TILE], tl.float64)
    if (METRIC == _COSINE) | (METRIC == _CORRELATION):
        measured = _angles(
            x_at, weights + lane, features, stride, flat, measured, METRIC == _CORRELATION
        )
    else:
        w_at = weights + lane
        for k in range(features):
            x = tl.load(x_at + k)
            counts = tl.where(x == x, 1, 0).to(tl.float64)[:, None]
            apart = tl.fma(
                -counts, tl.load(w_at)[None, :], tl.where(x == x, x, 0).to(tl.float64)[:, None]
            )
            w_at += stride
            if METRIC == _EUCLIDEAN:
                measured += apart * apart
            elif METRIC == _MANHATTAN:
                measured += tl.abs(apart)
            else:
                measured = tl.maximum(measured, tl.abs(apart))
    number = tl.load(numbers + lane)[None, :]
    measured = tl.where(number == _UNUSED, _INF, measured)
    for rank in tl.static_range(RANKS):
        least = tl.min(measured, 1)
        winner = tl.min(tl.where(measured == least[:, None], number, _UNUSED), 1)
        tl.store(measures + rank * pairs + pair, least, mask=exists)
        tl.store(
            winners + rank * pairs + pair, tl.where(least < _INF, winner, _UNUSED), mask=exists
        )
        measured = tl.where(number == winner[:, None], _INF, measured)


@triton.jit
def _rounded(values: tl.tensor) -> tl.tensor:
    """To the nearest integer, as `sums.add_rows` rounds."""
    shift = tl.full([1, 1], 3 << 51, tl.int64).to(tl.float64)
    return ((values + shift) - shift).to(tl.int64)


@triton.jit(do_not_specialize=["count"])
def add_rows(
    rows: tl.tensor,
    nodes: tl.tensor,
    weights: tl.tensor,
    units: tl.tensor,
    sums: tl.tensor,
    counts: tl.tensor,
    count: tl.tensor,
    features: tl.tensor,
    WEIGHTED: tl.constexpr,
    MISSING: tl.constexpr,
    ROWS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    """As `sums.add_rows`. Integers make atomic additions repeatable."""
    row = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    k = (tl.program_id(1) * STEP + tl.arange(0, STEP))[None, :]
    node = tl.load(nodes + row, mask=row < count, other=-1).to(tl.int64)
    inside = (node >= 0) & (k < features)
    x = tl.load(rows + row * features + k, mask=inside, other=0).to(tl.float64)
    weight = tl.full([ROWS, 1], 1, tl.float64)
    if WEIGHTED:
        weight = tl.load(weights + row, mask=row < count, other=0)
    present = inside & (x == x)
    scaled = tl.where(present, x, 0) * tl.load(units + k, mask=k < features, other=0) * weight
    tl.atomic_add(sums + node * features + k, _rounded(scaled), mask=present, sem="relaxed")
    mass = _rounded(weight * tl.load(units + features)) + tl.zeros([ROWS, STEP], tl.int64)
    if MISSING:
        tl.atomic_add(counts + node * features + k, mass, mask=present, sem="relaxed")
    else:
        tl.atomic_add(counts + node + k, mass, mask=inside & (k == 0), sem="relaxed")
