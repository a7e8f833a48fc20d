"""The object that stands for a kernel, and the call into its machine code."""

import ctypes
import os
import struct
import threading
from collections.abc import Callable
from functools import update_wrapper
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from somcli.kernels.loader import cache

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Numba's own convention: status = function(&result, &exception, arguments)
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)
_DEBUGGING = os.environ.get("SOMCLI_DEBUG_KERNELS") == "1"
_loading = threading.Lock()


class Kernel(Generic[Arguments, Result]):
    """Called from Python it runs with the GIL released, and may return only an integer or None.

    It takes contiguous arrays, numbers and tuples of them. Kernels may also call one another,
    and then return anything.
    """

    def __init__(self, function: Callable[Arguments, Result], *, inlined: bool) -> None:
        update_wrapper(self, function)
        self.function, self.inlined = function, inlined
        self._entries: dict[Any, Callable[..., int]] = {}
        self._returns = function.__annotations__.get("return") is not None

    def __call__(self, *arguments: Arguments.args, **_: Arguments.kwargs) -> Result:
        if _DEBUGGING:
            from somcli.kernels.loader.compiler import jitted

            return jitted(self, checked=True)(*arguments)
        words: list[int] = []
        types = _flatten(arguments, words)
        if types not in self._entries:
            with _loading:
                if types not in self._entries:
                    self._entries[types] = _ENTRY(cache.address_of(self.function, types))
        result = (ctypes.c_int64 * 2)()
        packed = struct.pack(f"{len(words)}q", *words)
        if self._entries[types](result, ctypes.byref(result, 8), packed):
            raise RuntimeError(f"the kernel {self.function.__name__} failed")
        return result[0] if self._returns else None  # type: ignore[return-value]


def kernel(function: Callable[Arguments, Result]) -> Kernel[Arguments, Result]:
    return Kernel(function, inlined=False)


def inline(function: Callable[Arguments, Result]) -> Kernel[Arguments, Result]:
    """For a small part of other kernels."""
    return Kernel(function, inlined=True)


def _flatten(value: Any, words: list[int]) -> Any:
    """Appends the value's 64-bit words, and describes its type for `compiler._type_of`."""
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise TypeError("kernels take contiguous arrays")
        words.append(id(value))  # the kernel reads its place and shape, without holding the GIL
        return value.dtype, value.ndim
    if isinstance(value, tuple):
        return type(value), tuple([_flatten(item, words) for item in value])
    if isinstance(value, float):
        words += struct.unpack("q", struct.pack("d", value))
        return float
    words.append(value.__index__())
    return int
