"""Orders nodes so that each tile holds nodes that lie close together."""

import numpy as np

from somcli.core.arrays import Array
from somcli.kernels.loader import inline, kernel
from somcli.kernels.loader.cpu import LANES
from somcli.kernels.simd import get, index, multiply_add, splat, total


@kernel
def partition(keys: Array, order: Array, rank: int) -> None:
    """Rearranges both arrays so that no key before `rank` is greater than one from it on."""
    low, high = 0, len(keys) - 1
    while low < high:
        pivot, left, right = keys[(low + high) // 2], low, high
        while left <= right:
            while keys[left] < pivot:
                left += 1
            while keys[right] > pivot:
                right -= 1
            if left <= right:
                keys[left], keys[right] = keys[right], keys[left]
                order[left], order[right] = order[right], order[left]
                left, right = left + 1, right - 1
        if right < rank:
            low = left
        if rank < left:
            high = right


@inline
def _apart(points: Array, a: int, b: int) -> float:
    vectors, squares = points.shape[1] // LANES, splat(np.float32(0))
    for v in range(vectors):
        difference = get(points, a * vectors + v) - get(points, b * vectors + v)
        squares = multiply_add(difference, difference, squares)
    return total(squares)


@kernel
def _farthest(points: Array, members: Array, start: int) -> int:
    """The member farthest from `start`, among a few dozen spread over the list."""
    most, farthest = 0.0, start
    for at in range(0, len(members), len(members) // 32 + 1):
        apart = _apart(points, members[at], start)
        if apart > most:
            most, farthest = apart, members[at]
    return farthest


@kernel
def bisect(points: Array, order: Array, keys: Array) -> None:
    """Halves the points again and again, each time across their longest extent.

    points (n, padded features) float32; `order` (n,) is rearranged; keys (n,) is scratch.
    """
    tiles, parts = (len(order) + LANES - 1) // LANES, 1
    while parts < tiles:
        for part in range(parts):
            low = part * tiles // parts * LANES
            high = min((part + 1) * tiles // parts * LANES, len(order))
            middle = (2 * part + 1) * tiles // (2 * parts) * LANES
            if low < middle < high:
                a = _farthest(points, order[low:high], index(order[low]))
                b = _farthest(points, order[low:high], a)
                for at in range(low, high):
                    keys[at] = _apart(points, order[at], a) - _apart(points, order[at], b)
                partition(keys[low:high], order[low:high], middle - low)
        parts *= 2
