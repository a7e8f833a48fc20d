"""Prepares nodes for the search kernel, with a bound on every rounding error."""

import math

import numpy as np

from somcli.core.arrays import Array
from somcli.core.metric import Metric
from somcli.kernels.layout import QUANTUM, Codebook, Tiles, tiled
from somcli.kernels.loader.cpu import LANES
from somcli.kernels.pack import pack_points
from somcli.kernels.rows import standardize
from somcli.kernels.tiles import bisect

_FLOAT32_ERROR = 2.0**-24


def padded(features: int) -> int:
    return -(-features // LANES) * LANES


def _middle_of(points: Array) -> Array:
    """An origin amid the points, where rounding is least: a median, which no stray node moves."""
    few = np.sort(points[:: len(points) // 16 + 1], axis=0)
    return few[len(few) // 2].astype(np.float32)


def _framed(source: Array) -> tuple[Array, Array, float]:
    """The points as float32 in whole vectors, with the origin and the gain that put them in ±1."""
    origin = _middle_of(source)
    extent = max((source.max(0) - origin).max(), (origin - source.min(0)).max())
    gain = 2.0 ** -max(math.frexp(extent)[1], -120)
    points = np.zeros((len(source), padded(len(origin))), np.float32)
    standardize(source, origin.astype(float), np.full(len(origin), gain), points)
    return points, origin, gain


def _bisected(points: Array) -> Array:
    order = np.arange(len(points), dtype=np.int32)
    bisect(points, order, np.empty(len(points), np.float32))
    return order


def compact_order(weights: Array) -> Array:
    """An order in which nodes that follow one another lie close together."""
    return _bisected(_framed(weights)[0])


def build_codebook(weights: Array, metric: Metric, *, missing: bool, compact: bool) -> Codebook:
    """`missing` makes one for incomplete rows; `compact`, one whose tiles can be skipped."""
    count, features = weights.shape
    as_floats = metric.norm != 2
    source, flat = metric.directions(weights) if metric.is_angular else (weights, None)
    points, origin, gain = _framed(source)
    missing_mark = float(np.float32(np.abs(points).sum() / weights.size + 1e-6)) if missing else 0.0
    error = (16 + features * (1 + missing) * (metric is not Metric.CHEBYSHEV)) * _FLOAT32_ERROR
    moved = 0.5 * math.sqrt(features * (1 + missing))  # rounding to 16 bits moves a vector so far
    sum_error = 0 if as_floats else math.ceil(1.01 * (2 * QUANTUM + moved) * moved)

    def tiles_of(points: Array, index: Array, extra: Array | float = 0.0) -> Tiles:
        if as_floats:
            words, units = points[:, :features].view(np.int32), np.ones(len(points), np.float32)
            base, sizes = np.zeros(len(points)), np.abs(points).sum(1)
        else:
            base = sizes = _squares(points) + extra
            width = features
            if missing:  # a row's second half then takes its missing features out of |w|²
                points = np.hstack([points, points**2 / np.float32(2 * missing_mark)])
                sizes, width = _squares(points), padded(features) + features
            words = np.empty((len(points), points.shape[1] // 2), np.int32)
            units = np.empty(len(points), np.float32)
            pack_points(points, words, units)
            words = words[:, : (width + 1) // 2]
        return Tiles(
            words=tiled(words).reshape(-1, LANES),
            base=tiled((base - error * sizes).astype(np.float32), np.inf),
            scale=tiled(-2 * units),
            error_bound=tiled((2 * error * sizes).astype(np.float32)),
            point=tiled(index, -1),
        )

    order = _bisected(points) if compact else np.arange(count, dtype=np.int32)
    points = points.take(order, axis=0) if compact else points
    nodes = tiles_of(points, order, 0.0 if flat is None else flat[order] * gain**2)
    centres, radii = nodes, nodes.base
    if compact:
        middles, reach = _balls(points, metric)
        centres = tiles_of(middles, np.arange(len(middles), dtype=np.int32))
        radii = tiled(reach)
    origin = np.concatenate([origin, np.zeros(points.shape[1] - features, np.float32)])
    return Codebook(
        weights, metric.code, origin, gain, missing_mark, error, sum_error, nodes, centres, radii
    )


def _squares(points: Array) -> Array:
    return np.einsum("...k,...k->...", points, points)


def _balls(points: Array, metric: Metric) -> tuple[Array, Array]:
    """The centre of each tile, and a radius that holds its nodes despite rounding."""
    members = np.concatenate([points, points[[-1] * (-len(points) % LANES)]])
    members = members.reshape(-1, LANES, points.shape[1])
    centres = members.mean(1)
    members -= centres[:, None]

    def length(vectors: Array) -> Array:
        if metric is Metric.CHEBYSHEV:
            return np.abs(vectors).max(-1)
        return np.abs(vectors).sum(-1) if metric is Metric.MANHATTAN else np.sqrt(_squares(vectors))

    sum_error = (16 + points.shape[1]) * _FLOAT32_ERROR
    radii = length(members).max(1) * (1 + sum_error) + 4 * _FLOAT32_ERROR * length(centres)
    return centres, radii.astype(np.float32)
