"""The search for each row's nearest nodes: screen in low precision, then settle exactly.

The screen gives a lower and an upper bound on every score. A node can win only if its lower
bound is under the least upper bound. Most rows have one such node; the rest are settled by
true distances, so neither rounding nor skipping ever changes an answer.
"""

from typing import Any

import numpy as np

from somcli.kernels.compiler import inline, kernel
from somcli.kernels.cpu import GROUP
from somcli.kernels.distance import NOBODY, distance_of, measure, ranked, record
from somcli.kernels.group import (
    add_differences,
    add_present_differences,
    add_products,
    keep_largest_difference,
    row_starts,
    filled,
)
from somcli.kernels.layout import (
    CHEBYSHEV,
    LANES,
    MANHATTAN,
    NO_NODE,
    Array,
    Codebook,
    Nearest,
    Packed,
    Tiles,
    Workspace,
)
from somcli.kernels.vector import (
    bit_count,
    bits,
    convert,
    first_bit,
    get,
    least,
    lesser,
    multiply_add,
    put,
    reinterpret,
    splat,
    where,
)

_ALL = (1 << LANES) - 1
_FAR = np.float32(np.inf)


@kernel
def _score(
    book: Codebook, tiles: Tiles, visit: Array, packed: Packed, work: Workspace, first: int
) -> None:
    """Bounds the scores of the group of rows at `work.order[first]` against the visited tiles."""
    rows, words = packed.words, len(tiles.words) // len(tiles.base)
    starts = row_starts(work.order, first, rows.shape[1])
    for r in range(GROUP):
        put(work.lowest, r, splat(_FAR))
        work.scales[r] = packed.scale[work.order[first + r]]
    for place in range(len(visit)):
        tile, sums = visit[place], filled(np.int32(book.slack))
        at = tile * words
        if book.metric == CHEBYSHEV:
            for k in range(words):
                sums = keep_largest_difference(sums, rows, starts, k, get(tiles.words, at + k))
        elif book.metric == MANHATTAN and book.gap:
            for k in range(words):
                sums = add_present_differences(sums, rows, starts, k, get(tiles.words, at + k))
        elif book.metric == MANHATTAN:
            for k in range(words):
                sums = add_differences(sums, rows, starts, k, get(tiles.words, at + k))
        else:  # |w|² - 2 x.w orders the nodes as the distance does
            for k in range(words):
                sums = add_products(sums, rows, starts, k, get(tiles.words, at + k))
        base, scale, doubt = get(tiles.base, tile), get(tiles.scale, tile), get(tiles.doubt, tile)
        for r in range(GROUP):
            if MANHATTAN <= book.metric <= CHEBYSHEV:
                lower = reinterpret(sums[r], np.float32) + base
                upper = lower + doubt
            else:
                factor = scale * work.scales[r]
                lower = multiply_add(convert(sums[r], np.float32), factor, base)
                upper = lower + multiply_add(factor, -2 * book.slack, doubt)
            put(work.scores, place * GROUP + r, lower)
            put(work.lowest, r, lesser(upper, get(work.lowest, r)))


@inline
def _bar(work: Workspace, r: int, two: bool) -> Any:
    """An upper bound on the row's best score, or on its second best."""
    lowest = get(work.lowest, r)
    best = least(lowest)
    if two and bit_count(bits(lowest == best)) == 1:
        return least(where(lowest == best, _FAR, lowest))
    return best


@inline
def _shortlist(work: Workspace, visited: int, r: int, bar: Any) -> int:
    """Lists the tiles with a score not above the bar, without a branch to mispredict."""
    count = 0
    for place in range(visited):
        lanes = _ALL ^ bits(get(work.scores, place * GROUP + r) > bar)
        work.candidates[np.uint64(count)] = place << LANES | lanes
        count += lanes != 0
    return count


@kernel
def _sort_by_home(book: Codebook, packed: Packed, work: Workspace, count: int) -> None:
    """Brings rows with the same nearest tile together, so that a group needs few tiles."""
    centres = work.every[: len(book.centres.base)]
    work.starts[:] = 0
    for first in range(0, count, GROUP):
        _score(book, book.centres, centres, packed, work, first)
        for r in range(min(GROUP, count - first)):
            _shortlist(work, len(centres), r, _bar(work, r, False))
            near = work.candidates[0]
            home = max(0, book.centres.point[near >> LANES, first_bit(near)])
            work.home[work.order[first + r]] = home
            work.starts[home + 1] += 1
    for home in range(1, len(work.starts)):
        work.starts[home] += work.starts[home - 1]
    for i in range(len(work.home)):
        if work.home[i] >= 0:
            work.order[work.starts[work.home[i]]] = i
            work.starts[work.home[i]] += 1


@kernel
def _choose_tiles(book: Codebook, packed: Packed, work: Workspace, first: int, two: bool) -> int:
    """Lists the tiles that could hold a winner for any row of the group.

    No node of a tile is nearer to a row than the tile's centre less its radius, and the rows'
    home tiles show a distance to beat.
    """
    squared = not MANHATTAN <= book.metric <= CHEBYSHEV
    count = 0
    for r in range(GROUP):
        work.visit[count] = work.home[work.order[first + r]]
        count += count == 0 or work.visit[count] != work.visit[count - 1]
    _score(book, book.nodes, work.visit[:count], packed, work, first)
    for r in range(GROUP):
        i = work.order[first + r]
        limit = _bar(work, r, two) + packed.offset[i] + packed.doubt[i]
        work.limits[r] = np.sqrt(limit) if squared else limit
    _score(book, book.centres, work.every[: len(book.radii)], packed, work, first)
    for r in range(GROUP):
        i = work.order[first + r]
        work.offsets[r] = packed.offset[i] - packed.doubt[i]
    count = 0
    for place in range(len(book.radii)):
        beyond = _ALL
        for r in range(GROUP):
            reach = get(book.radii, place) + work.limits[r]
            centre = get(work.scores, place * GROUP + r) + work.offsets[r]
            beyond &= bits(centre > (reach * reach if squared else reach))
        lanes = (_ALL ^ beyond) & bits(get(book.centres.base, place) < _FAR)
        while lanes:
            work.visit[count] = place * LANES + first_bit(lanes)
            count += 1
            lanes &= lanes - 1
    return count


@kernel
def nearest(
    rows: Array, book: Codebook, packed: Packed, work: Workspace, found: Nearest, skip: bool
) -> int:
    """Searches the rows that `pack_rows` accepted. Returns how many row-tile pairs it scored."""
    two = len(found.second) > 0
    count = scored = 0
    for i in range(len(rows)):
        work.order[count], work.home[i] = i, -1
        count += found.node[i] == 0
        if found.node[i] == NO_NODE:
            record(found, i, NOBODY, 0.0)
    if count == 0:
        return 0
    work.order[count : count + GROUP] = work.order[count - 1]  # fills the last group
    if skip:
        _sort_by_home(book, packed, work, count)
    visit = work.every[: len(book.nodes.base)]
    for first in range(0, count, GROUP):
        if skip:
            visit = work.visit[: _choose_tiles(book, packed, work, first, two)]
        _score(book, book.nodes, visit, packed, work, first)
        scored += GROUP * len(visit)
        for r in range(min(GROUP, count - first)):
            i = work.order[first + r]
            bar = _bar(work, r, two) + packed.doubt[i] + packed.doubt[i]
            listed = _shortlist(work, len(visit), r, bar)
            entry = work.candidates[0]
            if listed + bit_count(entry & _ALL) == 2 and not len(found.distance):
                found.node[i] = book.nodes.point[visit[entry >> LANES], first_bit(entry)]
                continue
            leaders = NOBODY
            for c in range(listed):
                tile, lanes = visit[work.candidates[c] >> LANES], work.candidates[c] & _ALL
                while lanes:
                    node = np.int64(book.nodes.point[tile, first_bit(lanes)])
                    lanes &= lanes - 1
                    if node >= 0:
                        measured = measure(rows[i], book.weights[node], book.metric)
                        leaders = ranked(leaders, measured, node)
            distance = distance_of(leaders[0], book.metric, packed.present[i], rows.shape[1])
            record(found, i, leaders, distance)
    return scored
