"""A linear model at each node. A row's answer is a blend of those of its nearest nodes."""

from typing import NamedTuple

import numpy as np

from somcli.core.arrays import Array
from somcli.core.metric import Metric
from somcli.kernels.layout import LocalFit
from somcli.kernels.local import project

TERMS = 48  # at most; wider rows are projected on as many principal components
BLENDED = 8  # nodes for each row; the last only marks where the shares reach 0


class LocalModels(NamedTuple):
    basis: Array  # (features, TERMS) float32; if it is empty, the features are the terms
    centres: Array  # (nodes, terms)
    label: LocalFit | None
    targets: tuple[LocalFit, ...]


def terms_of(rows: Array, nodes: Array, scaled: Array, metric: Metric, basis: Array) -> Array:
    """As float32. What a row lacks is taken from its node, and so adds nothing."""
    if np.isnan(rows.sum()):
        rows = np.where(np.isnan(rows), scaled[nodes].astype(np.float32), rows)
    points = metric.points(rows.astype(float)) if metric.is_angular else rows
    points = np.ascontiguousarray(points, np.float32)
    if not basis.size:
        return points
    terms = np.empty((len(points), basis.shape[1]), np.float32)
    project(points, basis, terms)
    return terms
