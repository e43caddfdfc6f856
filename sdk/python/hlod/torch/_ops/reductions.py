"""Ops that combine the elements along some dimensions."""

from collections.abc import Sequence

import torch

from hlod.torch._hlo import Value
from hlod.torch._ops.table import lowers

Dims = Sequence[int] | None


@lowers("sum", "sum.dim_IntList")
def sum_(x: Value, dims: Dims = None, keepdim: bool = False, *, dtype: torch.dtype) -> Value:
    return x.to(dtype).widened().sum(x.axes(dims), keepdim)


@lowers("mean", "mean.dim")
def mean(x: Value, dims: Dims = None, keepdim: bool = False, *, dtype: torch.dtype) -> Value:
    return x.to(dtype).widened().mean(x.axes(dims), keepdim)


lowers("amax")(lambda x, dims, keepdim: x.max(x.axes(dims), keepdim))
lowers("amin")(lambda x, dims, keepdim: x.min(x.axes(dims), keepdim))
