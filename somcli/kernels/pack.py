"""Puts rows into the form in which the search screens them."""

from typing import Any

import numpy as np

from somcli.kernels.compiler import inline, kernel
from somcli.kernels.distance import count_present, direction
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
    convert,
    get,
    load,
    maximum,
    multiply_add,
    prefetch,
    put,
    reinterpret,
    splat,
    total,
    where,
)

_TINY = np.float32(1e-30)  # covers what float32 loses to underflow
_SHIFT = 1.5 * 2**23  # adding this to a float32 leaves it, rounded, in the low bits
_AHEAD = 1024  # values
_ZERO = np.float32(0)


@inline
def _squared_length(values: Array) -> Any:
    squares = splat(_ZERO)
    for v in range(len(values) // LANES):
        squares = multiply_add(get(values, v), get(values, v), squares)
    return total(squares)


@inline
def _quantize(values: Array, size: Any, words: Array, first: int) -> Any:
    """Writes the values as 16-bit integers, from vector number `first`. Returns their unit."""
    unit = np.sqrt(size + _TINY) * np.float32(1 / QUANTUM)
    per_unit = np.float32(1) / unit
    for v in range(len(values) // LANES):
        steps = multiply_add(get(values, v), per_unit, splat(np.float32(_SHIFT)))
        put(words, first + v, convert(reinterpret(steps, np.int32), np.int16))
    return unit if size < np.inf else _ZERO  # too long to screen: every node is a candidate


@kernel
def pack_points(points: Array, words: Array, units: Array) -> int:
    """Nodes take the same form as rows."""
    for i in range(len(points)):
        units[i] = _quantize(points[i], _squared_length(points[i]), words[i], 0)
    return 0


@kernel
def pack_rows(rows: Array, book: Codebook, packed: Packed, node: Array) -> int:
    """Sets `node` to 0 for the rows that this codebook can screen. Returns how many have gaps."""
    features, values = rows.shape[1], packed.scratch
    vectors = (features + LANES - 1) // LANES
    error, gain = np.float32(book.error), np.float32(book.gain)
    incomplete = 0
    for i in range(len(rows)):
        row, squares = rows[i], splat(_ZERO)
        for v in range(vectors):
            prefetch(row, v * LANES + _AHEAD)
            x = (load(row, v * LANES) - get(book.origin, v)) * gain
            squares = multiply_add(x, x, squares)
            put(values, v, x)
        size = offset = total(squares)
        present = features if size == size else count_present(row)
        packed.present[i], node[i] = present, 0
        if present < features and not (present and book.gap):
            node[i] = HAS_GAPS if present else NO_NODE
            incomplete += present > 0
            continue
        if MANHATTAN <= book.metric <= CHEBYSHEV:
            sizes = splat(_ZERO)
            for v in range(vectors):
                put(packed.words, i * vectors + v, get(values, v))
                sizes += maximum(absolute(get(values, v)), 0)
            packed.scale[i], packed.offset[i], packed.doubt[i] = 1, 0, error * total(sizes) + _TINY
            continue
        if book.gap:
            for v in range(vectors):
                x = get(values, v)
                put(values, v, where(x == x, x, 0))
                put(values, vectors + v, where(x == x, splat(_ZERO), book.gap))
            size, offset = _squared_length(values), _squared_length(values[: vectors * LANES])
        elif book.metric >= COSINE:
            if not direction(row, book.metric == CORRELATION, book.origin, book.gain, values):
                node[i] = NO_NODE
            size = offset = _squared_length(values)
        packed.scale[i] = _quantize(values, size, packed.words, i * (len(values) // LANES))
        packed.offset[i], packed.doubt[i] = offset, error * size + _TINY
    return incomplete
