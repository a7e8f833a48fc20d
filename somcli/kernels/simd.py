"""Vectors of LANES numbers, so that kernels can say what runs side by side.

Each function is defined here in NumPy's terms. In a compiled kernel the one of the same name in
`loader/vectors.py` or `loader/row_groups.py` takes its place. Vectors also take + - * / & and
the comparisons, with a plain number standing for itself in every lane.
"""

from typing import Any, TypeAlias

import numpy as np

from somcli.core.arrays import Array
from somcli.kernels.loader.cpu import GROUP, LANES

Vector: TypeAlias = Any  # (LANES,)
Group: TypeAlias = tuple[Vector, ...]  # a vector for each of GROUP rows, all in registers
Starts: TypeAlias = tuple[int, ...]  # where each of those rows starts in a flattened array


def splat(value: Any) -> Vector:
    return np.full(LANES, value)


def where(mask: Vector, a: Any, b: Any) -> Vector:
    return np.where(mask, a, b)


def minimum(a: Any, b: Any) -> Vector:
    """Gives `b` where `a` is NaN."""
    return np.where(a < b, a, b)


def maximum(a: Any, b: Any) -> Vector:
    """Gives `b` where `a` is NaN."""
    return np.where(a > b, a, b)


def multiply_add(a: Any, b: Any, c: Any) -> Vector:
    """Rounded once, where the processor can do that."""
    return a * b + c


def absolute(a: Vector) -> Vector:
    return np.abs(a)


def root(a: Vector) -> Vector:
    return np.sqrt(a)


def total(a: Vector) -> Any:
    """Added by halves, an order that is the same on every processor."""
    return a[0] if len(a) == 1 else total(a[: len(a) // 2] + a[len(a) // 2 :])


def least(a: Vector) -> Any:
    return a.min()


def greatest(a: Vector) -> Any:
    return a.max()


def shifted(a: Vector, first: Any) -> Vector:
    """Each lane moved up by one."""
    return np.append(first, a[:-1]).astype(a.dtype)


def bits(mask: Vector) -> int:
    """A mask as an integer, lane 0 in the lowest bit."""
    return int(mask @ (1 << np.arange(LANES)))


def lanes_of(value: int) -> Vector:
    """The reverse of `bits`."""
    return (value >> np.arange(LANES) & 1).astype(bool)


def index(value: Any) -> int:
    """A 64-bit integer. Numba's own `int` would leave a 32-bit one as it is."""
    return int(value)


def first_bit(value: int) -> int:
    return int(value & -value).bit_length() - 1


def bit_count(value: int) -> int:
    return int(value).bit_count()


def convert(a: Vector, to: Any) -> Vector:
    return a.astype(to)


def reinterpret(a: Vector, to: Any) -> Vector:
    return a.view(to)


def item(array: Array, offset: int) -> Any:
    return array.flat[offset]


def transpose(tiles: Array, first: int) -> None:
    """Of the LANES vectors from number `first` on, in place."""
    square = tiles.reshape(-1, LANES)[first : first + LANES]
    square[:] = square.T.copy()


def get(tiles: Array, index: int) -> Vector:
    """Vector number `index` of an array that holds whole vectors, whatever its shape."""
    return tiles.reshape(-1, LANES)[index].copy()


def put(tiles: Array, index: int, vector: Vector) -> None:
    """The reverse of `get`. The array's memory takes the vector's type, whatever its own."""
    tiles.reshape(-1).view(vector.dtype).reshape(-1, LANES)[index] = vector


def load(row: Array, start: int) -> Vector:
    """`row[start : start + LANES]`, with zeros past the row's end."""
    return np.pad(row[start:], (0, LANES))[:LANES]


def store(row: Array, start: int, vector: Vector) -> None:
    """The reverse of `load`."""
    row[start : start + LANES] = vector[: len(row) - start]


def look_up(pairs: Array, indexes: Vector) -> tuple[Vector, Vector]:
    return pairs[indexes, 0], pairs[indexes, 1]


def prefetch(array: Array, offset: int) -> None:
    """Starts fetching the cache line `offset` values into an array. Past its end is harmless."""


def filled(value: Any) -> Group:
    return (splat(value),) * GROUP


def with_item(group: Group, r: int, vector: Vector) -> Group:
    return *group[:r], vector, *group[r + 1 :]


def row_starts(order: Array, first: int, stride: int) -> Starts:
    return tuple(order[first : first + GROUP] * stride)


# The innermost step of a search: word `k` of GROUP rows against the same word of a tile's nodes.
# Sums are held as int32; those of floats are the bits of float32.


def add_products(sums: Group, words: Array, starts: Starts, k: int, tile: Vector) -> Group:
    """Each word holds two 16-bit features."""
    nodes = tile.view(np.int16).reshape(LANES, 2).astype(np.int32)
    rows = words.reshape(-1).view(np.int16).reshape(-1, 2)
    return tuple(so_far + nodes @ rows[at + k] for so_far, at in zip(sums, starts, strict=True))


def add_float_products(sums: Group, words: Array, starts: Starts, k: int, tile: Vector) -> Group:
    return _each(lambda s, x, w: s + x * w, sums, words, starts, k, tile)


def add_squares(sums: Group, words: Array, starts: Starts, k: int, tile: Vector) -> Group:
    return _each(lambda s, x, w: s + (w - x) ** 2, sums, words, starts, k, tile)


def add_present_squares(sums: Group, words: Array, starts: Starts, k: int, tile: Vector) -> Group:
    return _each(lambda s, x, w: s + (w - x) ** 2 if x == x else s, sums, words, starts, k, tile)


def add_differences(sums: Group, words: Array, starts: Starts, k: int, tile: Vector) -> Group:
    return _each(lambda s, x, w: s + abs(x - w), sums, words, starts, k, tile)


def add_present_differences(
    sums: Group, words: Array, starts: Starts, k: int, tile: Vector
) -> Group:
    return _each(lambda s, x, w: s + abs(x - w) if x == x else s, sums, words, starts, k, tile)


def keep_largest_difference(
    sums: Group, words: Array, starts: Starts, k: int, tile: Vector
) -> Group:
    return _each(lambda s, x, w: np.fmax(s, abs(x - w)), sums, words, starts, k, tile)


def _each(term: Any, sums: Group, words: Array, starts: Starts, k: int, tile: Vector) -> Group:
    rows, nodes = words.reshape(-1).view(np.float32), tile.view(np.float32)
    pairs = zip(sums, starts, strict=True)
    return tuple(term(s.view(np.float32), rows[at + k], nodes).view(np.int32) for s, at in pairs)
