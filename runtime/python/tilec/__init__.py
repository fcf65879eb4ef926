"""Tile kernels on PyTorch and NumPy arrays.

kernels = tilec.load("attention.tile")
o = kernels.attention(q, k, v, CAUSAL=True)
"""

from ._tilec import Error, Kernel, Module, compile, load

__all__ = ["Error", "Kernel", "Module", "compile", "load"]
