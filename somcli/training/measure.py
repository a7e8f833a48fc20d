"""The last pass, over every row: hits, errors, and each node's labels and target."""

from typing import NamedTuple

import numpy as np

from somcli import limits
from somcli.dataset.chunks import Chunk, Pick
from somcli.dataset.spool import fetch
from somcli.kernels.layout import Array, Nearest
from somcli.lattice import Lattice
from somcli.model.answers import Labels, Target
from somcli.parallel import PerThread, thread_count
from somcli.search.tally import Tally
from somcli.training.runner import Runner


class Measured(NamedTuple):
    tally: Tally
    labels: Labels | None
    target: Target | None


def check_label_table(nodes: int, classes: int) -> None:
    what = f"Counting {classes:,} classes on {nodes:,} nodes"
    limits.check_memory(8 * nodes * classes * (2 + thread_count()), what, "Use fewer of either.")


def measure(weights: Array, lattice: Lattice, runner: Runner) -> Measured:
    data, roles = runner.data, runner.data.read.roles
    tallies = PerThread(lambda: Tally(lattice))
    counts = PerThread(lambda: np.zeros((lattice.count, len(data.classes)), np.int64))
    moments = PerThread(lambda: np.zeros((3, lattice.count), np.int64))
    low, high = data.read.extras.get("target", (0.0, 0.0))
    middle, reach, unit = (low + high) / 2, (high - low) / 2 or 1.0, runner.units[-1]

    def look(chunk: Chunk, pick: Pick, found: Nearest) -> None:
        tallies.mine().add(found)
        if roles.label:
            codes = data.labels(chunk, pick)
            known = (codes >= 0) & (found.node >= 0)
            cells = found.node[known].astype(np.int64) * len(data.classes) + codes[known]
            np.add.at(counts.mine().ravel(), cells, 1)
        if roles.target:
            t = (fetch(chunk.target)[pick] - middle) / reach
            known = ~np.isnan(t) & (found.node >= 0)
            for power, sums in enumerate(moments.mine()):
                np.add.at(
                    sums, found.node[known], np.rint(t[known] ** power * unit).astype(np.int64)
                )

    runner.visit(runner.search(weights, data.count), look)
    labels = target = None
    if roles.label:
        labels = Labels(
            roles.label, list(data.classes), data.team.add(np.sum(counts.all(), axis=0))
        )
    if roles.target:
        count, plain, square = data.team.add(np.sum(moments.all(), axis=0)) / unit
        with np.errstate(invalid="ignore"):
            mean = plain / count
            spread = np.sqrt(np.maximum(square / count - mean**2, 0)) * np.where(
                count == 1, 0, reach
            )
        target = Target(roles.target, middle + mean * reach, spread, count.astype(np.int64))
    return Measured(Tally(lattice).merge(tallies.all(), data.team), labels, target)
