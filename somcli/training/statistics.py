"""The last pass, over every row: hits, errors, and each node's labels and target."""

from typing import NamedTuple

import numpy as np

from somcli.backends.base import Backend
from somcli.backends.map_errors import MapErrors
from somcli.core import limits
from somcli.core.arrays import Array, Pick
from somcli.core.threads import PerThread, run_all, thread_count
from somcli.dataset.chunks import Chunk
from somcli.dataset.dataset import Dataset
from somcli.dataset.spool import Kept, Spool
from somcli.io.arrays import loaded
from somcli.model.data import Labels, Target

Assigned = list[tuple[Chunk, Pick, Kept]]  # rows, with their nodes


class Statistics(NamedTuple):
    errors: MapErrors
    labels: Labels | None
    targets: tuple[Target, ...]


def check_label_table(nodes: int, classes: int) -> None:
    what = f"Counting {classes:,} classes on {nodes:,} nodes"
    limits.check_memory(8 * nodes * classes * (2 + thread_count()), what, "Use fewer of either.")


def node_statistics(backend: Backend, spool: Spool) -> Statistics:
    data, lattice, unit = backend.data, backend.lattice, backend.units[-1]
    assigned: Assigned = []

    def keep(chunk: Chunk, pick: Pick, nodes: Array) -> None:
        assigned.append((chunk, pick, spool.keep(nodes)))

    statistics = Statistics(
        backend.assign(keep if data.roles.label or data.roles.targets else None),
        _labels(data, assigned, lattice.count, unit) if data.roles.label else None,
        tuple(
            _target(data, at, assigned, lattice.count, unit)
            for at in range(len(data.roles.targets))
        ),
    )
    for *_, nodes in assigned:
        spool.release(nodes)
    return statistics


def _counted(
    data: Dataset, target: int | None, part: tuple[Chunk, Pick, Kept]
) -> tuple[Array, Array, Array]:
    """The node, the value and the weight of each row that has all three. None is the label."""
    chunk, pick, kept = part
    nodes = loaded(kept)
    values = (
        chunk.column("label", pick) if target is None else chunk.column("targets", pick)[:, target]
    )
    weights = data.weights(chunk, pick) if data.is_weighted else np.ones(len(nodes))
    known = (nodes >= 0) & (weights > 0) & (values >= 0 if target is None else values == values)
    return nodes[known].astype(np.int64), values[known], weights[known]


def _labels(data: Dataset, assigned: Assigned, nodes: int, unit: float) -> Labels:
    classes = data.census.classes
    sums = PerThread(lambda: np.zeros(nodes * len(classes), np.int64))

    def add(part: tuple[Chunk, Pick, Kept]) -> None:
        node, code, weight = _counted(data, None, part)
        np.add.at(sums.mine(), node * len(classes) + code, np.ceil(weight * unit).astype(np.int64))

    run_all(add, assigned)
    totals = data.communicator.add(np.sum(sums.all(), axis=0)).reshape(nodes, -1)
    counts = totals / unit * data.census.heaviest if data.is_weighted else totals // int(unit)
    return Labels(data.roles.label or "", classes, counts, data.census.class_type)


def _target(data: Dataset, at: int, assigned: Assigned, nodes: int, unit: float) -> Target:
    """Each node's sums are in units of its own range, so no other node's outlier blurs them."""
    greatest = PerThread(lambda: np.full((3, nodes), -np.inf))
    sums = PerThread(lambda: np.zeros((4, nodes), np.int64))

    def widen(part: tuple[Chunk, Pick, Kept]) -> None:
        node, value, weight = _counted(data, at, part)
        for so_far, values in zip(greatest.mine(), (-value, value, weight), strict=True):
            np.maximum.at(so_far, node, values)

    run_all(widen, assigned)
    ends = np.max(data.communicator.gather(greatest.all()), axis=0)
    lowest, highest, heaviest = np.where(np.isfinite(ends), ends, np.nan) * [[-1], [1], [1]]
    middle, reach = lowest / 2 + highest / 2, highest / 2 - lowest / 2

    def add(part: tuple[Chunk, Pick, Kept]) -> None:
        node, value, weight = _counted(data, at, part)
        t = (value - middle[node]) / np.where(reach > 0, reach, 1)[node]
        units = weight / heaviest[node] * unit
        for so_far, terms in zip(sums.mine(), (1, units, units * t, units * t * t), strict=True):
            np.add.at(so_far, node, np.rint(terms).astype(np.int64))

    run_all(add, assigned)
    counts, mass, plain, square = data.communicator.add(np.sum(sums.all(), axis=0))
    with np.errstate(invalid="ignore"):
        mean = plain / mass
        spread = np.sqrt(np.maximum(square / mass - mean**2, 0)) * reach
    return Target.of(data.roles.targets[at], middle + mean * reach, spread, counts)
