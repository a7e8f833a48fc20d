"""Puts rows into the form in which the search screens them."""

from typing import Any

import numpy as np

from somcli.kernels.compiler import inline, kernel
from somcli.kernels.distance import direction
from somcli.kernels.layout import (
    CHEBYSHEV,
    CORRELATION,
    COSINE,
    HAS_GAPS,
    LANES,
    MANHATTAN,
    NO_NODE,
    QUANTUM,
    Array,
    Codebook,
    Packed,
)
from somcli.kernels.vector import (
    absolute,
    bit_count,
    bits,
    convert,
    get,
    load,
    maximum,
    minimum,
    multiply_add,
    put,
    rounded,
    splat,
    total,
    where,
)

_TINY = 1e-30  # covers what float32 loses to underflow


@inline
def _quantize(values: Array, words: Array) -> tuple[Any, Any]:
    """Writes the values as 16-bit integers. Returns their squared length and the unit."""
    squares = splat(np.float32(0))
    for v in range(len(values) // LANES):
        squares = multiply_add(get(values, v), get(values, v), squares)
    size = total(squares)
    unit = np.sqrt(size + np.float32(_TINY)) * np.float32(1 / QUANTUM)
    per_unit = np.float32(1) / unit
    for v in range(len(values) // LANES):
        steps = minimum(rounded(get(values, v) * per_unit), QUANTUM + 1)  # never NaN
        put(words, v, convert(convert(steps, np.int32), np.int16))
    return size, unit


@kernel
def pack_points(points: Array, words: Array, units: Array) -> int:
    """Nodes take the same form as rows."""
    for i in range(len(points)):
        units[i] = _quantize(points[i], words[i])[1]
    return 0


@kernel
def pack_rows(rows: Array, book: Codebook, packed: Packed, node: Array) -> int:
    """Sets `node` to 0 for the rows that this codebook can screen. Returns how many have gaps."""
    features, values = rows.shape[1], packed.scratch
    vectors = (features + LANES - 1) // LANES
    as_floats = MANHATTAN <= book.metric <= CHEBYSHEV
    incomplete = 0
    for i in range(len(rows)):
        row, missing = rows[i], 0
        for v in range(vectors):
            x = (load(row, v * LANES) - load(book.origin, v * LANES)) * book.gain
            missing += LANES - bit_count(bits(x == x))
            if book.gap and not as_floats:
                put(values, vectors + v, where(x == x, splat(np.float32(0)), book.gap))
                x = where(x == x, x, 0)
            put(values, v, x)
        packed.present[i] = features - missing
        node[i] = 0
        if missing == features:
            node[i] = NO_NODE
        elif missing and not book.gap:
            node[i] = HAS_GAPS
            incomplete += 1
        elif as_floats:
            sizes = splat(np.float32(0))
            for v in range(vectors):
                put(packed.words[i], v, get(values, v))
                sizes += maximum(absolute(get(values, v)), 0)
            packed.scale[i], packed.offset[i] = 1, 0
            packed.doubt[i] = book.error * total(sizes) + _TINY
        elif book.metric < COSINE or direction(
            row, book.metric == CORRELATION, book.origin, book.gain, values
        ):
            size, unit = _quantize(values, packed.words[i])
            packed.scale[i] = unit if size < np.inf else 0  # then every node is a candidate
            packed.offset[i] = size - missing * book.gap * book.gap
            packed.doubt[i] = book.error * size + _TINY
        else:
            node[i] = NO_NODE
    return incomplete
