"""Each column's middle and spread, in ways that no division of the rows can change."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from somcli.core.arrays import Array, RowBlock, spans
from somcli.core.mpi import Communicator
from somcli.core.threads import PerThread, run_all
from somcli.features.selection import Extent
from somcli.kernels.sums import moments

_UNIT = 2.0**48
_ROWS_IN_A_SUM = 2**14  # of that many units each, so that the sum fits 63 bits
_SPLIT = 24


def mean_and_deviation(
    blocks: Sequence[Callable[[], RowBlock]],
    extent: Extent,
    communicator: Communicator,
    *,
    sparse: bool = False,
) -> tuple[Array, Array]:
    middle = np.zeros_like(extent.low) if sparse else extent.low / 2 + extent.high / 2
    reach = np.maximum(extent.high - middle, middle - extent.low)
    factor = np.ldexp(1.0, -np.frexp(reach)[1])
    totals = PerThread(lambda: np.zeros((2, 3, len(middle)), np.int64))

    def add(load: Callable[[], Any]) -> None:
        values = load()
        for span in spans(values.shape[0], _ROWS_IN_A_SUM):
            sums = np.zeros((3, len(middle)), np.int64)
            if sparse:
                _add_sparse(values[span], factor, sums)
            else:
                moments(values[span], middle, factor, _UNIT, sums)
            totals.mine()[:] += np.divmod(sums, 1 << _SPLIT)  # two words hold any number of rows

    run_all(add, blocks)
    high, low = communicator.add(np.sum(totals.all(), axis=0))
    count, plain, square = (high + (low >> _SPLIT)) * 2.0**_SPLIT + (low & (1 << _SPLIT) - 1)
    mean = plain / _UNIT / np.maximum(count, 1)
    variance = np.maximum(square / _UNIT / np.maximum(count, 1) - mean**2, 0)
    return middle + mean / factor, np.sqrt(variance) / factor


def _add_sparse(values: Any, factor: Array, sums: Array) -> None:
    t = values.data * factor[values.indices]
    sums[0] = values.shape[0]
    np.add.at(sums[1], values.indices, np.rint(t * _UNIT).astype(np.int64))
    np.add.at(sums[2], values.indices, np.rint(t * _UNIT * t).astype(np.int64))


def quartiles(sample: Array) -> Array:
    """(3, columns), over the present values; NaN where there are none."""
    ordered = np.sort(sample.T.astype(float), axis=1)  # NaN goes last
    at = np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 0)[:, None] * np.array([0.25, 0.5, 0.75])
    below, above = (np.take_along_axis(ordered, f(at).astype(int), 1) for f in (np.floor, np.ceil))
    return (below + (above - below) * (at % 1)).T


def quiet_origin(sample: Array, extent: Extent) -> Array:
    """Under `scale: none`, the offset that keeps data far from 0 from losing digits in float32.

    It is 0 where that loses little, and otherwise a round number, so that round data stays exact.
    """
    lower, median, upper = np.nan_to_num(quartiles(sample))
    spread = np.where(upper > lower, upper - lower, extent.high - extent.low)
    spread[~(spread > 0)] = 1  # a constant column may vary in the rows that are mapped later
    step = np.ldexp(1.0, np.minimum(np.frexp(spread)[1] - 1, np.frexp(median)[1] - 24))
    return np.where(np.abs(median) > 4 * spread, np.round(median / step) * step, 0)
