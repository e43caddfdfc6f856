"""Cumulative ops, as windows that reach back to the start of a dimension."""

import math
import operator
from collections.abc import Callable

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Number, Value
from hlod.torch._ops.pointwise import functions as f
from hlod.torch._ops.table import lowers

Combiner = Callable[[Value, Value], Value]


def scan(x: Value, dim: int, combine: Combiner, identity: Number) -> Value:
    if x.size <= 1:
        return x
    sizes = [size if d == x.axis(dim) else 1 for d, size in enumerate(x.shape)]
    padding = [(size - 1, 0) for size in sizes]
    return hlo.reduce_window([x], [identity], combine, sizes, padding=padding)[0]


def _accumulated(x: Value, dtype: torch.dtype) -> Value:
    """PyTorch keeps a running total in the next wider float."""
    wider = {torch.float32: torch.float64, torch.complex64: torch.complex128}
    return x.to(dtype).to(wider.get(dtype, hlo.opmath(dtype)))


lowers("cumsum")(lambda x, dim, *, dtype: scan(_accumulated(x, dtype), dim, operator.add, 0))
lowers("cumprod")(lambda x, dim, *, dtype: scan(_accumulated(x, dtype), dim, operator.mul, 1))


@lowers("logcumsumexp", "_logcumsumexp")
def logcumsumexp(x: Value, dim: int) -> Value:
    if x.dtype.is_complex:
        raise hlo.Unsupported("it is complex")
    return scan(x.widened(), dim, f.logaddexp, -math.inf)


def _with_indices(x: Value, dim: int, extreme: Combiner, identity: Number) -> list[Value]:
    """Each index is of the latest NaN, or else of the latest extreme."""
    if not x.rank:
        return [x, hlo.full(0, torch.int64)]
    best = scan(x, dim, extreme, identity)
    records = hlo.where(x.eq(best) | f.is_nan(x), hlo.iota(x.shape, dim), 0)
    return [best, scan(records, dim, hlo.maximum, hlo.lowest(torch.int64))]


lowers("cummax")(lambda x, dim: _with_indices(x, dim, hlo.maximum, hlo.lowest(x.dtype)))
lowers("cummin")(lambda x, dim: _with_indices(x, dim, hlo.minimum, hlo.highest(x.dtype)))
