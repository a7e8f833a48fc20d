"""NumPy's .npy files, and any other array that lies plainly in a file."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from somcli.config.schema import Reading
from somcli.readers.arrays import ArrayTable, samples_table
from somcli.readers.table import Table


@dataclass(frozen=True)
class OnDisk:
    """Maps only the rows asked for, so that the memory in use does not grow with the file."""

    file: Any
    offset: int
    shape: tuple[int, ...]
    dtype: Any

    def __getitem__(self, index: Any) -> Any:
        span, *rest = index if isinstance(index, tuple) else (index,)
        start, stop, _ = span.indices(self.shape[0])
        shape = (stop - start, *self.shape[1:])
        if not prod(shape):
            return np.empty(shape, self.dtype)
        offset = self.offset + start * prod(shape[1:]) * self.dtype.itemsize
        rows = np.memmap(self.file, self.dtype, "r", offset, shape)
        return rows[(slice(None), *rest)] if rest else rows


def open_table(path: str, options: Reading) -> Table:
    array = np.lib.format.open_memmap(path, mode="r")  # which never unpickles
    if array.dtype.names:
        return ArrayTable(path, options, columns={name: array[name] for name in array.dtype.names})
    if not array.flags.c_contiguous:
        return samples_table(path, options, array)
    return samples_table(path, options, OnDisk(path, array.offset, array.shape, array.dtype))
