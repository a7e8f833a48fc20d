"""The choice of processor. The GPU's libraries are imported only when it is chosen."""

import importlib
from typing import Any

from somcli.errors import InputError, missing_extra
from somcli.kernels.layout import Array
from somcli.search.cpu import Search


def import_gpu(device: str, rank: int = 0) -> Any:
    """`rank` picks a card, for processes that share a machine."""
    if device != "cuda":
        raise InputError(f"{device!r} is not a device. The choices are: cpu, cuda.")
    try:
        gpu = importlib.import_module("somcli.gpu")
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "triton"):
            raise
        raise missing_extra("--device cuda", "gpu") from None
    gpu.take_card(rank)
    return gpu


def search_on(device: str, weights: Array, metric: int, expected_rows: int) -> Search:
    kind = Search if device == "cpu" else import_gpu(device).GpuSearch
    return kind(weights, metric, expected_rows)
