"""Spreads each node's sums over its neighbourhood, never through a nodes x nodes table."""

import math

import numpy as np

from somcli.core.arrays import Array, spans
from somcli.core.threads import run_all, thread_count
from somcli.kernels import neighbours
from somcli.kernels.layout import Scope
from somcli.lattice.axes import by_axes, convolve_on_cpu, goes_by_axes
from somcli.lattice.neighborhoods import Neighborhood
from somcli.lattice.sheet import Sheet, shorter_way
from somcli.lattice.sphere import Sphere

_FOURIER_COST = 100  # a transform costs about as much as reaching this many nodes from each
_FOURIER_NOISE = 1e-10  # of the largest count; less than this cannot be told from rounding
_PAIRS_IN_A_CALL = 3e8  # times features; Ctrl-C waits for a call


def smooth(sums: Array, counts: int, h: Neighborhood, radius: float, *, exact: bool) -> Array:
    """`h @ sums`. The last `counts` columns count rows, and are 0 where no row reaches."""
    lattice = h.lattice
    if goes_by_axes(h, radius):
        return by_axes(np.ascontiguousarray(sums), h, radius, convolve_on_cpu)
    winners = np.flatnonzero(sums[:, -counts:].any(axis=1))
    reach = h.extent * radius
    if isinstance(lattice, Sheet) and not h.ranked:
        reached = min(2 * reach + 1, lattice.cols) * min(2 * reach + 1, lattice.rows)
        if len(winners) * reached > _FOURIER_COST * lattice.count + 1e5:
            return _by_fourier(sums, counts, lattice, h, radius)
    sums = sums[winners]
    cell = min(reach / 7, 0.75 * radius) if not h.ranked else radius / 5
    if isinstance(lattice, Sphere) and not exact and cell > 1.2 and len(winners) > 500:
        winners, sums = _pooled(lattice, winners, sums, cell)
    return _by_neighbours(winners, sums, h, radius)


def _by_fourier(sums: Array, counts: int, sheet: Sheet, h: Neighborhood, radius: float) -> Array:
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
    reached = columns[-counts:]
    reached[reached < _FOURIER_NOISE * reached.max(axis=1, keepdims=True)] = 0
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


def _pooled(sphere: Sphere, winners: Array, sums: Array, cell: float) -> tuple[Array, Array]:
    """Gathers the sums of each small cell on its node nearest to their centre of mass."""
    places = sphere.positions[winners] / (cell * sphere.spacing)
    keys = (np.floor(places).astype(np.int64) + 2**19) @ np.array([1, 2**20, 2**40])
    order = np.argsort(keys, kind="stable")
    winners, sums, places = winners[order], sums[order], places[order]
    is_first = np.diff(keys[order], prepend=-1) > 0
    starts, cells = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    mass = sums[:, -1:] + 1e-300
    centres = np.add.reduceat(places * mass, starts) / np.add.reduceat(mass, starts)
    apart = ((places - centres[cells]) ** 2).sum(axis=1)
    chosen = np.flatnonzero(apart == np.minimum.reduceat(apart, starts)[cells])
    return winners[chosen[np.searchsorted(chosen, starts)]], np.add.reduceat(sums, starts)
