"""Turns Python functions into machine code, without importing Numba into the job.

Importing Numba would double a short command's time. So a kernel is compiled in a process of its
own, once for each set of argument types, and its object code is kept on disk.
"""

from somcli.kernels.loader.handle import Kernel, inline, kernel

__all__ = ["Kernel", "inline", "kernel"]
