"""Spreads each node's sums over its neighbourhood, never through a nodes x nodes table."""

import math

import numpy as np

from somcli.core.arrays import Array, spans
from somcli.core.threads import run_all, thread_count
from somcli.kernels import neighbours
from somcli.kernels.layout import Scope
from somcli.lattice.axes import by_axes, convolve_on_cpu, goes_by_axes
from somcli.lattice.mesh import Mesh
from somcli.lattice.neighborhoods import NEGLIGIBLE, Neighborhood
from somcli.lattice.sheet import Sheet, shorter_way
from somcli.lattice.sphere import Sphere

_FOURIER_COST = 100  # a transform costs about as much as reaching this many nodes from each
_FOURIER_NOISE = 1e-10  # of the largest count; less than this cannot be told from rounding
_FEW_PAIRS = 1e7  # take too little time for a mesh to be worth its rounding
_PAIRS_IN_A_CALL = 3e8  # times features; Ctrl-C waits for a call


def smooth(sums: Array, counts: int, h: Neighborhood, radius: float, *, exact: bool) -> Array:
    """`h @ sums`. The last `counts` columns count rows, and are 0 where no row reaches."""
    lattice, sums = h.lattice, np.ascontiguousarray(sums)
    if goes_by_axes(h, radius):
        return by_axes(sums, h, radius, convolve_on_cpu)
    winners = np.flatnonzero(sums[:, -counts:].any(axis=1))
    across = 2 * h.extent * h.typical_radius(radius) + 1
    if isinstance(lattice, Sheet) and not h.ranked:
        pairs = len(winners) * min(across, lattice.cols) * min(across, lattice.rows)
        if pairs > _FOURIER_COST * lattice.count + 1e5:
            return _without_noise(_by_fourier(sums, lattice, h, radius), counts, 0)
    if isinstance(lattice, Sphere) and (h.separable or not exact):
        mesh, pairs = Mesh(lattice, h, radius), len(winners) * min(across**2, lattice.count)
        if pairs > mesh.cost + _FEW_PAIRS:
            masses = sums[winners, -counts:]
            return _without_noise(mesh.smooth(sums), counts, NEGLIGIBLE * masses[masses > 0].min())
    return _by_neighbours(winners, sums[winners], h, radius)


def _without_noise(smoothed: Array, counts: int, least: float) -> Array:
    reached = smoothed[:, -counts:]
    reached[reached < np.maximum(_FOURIER_NOISE * reached.max(axis=0), least)] = 0
    return smoothed


def _by_fourier(sums: Array, sheet: Sheet, h: Neighborhood, radius: float) -> Array:
    """h depends only on the offset, so this is a convolution: on half columns, for hexagons."""
    from scipy import fft

    fine = 2 if sheet.hexagonal else 1
    offsets = []
    for length, period, step in (
        (sheet.rows, sheet.row_period, sheet.row_step),
        (sheet.cols * fine, sheet.col_period, 1 / fine),
    ):
        if period == math.inf:  # room for the reach, so that it does not come round
            length = fft.next_fast_len(length + int(min(h.extent * radius / step, length - 1)))
        offsets.append(shorter_way(np.arange(length), length) * step)
    kernel = h(np.hypot(offsets[0][:, None], offsets[1]), radius)
    spectrum = fft.rfft2(kernel).real
    row, col = np.divmod(np.arange(sheet.count), sheet.cols)
    places = row * kernel.shape[1] + col * fine + row % fine
    columns = sums.T.copy()

    def convolve(span: slice) -> None:
        planes = np.zeros((len(columns[span]), kernel.size))
        planes[:, places] = columns[span]
        product = fft.rfft2(planes.reshape(-1, *kernel.shape)) * spectrum
        columns[span] = fft.irfft2(product, kernel.shape).reshape(planes.shape)[:, places]

    run_all(convolve, spans(len(columns), 2**16 // kernel.size + 1))
    return columns.T


def _by_neighbours(winners: Array, sums: Array, h: Neighborhood, radius: float) -> Array:
    """Node by node. Each thread takes a stretch of targets, so every sum keeps its order."""
    lattice, span = h.lattice, int(h.span(np.array([radius]))[0])
    smoothed = np.zeros((lattice.count, sums.shape[1]))
    step = int(_PAIRS_IN_A_CALL / min(2 * span + 1, lattice.count) / (sums.shape[1] + 8)) + 1
    tiles = len(lattice.geometry.x)
    shares = 1 if h.ranked or len(winners) * span < 1e6 else thread_count()

    def spread(job: tuple[slice, slice]) -> None:
        some, targets = job
        neighbours.spread(
            lattice.geometry,
            h.profile,
            radius,
            Scope(span, targets.start, targets.stop),
            winners[some],
            sums[some],
            h.scratch(),
            smoothed,
        )

    for some in spans(len(winners), step * shares):
        run_all(spread, [(some, part) for part in spans(tiles, -(-tiles // shares))])
    return smoothed
