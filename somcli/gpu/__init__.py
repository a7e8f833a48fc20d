"""The batch pass and the search on an NVIDIA GPU, with Triton kernels on PyTorch tensors."""

from somcli.gpu.card import take_card
from somcli.gpu.runner import GpuRunner
from somcli.gpu.search import GpuSearch

__all__ = ["GpuRunner", "GpuSearch", "take_card"]
