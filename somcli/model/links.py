"""The graph in which each row links its nearest node to its next few."""

from typing import NamedTuple

import numpy as np

from somcli.core.arrays import Array
from somcli.core.threads import in_parts, parts, run_all

LINKED = 8  # nodes for each row, with its nearest
_REACH = 6.0  # times a node's squared spread, over which a link fades
_PRIOR_ROWS = 5  # with the mean spread, which steady that of a node with few
_SORTED_AT_ONCE = 2**17  # links, by each thread
_SECONDS_TO_SUM = 2e-8  # for each link


class Links(NamedTuple):
    pairs: Array  # (links, 2) of nodes, each pair once
    strength: Array
    rows: float  # that made them

    def as_shares(self) -> "Links":
        """Weakens links that sum to more than the rows can share, as format version 2 has them."""
        most = self.rows * (1 - 1 / LINKED) / 2
        return self._replace(
            strength=self.strength / max(float(self.strength.sum()) / (most or 1), 1)
        )


def links_between(nodes: Array, squares: Array, weights: Array, count: int) -> Links:
    """From (rows, up to LINKED) of nearest nodes in order, and of squared distances to them.

    Each row is shared among its nodes by a Gaussian kernel, and its share in another node is
    split between the link's two directions.
    """
    if not len(nodes):
        return Links(np.empty((0, 2), np.int32), np.empty(0, np.float32), 0.0)
    own, others, least = nodes[:, 0], nodes[:, 1:], squares[:, 0]

    def mean_at_nodes(values: Array) -> Array:
        prior = _PRIOR_ROWS * (weights @ values) / max(weights.sum(), 1e-300)
        totals = np.bincount(own, weights, count) + _PRIOR_ROWS
        return (np.bincount(own, weights * values, count) + prior) / totals

    # Along a thin curve the nearest node alone would give too narrow a kernel.
    spreads = np.sqrt(mean_at_nodes(least) * mean_at_nodes(squares[:, :2][:, -1])) + 1e-300

    def shares(rows: slice) -> Array:
        widths = _REACH * np.minimum(spreads[own[rows]][:, None], spreads[others[rows]])
        with np.errstate(over="ignore"):
            kernel = np.exp((least[rows, None] - squares[rows, 1:]) / widths)
        return kernel * (weights[rows] / (2 + 2 * kernel.sum(axis=1)))[:, None]

    strength = in_parts(shares, others.shape, 20)
    return summed(nodes[:, :1], others, strength, weights.sum())


def summed(starts: Array, ends: Array, strength: Array, rows: float) -> Links:
    """`starts` is broadcast to the shape of the other two."""
    count = int(max(starts.max(initial=0), ends.max(initial=0))) + 1
    each = ends.size / count
    cut = parts(count, each * _SECONDS_TO_SUM, int(_SORTED_AT_ONCE / (each + 1)) + 1)

    def part_of(some: slice) -> Array:
        return np.minimum(starts[some], ends[some]) // cut[0].stop

    owners = in_parts(part_of, ends.shape, 8, np.min_scalar_type(len(cut))).ravel()
    starts, ends, strength = (
        np.broadcast_to(a, ends.shape).ravel() for a in (starts, ends, strength)
    )

    def from_nodes(part: int) -> tuple[Array, Array]:
        own = np.flatnonzero(owners == part)
        a, b = starts[own], ends[own]
        keys = np.minimum(a, b).astype(np.int64) * count + np.maximum(a, b)
        if count**2 <= 8 * ends.size:  # a table is then quicker than sorting
            totals = np.bincount(keys, strength[own])
            keys, totals = np.flatnonzero(totals), totals[totals > 0]
        else:
            keys, which = np.unique(keys, return_inverse=True)
            totals = np.bincount(which, strength[own])
        return np.stack(np.divmod(keys, count), axis=1).astype(np.int32), totals.astype(np.float32)

    shares = run_all(from_nodes, range(len(cut)))
    pairs, totals = map(np.concatenate, zip(*shares, strict=True))
    return Links(pairs, totals, float(rows))
