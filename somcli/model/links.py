"""The graph in which each row links its nearest node to its next few."""

from typing import NamedTuple

import numpy as np

from somcli.core.arrays import Array
from somcli.core.threads import in_parts, parts, run_all

LINKED = 8  # nodes for each row, with its nearest
_REACH = 8.0  # times a node's own squared spread, over which a link fades
_BY_RANK, _TOTAL = 0.3, 1.8  # the power of the rank that weakens a link, and a row's most
_FLAT = 11  # in a plane, the ratio of a row's squared distances to its fourth and first nodes
_PRIOR_ROWS = 5  # with the mean spread, which steady that of a node with few
_SORTED_AT_ONCE = 2**17  # links, by each thread
_SECONDS_TO_SUM = 2e-8  # for each link


class Links(NamedTuple):
    pairs: Array  # (links, 2) of nodes, each pair once
    strength: Array
    rows: float  # that made them


def links_between(nodes: Array, squares: Array, weights: Array, count: int) -> Links:
    """From (rows, up to LINKED) of nearest nodes in order, and of squared distances to them.

    A link is strong where the row could as well belong to the other node.
    """
    if not len(nodes):
        return Links(np.empty((0, 2), np.int32), np.empty(0, np.float32), 0.0)
    own, others, least = nodes[:, 0], nodes[:, 1:], squares[:, 0]
    prior = _PRIOR_ROWS * (weights @ least) / max(weights.sum(), 1e-300)
    spreads = np.bincount(own, weights * least, count) + prior + 1e-300
    spreads /= np.bincount(own, weights, count) + _PRIOR_ROWS
    # Along a thin curve, chance leaves gaps that are wide beside a node's spread.
    nearest, fourth = np.median(squares[::4, [0, min(3, others.shape[1])]], axis=0)
    reach = _REACH * np.clip(fourth / (_FLAT * nearest + 1e-100), 1, 6) ** 1.5
    by_rank = np.arange(1, LINKED) ** -_BY_RANK
    by_rank = (by_rank * _TOTAL / by_rank.sum())[: others.shape[1]]

    def faded(rows: slice) -> Array:
        theirs = spreads[others[rows]]
        gaps = squares[rows, 1:] - np.minimum(least[rows, None], theirs)
        with np.errstate(over="ignore"):
            strength = np.exp(gaps / (-reach * np.minimum(spreads[own[rows]][:, None], theirs)))
        return strength * (weights[rows, None] * by_rank)

    strength = in_parts(faded, others.shape, 20)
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
