"""The refinement's pass over its sample of the rows, on this process's threads."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from somcli.backends.cpu.codebook import padded
from somcli.backends.cpu.search import CpuSearch
from somcli.core.arrays import Array, spans
from somcli.core.metric import Metric
from somcli.core.threads import run_all, thread_count
from somcli.kernels.layout import Candidates, Forces, Grouped, Strengths, aligned
from somcli.kernels.loader.cpu import LANES
from somcli.kernels.refine import choose_candidates, find_forces, move_nodes, sort_by_key
from somcli.lattice import Lattice

_WORTH_A_THREAD = 8e5  # rows x (features + _OVERHEAD)
_OVERHEAD = 40  # a row costs as much as this many more features would
_FAR, _LEAST_GROUP = 2.0, 5  # times the mean distance; fewer rows are strays, and get no node
_MOST_WORK = 2e9  # in one kernel call, which Ctrl-C has to wait for


class Errors(NamedTuple):
    """Among each row's candidates."""

    quantization: float
    topographic: float
    contested: float  # the rivals' mean share: a smooth form of the topographic error


class FarGroups(NamedTuple):
    owners: Array  # the node of each
    members: list[Array]
    shifts: Array  # from that node to their mean
    gains: Array  # how much less their squared distances would be from that mean
    losses: Array  # for every node, how much more its rows' would be without it


def epoch_work(rows: int, features: int) -> int:
    return rows * (features + _OVERHEAD)


class LocalSearch:
    """Each home's forces are summed by one thread, so the threads' number changes nothing."""

    def __init__(
        self, rows: Array, row_weights: Array, metric: Metric, lattice: Lattice, *, missing: bool
    ) -> None:
        self._rows, self._row_weights, self._missing = rows, row_weights, missing
        self._metric, self._adjacent = metric, lattice.adjacent
        count, self._nodes = len(rows), lattice.count
        self._forces = Forces(
            aligned((self._nodes, LANES, padded(rows.shape[1] + 1)), np.float32),
            np.empty((self._nodes, 4), np.float32),
            np.empty(count, np.int32),
            *np.empty((2, count), np.float32),
        )

    def closest_nodes(self, weights: Array) -> Array:
        """(nodes, LANES or fewer)"""
        search = CpuSearch(weights, self._metric, 64 * self._nodes)
        return search.find_few(weights, min(LANES, self._nodes), in_parallel=True)[0]

    def set_candidates(self, closest: Array) -> None:
        nodes, beside = np.empty((2, self._nodes, LANES), np.int32)
        choose_candidates(closest, self._adjacent, nodes, beside)
        self._candidates = Candidates(nodes, beside, *_grouped(nodes.ravel(), self._nodes))

    def set_homes(self, homes: Array) -> None:
        self._grouped = _grouped(homes, self._nodes)
        self._order = self._grouped.order[: self._grouped.starts[self._nodes]]
        self._grouped_weights = self._row_weights[self._order[: len(self._row_weights)]]
        rows, features = self._rows.shape
        work = epoch_work(rows + LANES * self._nodes, features)
        count = int(max(min(work / _WORTH_A_THREAD, thread_count()), work / _MOST_WORK, 1))
        effort = self._grouped.starts[: self._nodes + 1] + LANES * np.arange(self._nodes + 1)
        cuts = np.searchsorted(effort, np.linspace(0, effort[-1], count + 1)).tolist()
        self._parts = list(pairwise(cuts))

    def find_forces(self, weights: Array, strengths: Strengths) -> Errors:
        given = (
            self._rows,
            self._grouped_weights,
            self._grouped,
            weights,
            self._candidates,
            strengths,
        )

        def find(part: tuple[int, int]) -> None:
            scratch = aligned((3, padded(weights.shape[1] + 1), LANES), np.float32)
            find_forces(*given, self._metric.code, self._missing, *part, scratch, self._forces)

        run_all(find, self._parts)
        count, *sums = self._forces.errors.sum(axis=0, dtype=float).tolist()
        return Errors(*(value / max(count, 1e-300) for value in sums))

    def nearest(self) -> Array:
        """Each row's nearest candidate in the last pass; -1 for a row with no home."""
        nodes = np.full(len(self._rows), -1, np.int32)
        nodes[self._order] = self._forces.nodes[: len(self._order)]
        return nodes

    def far_groups(self, weights: Array) -> FarGroups:
        """From the last pass: for each node, the rows that lie far from it, if there are some."""
        count, nodes = len(self._order), self._forces.nodes[: len(self._order)]
        squares, gaps = self._forces.squares[:count], self._forces.gaps[:count]
        shares = self._grouped_weights if len(self._row_weights) else np.ones(count, np.float32)
        far = np.flatnonzero(squares > (_FAR * np.sqrt(squares).mean()) ** 2)
        far = far[np.bincount(nodes[far])[nodes[far]] >= _LEAST_GROUP]
        far = far[np.argsort(nodes[far], kind="stable")]
        owners, firsts = np.unique(nodes[far], return_index=True)
        offsets = np.nan_to_num(self._rows[self._order[far]] - weights[nodes[far]])
        mass = np.add.reduceat(shares[far], firsts)
        shifts = np.add.reduceat(offsets * shares[far, None], firsts) / mass[:, None]
        members = np.split(self._order[far], firsts[1:])
        losses = np.bincount(nodes, gaps * shares, self._nodes)
        return FarGroups(owners, members, shifts, mass * (shifts**2).sum(axis=1), losses)

    def moved(
        self, before: Array, tension: float, momentum: float, ahead: float, bounds: Array
    ) -> Array:
        """`before` and the result are (2, nodes, features): the weights and their velocities."""
        after, features = np.empty_like(before), before.shape[2]
        given = self._forces, self._candidates, self._adjacent, tension, momentum, ahead, bounds

        def move(span: slice) -> None:
            move_nodes(
                *given,
                span.start,
                span.stop,
                aligned((padded(features + 1),), np.float32),
                before,
                after,
            )

        size = max(-(-self._nodes // thread_count()), 2**15 // (features + LANES) + 1)
        run_all(move, spans(self._nodes, size))
        return after


def _grouped(keys: Array, count: int) -> Grouped:
    """The order runs on past its end, so that the last group of rows and its prefetch are whole."""
    grouped = Grouped(np.empty(count + 2, np.int32), np.zeros(len(keys) + 3 * LANES, np.int32))
    sort_by_key(keys, *grouped)
    return grouped
