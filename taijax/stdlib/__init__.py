"""The library that kernels call, written in the kernel language."""
