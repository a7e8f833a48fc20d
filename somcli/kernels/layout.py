"""The constants and bundles of arrays that kernels share with their callers."""

from typing import Any, NamedTuple

import numpy as np

from somcli.core.arrays import Array
from somcli.core.metric import Metric
from somcli.kernels.loader.cpu import LANES

QUANTUM = 32000.0  # the length of a vector in 16-bit form: a dot product of two fits 32 bits
FLOAT32_ERROR = 2.0**-24

EUCLIDEAN, MANHATTAN, CHEBYSHEV = (
    Metric.EUCLIDEAN.code,
    Metric.MANHATTAN.code,
    Metric.CHEBYSHEV.code,
)
COSINE, CORRELATION = Metric.COSINE.code, Metric.CORRELATION.code

NO_NODE = -1  # the row has no usable value
INCOMPLETE = -2  # the row needs the search that allows for missing values

DISCOUNT = 0.4  # of the nearest node's squared distance, taken off before others are compared
TINY, FAR, NEGLIGIBLE_NEARNESS = 1e-30, 3e38, 1e-4  # the last one's fourth power cannot underflow
# Adding this to a float64 and taking it off leaves a multiple of 2**-22, which sum exactly.
COARSEN = 1.5 * 2.0**30
# Adding this to a float64 below 2**51 leaves it, rounded to an integer, in the low bits.
ROUND = 1.5 * 2.0**52
BIN_SHIFT = 45  # a distance's bits above these pick its bin, and the next 32 are summed there
SPARE_BITS = 12  # of a mean, which rounding may have touched

WEIGHT_LIMIT = 1e8  # negative lobes can drive weights away; they are held within this


class Tiles(NamedTuple):
    """Points in tiles of LANES. A score is `base + scale * row's scale * sum of products`."""

    words: Array  # (tiles * words, LANES) int32: two 16-bit features each, or one float32
    base: Array  # (tiles, LANES), lowered by the point's rounding error; inf for padding
    scale: Array
    error_bound: Array  # what turns the lowered score into an upper bound
    point: Array  # the point in each lane; -1 for padding


class Codebook(NamedTuple):
    """The nodes, as the search reads them."""

    weights: Array  # (nodes, features) float64, for exact distances
    metric: int
    origin: Array  # float32, in whole vectors; the screen sees (x - origin) * gain
    gain: float
    missing_mark: (
        float  # if not 0, rows have a second half that holds this where a value is missing
    )
    error: float  # float32 puts a score off by at most error * (row's size + node's size)
    sum_error: int  # and 16 bits put a sum of products off by at most this
    nodes: Tiles
    centres: Tiles  # one point for each tile of nodes
    radii: Array  # shaped like centres.base: how far that tile's nodes lie from it


class Packed(NamedTuple):
    """A block of rows in the form of `Tiles`."""

    words: Array  # (rows, words) int32
    scale: Array
    error_bound: Array
    offset: Array  # the part of a squared distance that scores leave out
    present: Array  # how many values the row has
    scratch: Array  # one row, as float32


class Workspace(NamedTuple):
    order: Array  # the rows, sorted by home
    home: Array  # the tile nearest to each row
    starts: Array  # where each home starts in `order`
    every: Array  # 0, 1, 2, ...
    visit: Array  # the tiles that a group of rows must score
    scores: Array  # (tiles * GROUP, LANES) lower bounds
    centres: Array  # the same for the tiles' centres
    lowest: Array  # (GROUP, LANES) least upper bound in each lane
    limits: Array  # (GROUP,) the distance within which each row's answer lies
    scales: Array  # (GROUP,) the group's share of `Packed`
    offsets: Array
    candidates: Array  # place in `visit` << LANES | a bit for each lane


class SparseRows(NamedTuple):
    starts: Array
    columns: Array
    values: Array


class SparseCodebook(NamedTuple):
    weights: Array  # (nodes, features) float64; unit vectors if angular
    sizes: Array  # their squared lengths
    lengths: Array
    panels: Array  # (panels, features, 4 * LANES) float32: weights * gain
    gain: float
    angular: bool


class Nearest(NamedTuple):
    """What a search finds. An empty array is one that was not asked for."""

    node: Array
    distance: Array
    second: Array


class Grouped(NamedTuple):
    """`order[starts[node] : starts[node + 1]]` are a node's rows. Those with none come last."""

    starts: Array
    order: Array


class Candidates(NamedTuple):
    """The nodes that each home's rows look at. A slot is `home * LANES + lane`."""

    nodes: Array  # (nodes, LANES), padded with -1
    beside: Array  # (nodes, LANES): a bit for each lane whose node is adjacent to this lane's
    starts: Array  # `slots[starts[node] : starts[node + 1]]` are the slots that hold a node
    slots: Array


class Strengths(NamedTuple):
    """Of a row's forces, where its pull on its nearest node is 1."""

    smoothing: float  # on every adjacent node
    pull: float  # shared among the adjacent nodes that are nearest
    contest: float  # more of that, and as much pushing, where other nodes are about as near


class Stride(NamedTuple):
    """How nodes follow the forces on them."""

    tension: float  # each adjacent node pulls as this many rows would
    momentum: float
    ahead: float  # the share of its velocity that a node moves on by


class Forces(NamedTuple):
    on_candidates: Array  # (nodes, LANES, features + 1 padded to whole vectors)
    errors: Array  # (4, parts): the weight of some rows, and the sums of their three errors
    nodes: Array  # each row's nearest candidate, in the grouped order
    squares: Array  # the squared distance to it
    gaps: Array  # and how much more that to the second is


class Taps(NamedTuple):
    """A filter on one axis: `out[line, i] = Σ values[line % kinds, p, t] x[p, i + first + t]`."""

    values: Array  # (kinds, planes, width)
    first: int
    wraps: bool


class Geometry(NamedTuple):
    """Where nodes lie, as (tiles, LANES) float32 arrays."""

    x: Array
    y: Array
    z: Array
    nodes: int
    x_period: float  # inf where the axis does not wrap
    y_period: float
    y_step: float
    per_radian: float  # node spacings per radian on a sphere; otherwise 0


class Profile(NamedTuple):
    """A neighborhood as a table over distance / radius."""

    table: Array  # (entries, 2) float32: h, and the step from it to the next
    density: float  # entries per unit of distance / radius
    extent: float  # radii beyond which h is 0
    alone: float  # a radius up to this reaches only the winner
    ranked: bool  # cutoff: rank


class Scope(NamedTuple):
    """Where to look for a winner's neighbours."""

    span: int  # no farther than this from the winner's number, going round
    first: int  # and only in these tiles
    stop: int


class Reached(NamedTuple):
    """Scratch for the nodes around a winner."""

    tiles: Array
    strength: Array  # (tiles, LANES)
    keys: Array  # for ranking
    order: Array


class Steps(NamedTuple):
    """The schedules of a run of online steps, one value a step."""

    row: Array  # with GROUP more at the end
    rate: Array
    radius: Array
    shape: Array
    span: Array  # how far in node numbers the neighborhood can reach


class Pending(NamedTuple):
    """Scratch for a group of online steps."""

    scores: Array  # (GROUP, tiles, LANES)
    pulls: Array  # the same shape: the share of the way that each node moves
    moves: Array  # for each tile, a bit for each step that moves it
    apart: Array  # (GROUP,) squared distances between rows


def aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """An empty array on a cache line's edge: a vector across two lines costs two loads."""
    size = np.dtype(dtype).itemsize
    for length in shape:
        size *= length
    memory = np.empty(size + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 64)


def tiled(points: Array, padding: float = 0, multiple: int = 1) -> Array:
    """(n, ...) as (tiles, ..., LANES), with a multiple of `multiple` tiles."""
    whole, rest = divmod(len(points), LANES)
    count = -(-len(points) // (LANES * multiple)) * multiple
    tiles = aligned((count, *points.shape[1:], LANES), points.dtype)
    by_point = np.moveaxis(tiles, -1, 1)
    by_point[:whole] = points[: whole * LANES].reshape(whole, LANES, *points.shape[1:])
    by_point[whole:] = padding
    if rest:
        by_point[whole, :rest] = points[whole * LANES :]
    return tiles


def untiled(tiles: Array, count: int) -> Array:
    return np.moveaxis(tiles, -1, 1).reshape(-1, *tiles.shape[1:-1])[:count]


class LocalFit(NamedTuple):
    """For each node and slot: `intercept + slopes . (terms - centre)`."""

    outputs: Array  # (nodes, slots) int32: the class of each slot, or -1; 0 for a target
    intercepts: Array  # (nodes, slots)
    slopes: Array  # (nodes, terms, slots)
    mass: Array  # (nodes,) of the rows that it was fitted to
    errors: Array  # (nodes,) that about two thirds of a target's new values lie within
    bounds: Array  # (2,) of the values that it was fitted to
