"""The path through rows that a line or ring lays out."""

import numpy as np

from somcli.kernels.layout import Array
from somcli.lattice import Lattice


def path_through(
    rows: Array, nodes: Array, weights: Array, lattice: Lattice
) -> tuple[Array, float]:
    """The rows' order, and the path's length. Rows with no node come last, off the path.

    Rows that share a node go by how far along they lie, from the node before to the node after.
    """
    index, is_ring = np.arange(lattice.count), lattice.topology == "ring"
    mode = "wrap" if is_ring else "clip"
    heading = weights.take(index + 1, 0, mode=mode) - weights.take(index - 1, 0, mode=mode)  # type: ignore[call-overload]
    along = np.nansum((rows - weights[nodes]) * heading[nodes], axis=1)
    order = np.lexsort((along, nodes, nodes < 0))
    return order, path_length(rows[order[: np.count_nonzero(nodes >= 0)]], is_ring)


def path_length(stops: Array, closed: bool) -> float:
    legs = np.diff(stops.astype(float), axis=0, append=stops[: int(closed)])
    return float(np.sqrt(np.nansum(legs**2, axis=1)).sum())
