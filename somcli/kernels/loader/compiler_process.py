"""Runs the compiler in a process of its own, out of reach of the user's Numba settings."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

_IDLE_SECONDS = 10.0  # after which the process ends, to give its memory back
_PROGRAM = "from somcli.kernels.loader.compiler import serve; serve()"

_lock = threading.Lock()
_idle: dict[int, tuple[subprocess.Popen[bytes], threading.Timer]] = {}  # a fork starts its own


class KernelError(Exception):
    """A kernel that cannot be compiled: a fault in the code, and not in the input."""


def compile_elsewhere(function: Callable[..., Any], types: Any) -> bytes:
    """The kernel's symbol, a line end, and its object code."""
    process: Any = _take() or _start()
    try:
        pickle.dump((function.__module__, function.__name__, types), process.stdin)
        process.stdin.flush()
        answer = pickle.load(process.stdout)
    except (EOFError, OSError):
        raise KernelError(f"The compiler stopped: {process.communicate()[1].decode()}") from None
    timer = threading.Timer(_IDLE_SECONDS, lambda: (idle := _take()) and idle.communicate())
    timer.daemon = True
    _idle[os.getpid()] = process, timer
    timer.start()
    if isinstance(answer, str):
        raise KernelError(f"{function.__module__}.{function.__name__}: {answer}")
    return answer


def _take() -> subprocess.Popen[bytes] | None:
    with _lock:
        if os.getpid() not in _idle:
            return None
        process, timer = _idle.pop(os.getpid())
        timer.cancel()
        return process if process.poll() is None else None


def _start() -> subprocess.Popen[bytes]:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    return subprocess.Popen(
        [sys.executable, "-P", "-W", "ignore", "-c", _PROGRAM],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment,
        cwd=Path(__file__).parent,  # Numba also reads settings from the working directory
    )
