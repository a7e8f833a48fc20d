"""The card that this process uses."""

import os
import shutil
import threading
from functools import cache
from typing import Any

import torch
import triton

from somcli.core.arrays import Array
from somcli.errors import InputError, option

# Triton's interpreter runs the same kernels on the CPU, slowly, for tests.
INTERPRETED = triton.knobs.runtime.interpret
_INTERPRETER_MEMORY = 1 << 30
_LEAST_CAPABILITY = (8, 0)

launching = threading.Lock()  # Triton does not promise that threads can launch side by side
_taken = [torch.device("cpu")]


def take_card(rank: int) -> None:
    if INTERPRETED:
        return
    if not torch.cuda.is_available():
        raise InputError(
            "PyTorch sees no NVIDIA card. Check nvidia-smi and that this PyTorch is "
            f"a CUDA build, or leave out {option('device')}."
        )
    device = torch.device("cuda", rank % torch.cuda.device_count())
    if (capability := torch.cuda.get_device_capability(device)) < _LEAST_CAPABILITY:
        raise InputError(
            f"{torch.cuda.get_device_name(device)} has the compute capability "
            f"{capability[0]}.{capability[1]}, and Triton needs 8.0, as from the A100 on. "
            f"Leave out {option('device')}."
        )
    if not any(map(shutil.which, [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"])):
        raise InputError(
            "Triton needs a C compiler to launch its kernels. Install gcc or clang, name one in "
            f"$CC, or leave out {option('device')}."
        )
    _taken[0] = device
    torch.cuda.set_device(device)


def card() -> Any:
    return _taken[0]


@cache
def usable_bytes() -> int:
    """What was free when first asked; asking takes a millisecond."""
    if INTERPRETED:
        return _INTERPRETER_MEMORY
    pooled = torch.cuda.memory_reserved(card()) - torch.cuda.memory_allocated(card())
    return int(torch.cuda.mem_get_info(card())[0] + pooled)


def on_host(array: Array) -> Any:
    """Rows are only ever read, though they may lie in a read-only file."""
    return torch.from_numpy(array if array.flags.writeable else array.copy())


def upload(array: Array) -> Any:
    return on_host(array).to(card())
