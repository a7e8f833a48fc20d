"""Puts rows into the form in which the search screens them."""

from typing import Any

import numpy as np

from somcli.core.arrays import Array
from somcli.kernels.distance import count_present, direction, has_products, is_angular
from somcli.kernels.layout import CORRELATION, INCOMPLETE, NO_NODE, QUANTUM, Codebook, Packed
from somcli.kernels.loader import inline, kernel
from somcli.kernels.loader.cpu import LANES
from somcli.kernels.simd import (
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
def pack_points(points: Array, words: Array, units: Array) -> None:
    """Nodes take the same form as rows: `words = round(point / unit)`, `unit = |point| / QUANTUM`.

    points (n, padded features) float32; words (n, padded features / 2) int32; units (n,).
    """
    for i in range(len(points)):
        units[i] = _quantize(points[i], _squared_length(points[i]), words[i], 0)


@kernel
def pack_rows(rows: Array, codebook: Codebook, packed: Packed, node: Array) -> int:
    """Packs `(row - origin) * gain` as `pack_points` does, or as float32 where there is no product.

    rows (n, features) float32; node (n,). Sets `node` to 0 for the rows that this codebook can
    screen, and returns how many others have missing values.
    """
    features, values = rows.shape[1], packed.scratch
    vectors = (features + LANES - 1) // LANES
    error, gain = np.float32(codebook.error), np.float32(codebook.gain)
    incomplete = 0
    for i in range(len(rows)):
        row, squares = rows[i], splat(_ZERO)
        for v in range(vectors):
            prefetch(row, v * LANES + _AHEAD)
            x = (load(row, v * LANES) - get(codebook.origin, v)) * gain
            squares = multiply_add(x, x, squares)
            put(values, v, x)
        size = offset = total(squares)
        present = features if size == size else count_present(row)
        packed.present[i], node[i] = present, 0
        if present < features and not (present and codebook.missing_mark):
            node[i] = INCOMPLETE if present else NO_NODE
            incomplete += present > 0
            continue
        if not has_products(codebook.metric):
            sizes = splat(_ZERO)
            for v in range(vectors):
                put(packed.words, i * vectors + v, get(values, v))
                sizes += maximum(absolute(get(values, v)), 0)
            packed.scale[i], packed.offset[i], packed.error_bound[i] = (
                1,
                0,
                error * total(sizes) + _TINY,
            )
            continue
        if codebook.missing_mark:
            for v in range(vectors):
                x = get(values, v)
                put(values, v, where(x == x, x, 0))
                put(values, vectors + v, where(x == x, splat(_ZERO), codebook.missing_mark))
            size, offset = _squared_length(values), _squared_length(values[: vectors * LANES])
        elif is_angular(codebook.metric):
            if not direction(
                row, codebook.metric == CORRELATION, codebook.origin, codebook.gain, values
            ):
                node[i] = NO_NODE
            size = offset = _squared_length(values)
        packed.scale[i] = _quantize(values, size, packed.words, i * (len(values) // LANES))
        packed.offset[i], packed.error_bound[i] = offset, error * size + _TINY
    return incomplete
