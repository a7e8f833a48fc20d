"""Numba kernels. They take arrays and numbers, allocate nothing and raise nothing.

Import a kernel and call it like any function; `loader` compiles it or fetches it from the cache.
docs/kernels.md says how to write and debug one, and derives the search's error bound.
"""
