"""Rearranging and scaling blocks of rows."""

import numpy as np

from somcli.core.arrays import Array
from somcli.kernels.loader import kernel
from somcli.kernels.loader.cpu import LANES
from somcli.kernels.simd import convert, load, maximum, minimum, store, where

_LARGEST = 1e37  # leaves room in float32 to subtract one value from another


@kernel
def standardize(values: Array, offset: Array, factor: Array, out: Array) -> None:
    """`(values - offset) * factor` in float64, rounded once to float32.

    values (n, features); offset and factor (features,); out (n, features or more).
    """
    for i in range(len(values)):
        for k in range(0, values.shape[1], LANES):
            x = (convert(load(values[i], k), np.float64) - load(offset, k)) * load(factor, k)
            x = where(x == x, maximum(minimum(x, _LARGEST), -_LARGEST), x)
            store(out[i], k, convert(x, np.float32))
