"""A checksum of all that a model file holds, so that damage is never read as a map."""

import zlib
from typing import Any

import h5py
import numpy as np

NAME = "checksum"
_LIBRARY_S_OWN = (NAME, "DIMENSION_LIST", "REFERENCE_LIST")


def checksum_of(file: Any) -> str:
    """The CRC-32 of each object's name, attributes and values, in the order of the names."""
    items = {"": file}
    file.visititems(items.__setitem__)
    crc = 0
    for name, item in sorted(items.items()):
        parts: list[Any] = [name]
        for key in sorted(set(item.attrs) - set(_LIBRARY_S_OWN)):
            parts += key, item.attrs[key]
        for part in parts + ([item[...]] if isinstance(item, h5py.Dataset) else []):
            crc = zlib.crc32(_bytes_of(part), crc)
    return f"{crc:08x}"


def _bytes_of(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="surrogateescape")
    array = np.ascontiguousarray(value)
    return b"\0".join(array.ravel()) if array.dtype == object else array.data
