"""The passes on an NVIDIA GPU, with Triton kernels on PyTorch tensors."""
