"""Ops that make a tensor from numbers alone."""

import math
from collections.abc import Sequence

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Operand, Value
from hlod.torch._ops.table import lowers

Dims = Sequence[int]


@lowers("full", "prims::full")
def full(shape: Dims, fill: Operand, *, dtype: torch.dtype) -> Value:
    return hlo.full(fill, dtype, shape)


@lowers("full_like", "fill.Scalar", "fill.Tensor", "prims::full_like", "prims::fill")
def full_like(x: Value, fill: Operand, *, dtype: torch.dtype) -> Value:
    return hlo.full(fill, dtype, x.shape)


@lowers("zeros", "_efficientzerotensor", "empty.memory_format", "empty_strided", "empty_permuted")
@lowers("prims::empty", "prims::empty_strided", "prims::empty_permuted")
def zeros(shape: Dims, *, dtype: torch.dtype) -> Value:
    return hlo.full(0, dtype, shape)


lowers("scalar_tensor", "prims::scalar_tensor")(lambda fill, *, dtype: hlo.full(fill, dtype))
lowers("ones")(lambda shape, *, dtype: hlo.full(1, dtype, shape))
lowers("zeros_like", "empty_like", "zero")(lambda x, *, dtype: hlo.full(0, dtype, x.shape))
lowers("ones_like")(lambda x, *, dtype: hlo.full(1, dtype, x.shape))
lowers("new_full")(lambda _, shape, fill, *, dtype: hlo.full(fill, dtype, shape))
lowers("new_ones")(lambda _, shape, *, dtype: hlo.full(1, dtype, shape))
lowers("new_zeros", "new_empty", "new_empty_strided")(
    lambda _, shape, *, dtype: hlo.full(0, dtype, shape)
)


@lowers("prims::iota")
def progression(count: int, *, start: float, step: float, dtype: torch.dtype) -> Value:
    return start + step * hlo.iota(
        [count], 0, torch.int64 if hlo.is_integer(dtype) else torch.float64
    )


@lowers("arange.start_step", "arange.start")
def arange(start: float, stop: float, step: float = 1, *, dtype: torch.dtype) -> Value:
    if dtype == torch.int64:
        count = len(range(int(start), int(stop), int(step)))
    else:
        count = math.ceil((stop - start) / step)
    return progression(count, start=start, step=step, dtype=dtype)


lowers("arange")(lambda stop, *, dtype: arange(0, stop, dtype=dtype))


def _diagonals(shape: Dims) -> Value:
    """Numbers the diagonal that each element of a matrix is on, upwards from the main one."""
    return hlo.iota(shape[-2:], 1) - hlo.iota(shape[-2:], 0)


lowers("eye")(lambda n: _diagonals([n, n]).eq(0))
lowers("eye.m")(lambda n, m: _diagonals([n, m]).eq(0))
