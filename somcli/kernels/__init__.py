"""Numba kernels. They take arrays and numbers, allocate nothing and raise nothing.

Call one through `call("module.function", ...)`. Only `layout`, `cpu` and `runtime` are
imported in an ordinary run: the other modules import Numba, and load when a kernel is compiled.
"""

from somcli.kernels.runtime import call

__all__ = ["call"]
