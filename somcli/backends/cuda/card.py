"""The card that this process uses."""

import threading
from typing import Any

import torch
import triton

from somcli.backends.cuda.toolchain import check_toolchain
from somcli.errors import InputError, option

# Triton's interpreter runs the same kernels on the CPU, slowly, for tests.
INTERPRETED = triton.knobs.runtime.interpret
_LEAST_CAPABILITY = (8, 0)

_launching = threading.Lock()  # Triton does not promise that threads can launch side by side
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
    if device != _taken[0]:
        check_toolchain()
    _taken[0] = device
    torch.cuda.set_device(device)


def card() -> Any:
    return _taken[0]


def card_identity() -> str:
    """Names the card for every process alike. Its number depends on which cards a process sees."""
    return "interpreter" if INTERPRETED else str(torch.cuda.get_device_properties(card()).uuid)


def launch(kernel: Any, work: list[tuple[int, Any]], *arguments: Any, fused: bool = False) -> None:
    """`work` gives each axis's items, and how many a program takes.

    Unless it is `fused`, every product is rounded before it is added, as on the CPU.
    """
    grid = tuple(triton.cdiv(items, each.value) for items, each in work)
    with _launching, torch.cuda.device_of(arguments[0]):
        kernel[grid](*arguments, enable_fp_fusion=fused)


def wait() -> None:
    """Until the kernels that have been launched are done."""
    if not INTERPRETED:
        torch.cuda.current_stream(card()).synchronize()
