"""Asks for huge pages for large results, as NumPy does for its arrays.

PyTorch gets such a tensor's memory anew from the system at each call. To fault that in, a small
page at a time, takes several times as long as to fill it.
"""

import ctypes
import math
import mmap

import torch

_LEAST_BYTES = 4 << 20

_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def is_large(dtype: torch.dtype, shape: tuple[int, ...]) -> bool:
    size: int = math.prod(shape) * dtype.itemsize
    return size >= _LEAST_BYTES


def use_huge_pages(x: torch.Tensor) -> None:
    """A system that has none refuses, and that does no harm."""
    skipped = -x.data_ptr() % mmap.PAGESIZE
    _madvise(x.data_ptr() + skipped, x.nbytes - skipped, mmap.MADV_HUGEPAGE)
