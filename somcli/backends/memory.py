"""Where a device keeps its arrays."""

import numpy as np

from somcli.core.arrays import Array, DeviceArray


class Memory:
    """The host's own, in which nothing has to move."""

    def empty(self, shape: tuple[int, ...], dtype: str) -> DeviceArray:
        return np.empty(shape, dtype)

    def place(self, array: Array | DeviceArray) -> DeviceArray:
        return array

    def fetch(self, array: DeviceArray | Array) -> Array:
        return array
