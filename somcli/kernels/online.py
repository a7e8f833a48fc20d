"""Online steps, on float32 weights held as (tiles, features, LANES) with tiles in fours."""

from typing import Any

import numpy as np

from somcli.kernels.compiler import inline, kernel
from somcli.kernels.layout import (
    CORRELATION,
    COSINE,
    EUCLIDEAN,
    LANES,
    MANHATTAN,
    Array,
    Geometry,
    Profile,
    Reached,
    Scope,
    Steps,
)
from somcli.kernels.neighbours import reach_out
from somcli.kernels.vector import (
    absolute,
    bits,
    first_bit,
    get,
    least,
    maximum,
    minimum,
    multiply_add,
    put,
    root,
    splat,
    where,
)

_ZERO = np.float32(0)


@inline
def _add_term(so_far: Any, difference: Any, metric: int) -> Any:
    if metric == EUCLIDEAN:
        return multiply_add(difference, difference, so_far)
    if metric == MANHATTAN:
        return so_far + absolute(difference)
    return maximum(absolute(difference), so_far)


@inline
def _score_differences(row: Array, weights: Array, metric: int, scores: Array) -> bool:
    features, usable = len(row), False
    for tile in range(0, len(weights), 4):  # four sums, so that none waits for the last add
        a = b = c = d = splat(_ZERO)
        for k in range(features):
            x, at = row[k], tile * features + k
            if x == x:
                usable = True
                a = _add_term(a, get(weights, at) - x, metric)
                b = _add_term(b, get(weights, at + features) - x, metric)
                c = _add_term(c, get(weights, at + 2 * features) - x, metric)
                d = _add_term(d, get(weights, at + 3 * features) - x, metric)
        put(scores, tile, a)
        put(scores, tile + 1, b)
        put(scores, tile + 2, c)
        put(scores, tile + 3, d)
    return usable


@kernel
def _score_angles(row: Array, weights: Array, centred: bool, scores: Array) -> bool:
    """Scores by -cos, or by -r if centred, less the row's own length."""
    features, present, mean, anchor = len(row), 0, 0.0, 0
    for k in range(features):
        if row[k] == row[k]:
            present, mean, anchor = present + 1, mean + row[k], k
    mean = mean / present if centred else 0.0
    usable = False
    for tile in range(len(weights)):
        # r ignores a shift, and one by the node's own value keeps the variance from cancelling
        shift = get(weights, tile * features + anchor) * (1.0 if centred else 0.0)
        products = squares = sums = splat(_ZERO)
        for k in range(features):
            x = row[k] - mean
            if x == x:
                usable |= x != 0
                w = get(weights, tile * features + k) - shift
                products = multiply_add(w, x, products)
                squares = multiply_add(w, w, squares)
                sums += w
        if centred:
            squares -= sums * sums / present
        put(scores, tile, where(squares > 0, 0 - products / root(squares), 0))
    return usable


@kernel
def _winner(row: Array, weights: Array, metric: int, nodes: int, scores: Array) -> int:
    if metric == EUCLIDEAN:  # spelled out, so that the common loop has no test of the metric
        usable = _score_differences(row, weights, EUCLIDEAN, scores)
    elif metric < COSINE:
        usable = _score_differences(row, weights, metric, scores)
    else:
        usable = _score_angles(row, weights, metric == CORRELATION, scores)
    scores[nodes:] = np.inf
    even = odd = splat(np.float32(np.inf))
    for tile in range(0, len(weights), 2):
        even, odd = minimum(get(scores, tile), even), minimum(get(scores, tile + 1), odd)
    best = least(minimum(even, odd))
    for tile in range(len(weights) if usable else 0):
        lanes = bits(get(scores, tile) == best)
        if lanes:
            return tile * LANES + first_bit(lanes)
    return -1


@kernel
def learn(
    rows: Array,
    steps: Steps,
    weights: Array,
    metric: int,
    grid: Geometry,
    profile: Profile,
    bounds: Array,
    scores: Array,
    reached: Reached,
) -> int:
    """One step for each row. `bounds`, unless empty, holds each feature's least and greatest."""
    features = rows.shape[1]
    for step in range(len(rows)):
        row = rows[step]
        winner = _winner(row, weights, metric, grid.nodes, scores)
        if not 0 <= winner < grid.nodes:
            continue
        radius, scope = steps.radius[step], Scope(steps.span[step], 0, len(grid.x))
        count = reach_out(grid, profile, winner, radius, steps.shape[step], scope, reached)
        for place in range(count - 1, -1, -1):  # backwards, to meet what is still in the cache
            pull, at = (
                get(reached.strength, place) * steps.rate[step],
                reached.tiles[place] * features,
            )
            for k in range(features):
                x = row[k]
                if x == x:
                    w = get(weights, at + k)
                    w = multiply_add(x - w, pull, w)
                    if len(bounds):
                        w = minimum(maximum(w, bounds[0, k]), bounds[1, k])
                    put(weights, at + k, w)
    return 0
