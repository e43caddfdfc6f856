"""Ops that make a tensor from numbers alone."""

import math
from collections.abc import Sequence

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Number, Value
from hlod.torch._ops.table import lowers


@lowers("full")
def full(shape: Sequence[int], fill: Number, *, dtype: torch.dtype) -> Value:
    return hlo.full(fill, dtype, shape)


@lowers("full_like", "fill.Scalar", "fill.Tensor")
def full_like(x: Value, fill: hlo.Operand, *, dtype: torch.dtype) -> Value:
    return hlo.full(fill, dtype, x.shape)


lowers("scalar_tensor")(lambda fill, *, dtype: hlo.full(fill, dtype))
lowers("zeros", "empty.memory_format", "empty_strided", "empty_permuted", "_efficientzerotensor")(
    lambda shape, *, dtype: hlo.full(0, dtype, shape)
)


@lowers("arange.start_step", "arange.start")
def arange(start: float, stop: float, step: float = 1, *, dtype: torch.dtype) -> Value:
    count = max(math.ceil((stop - start) / step), 0)
    return start + step * hlo.iota(
        [count], 0, torch.int64 if hlo.is_integer(dtype) else torch.float64
    )
