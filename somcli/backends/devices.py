"""The choice of processor. Each one's code is imported only when it is chosen."""

from typing import TYPE_CHECKING

from somcli.backends.search import Search
from somcli.errors import check_choice, missing_extra

if TYPE_CHECKING:
    from somcli.backends.base import Backend


def search_for(device: str) -> type[Search]:
    if _takes_card(device, 0):
        from somcli.backends.cuda.search import CudaSearch

        return CudaSearch
    from somcli.backends.cpu.search import CpuSearch

    return CpuSearch


def backend_for(device: str, rank: int = 0) -> type["Backend"]:
    """`rank` picks a card, for processes that share a machine."""
    if _takes_card(device, rank):
        from somcli.backends.cuda.backend import CudaBackend

        return CudaBackend
    from somcli.backends.cpu.backend import CpuBackend

    return CpuBackend


def _takes_card(device: str, rank: int) -> bool:
    check_choice(device, ("cpu", "cuda"))
    if device == "cpu":
        return False
    try:
        from somcli.backends.cuda.card import take_card
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "triton"):
            raise
        raise missing_extra("The device cuda", "gpu") from None
    take_card(rank)
    return True
