"""Self-organizing maps: `train`, then `Model.map`, `Model.save` and `load`."""

import importlib
from typing import TYPE_CHECKING, Any

from somcli.errors import InputError

if TYPE_CHECKING:
    from somcli.api import train
    from somcli.model.model import Model
    from somcli.model.storage import load

__version__ = "0.1.0"
__all__ = ["InputError", "Model", "load", "train"]

# Imported on first use, so that `somcli --help` need not wait for NumPy.
_HOMES = {"train": "api", "load": "model.storage", "Model": "model.model", "SOM": "estimator"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'somcli' has no attribute {name!r}")
    return getattr(importlib.import_module(f"somcli.{_HOMES[name]}"), name)
