"""The choice of processor. The GPU's libraries are imported only when it is chosen."""

from somcli.backends.base import Backend
from somcli.backends.cpu.backend import CpuBackend
from somcli.errors import check_choice, missing_extra


def backend_for(device: str, rank: int = 0) -> type[Backend]:
    """`rank` picks a card, for processes that share a machine."""
    check_choice(device, ("cpu", "cuda"))
    if device == "cpu":
        return CpuBackend
    try:
        from somcli.backends.cuda.backend import CudaBackend
        from somcli.backends.cuda.card import take_card
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "triton"):
            raise
        raise missing_extra("The device cuda", "gpu") from None
    take_card(rank)
    return CudaBackend
