"""Triton kernels. Each takes tensors, which it sees as pointers, and numbers."""
