"""Calls compiled kernels without importing Numba, which would double a short command's time.

A kernel is compiled once for each set of argument types. Its object code is kept on disk under
a hash of the kernel sources and the processor, and takes its arguments as one list of words.
"""

import ctypes
import hashlib
import logging
import os
import struct
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np
from llvmlite import binding

from somcli.files import replacing
from somcli.kernels import cpu

log = logging.getLogger("somcli")

# Numba's own convention: status = function(&result, &exception, arguments)
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)
_loaded: dict[tuple[str, Any], Callable[..., int]] = {}
_engines: list[Any] = []  # they own the loaded code
_loading = threading.Lock()


def call(name: str, *arguments: Any) -> int:
    """Runs the kernel `module.function`, with the GIL released, and returns its integer."""
    words: list[int] = []
    key = name, _flatten(arguments, words)
    if key not in _loaded:
        with _loading:
            if key not in _loaded:
                _loaded[key] = _load(key, arguments)
    result = (ctypes.c_int64 * 2)()
    packed = struct.pack(f"{len(words)}q", *words)
    if _loaded[key](result, ctypes.byref(result, 8), packed):
        raise RuntimeError(f"the kernel {name} failed")
    return int(result[0])


def _flatten(value: Any, words: list[int]) -> Any:
    """Appends the value's words, and returns a key for its type."""
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise TypeError("kernels take contiguous arrays")
        words.append(id(value))  # the kernel reads its place and shape, without holding the GIL
        return value.dtype, value.ndim
    if isinstance(value, tuple):
        return tuple([_flatten(item, words) for item in value])
    if isinstance(value, float):
        words += struct.unpack("q", struct.pack("d", value))
        return "float"
    words.append(value.__index__())
    return "int"


def _load(key: tuple[str, Any], arguments: tuple[Any, ...]) -> Callable[..., int]:
    path = _cache_folder() / f"{key[0]}-{_digest(repr(key).encode())}"
    symbol, code = (_read(path) or _compile(path, key[0], arguments)).split(b"\n", 1)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), cpu.target_machine())
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    return _ENTRY(engine.get_function_address(symbol.decode()))


def _read(path: Path) -> bytes | None:
    """A cached kernel, unless it is absent or damaged."""
    with suppress(OSError):
        digest, _, content = path.read_bytes().partition(b"\n")
        if digest == _digest(content).encode():
            return content
    return None


def _compile(path: Path, name: str, arguments: tuple[Any, ...]) -> bytes:
    from filelock import FileLock

    _announce()
    with ExitStack() as stack:
        # Jobs that start cold together wait for one of them. The cache only saves time, so
        # where it cannot be locked or written the job goes on without it.
        with suppress(OSError, NotImplementedError):
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            stack.enter_context(FileLock(f"{path}.lock", timeout=120))
        if content := _read(path):
            return content
        from somcli.kernels.compiler import compile_kernel

        symbol, code = compile_kernel(name, arguments)
        content = symbol.encode() + b"\n" + code
        try:
            with replacing(path) as draft:
                draft.write_bytes(_digest(content).encode() + b"\n" + content)
        except OSError:
            _warn_uncached()
        return content


@cache
def _announce() -> None:
    log.info("Compiling kernels for this processor; later runs reuse them.")


@cache
def _warn_uncached() -> None:
    log.warning(f"Cannot keep kernels in {_cache_folder()}. Set SOMCLI_CACHE to a writable folder.")


@cache
def _cache_folder() -> Path:
    from platformdirs import user_cache_dir

    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    build = f"{llvmlite.__version__} {binding.get_process_triple()} {cpu.NAME} {cpu.FEATURES}"
    root = os.environ.get("SOMCLI_CACHE") or user_cache_dir("somcli")
    return Path(root, _digest(b"".join([build.encode(), *sources])))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
