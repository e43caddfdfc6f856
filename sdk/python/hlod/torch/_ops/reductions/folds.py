"""Reductions that visit each element once or twice."""

import math
from collections.abc import Callable, Sequence

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.pointwise import functions as f
from hlod.torch._ops.table import lowers

Dims = Sequence[int] | int | None
Fold = Callable[..., Value]


def _reduction(fold: Fold) -> Fold:
    def rule(x: Value, dims: Dims = None, keepdim: bool = False, *, dtype: torch.dtype) -> Value:
        return fold(x.to(dtype).widened(), x.axes(dims), keepdim)

    return rule


def _test(fold: Fold) -> Fold:
    """To these ops alone, an empty list means no dimension and not all of them."""

    def rule(x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
        return fold(x.to(torch.bool), [] if dims in ([], ()) else x.axes(dims), keepdim)

    return rule


def _prim(fold: Fold) -> Fold:
    return lambda x, dims, *, dtype: fold(x.to(dtype).widened(), x.axes(dims) if dims else [])


lowers("sum", "sum.dim_IntList")(_reduction(Value.sum))
lowers("prod", "prod.dim_int")(_reduction(Value.prod))
lowers("amax", "max")(_reduction(Value.max))
lowers("amin", "min")(_reduction(Value.min))
lowers("any", "any.dim", "any.dims", "_is_any_true")(_test(Value.sum))
lowers("all", "all.dim", "all.dims", "_is_all_true")(_test(Value.prod))
lowers("prims::sum")(_prim(Value.sum))
lowers("prims::prod")(_prim(Value.prod))
lowers("prims::amax")(_prim(Value.max))
lowers("prims::amin")(_prim(Value.min))


@lowers("mean", "mean.dim")
def mean(x: Value, dims: Dims = None, keepdim: bool = False, *, dtype: torch.dtype) -> Value:
    return x.to(hlo.opmath(dtype)).mean(x.axes(dims), keepdim)


@lowers("logsumexp")
def logsumexp(x: Value, dims: Dims, keepdim: bool, *, dtype: torch.dtype) -> Value:
    x, dims = x.to(dtype).widened(), x.axes(dims)
    top = x.real().max(dims, keepdim=True)
    top = hlo.where(f.is_finite(top), top, 0).to(x.dtype)
    total = f.exp(x - top).sum(dims, keepdim)
    return f.log(total) + top.reshape(total.shape)


# Extremes and where they lie


def _with_index(extreme: Fold) -> Callable[..., list[Value]]:
    def rule(x: Value, dim: int | None, keepdim: bool) -> list[Value]:
        """The index is of the first NaN, or else of the first extreme."""
        dims = x.axes(dim)
        best = extreme(x, dims, True)
        sizes = [size if d in dims else 1 for d, size in enumerate(x.shape)]
        count = math.prod(sizes)
        positions = hlo.iota([count], 0, torch.int32 if count < 2**31 else torch.int64)
        is_best = x.eq(best) | f.is_nan(x)
        index = hlo.where(is_best, positions.reshape(sizes), count).min(dims, keepdim)
        return [best.reshape(index.shape), index]

    return rule


max_with_index = lowers("max.dim")(_with_index(Value.max))
min_with_index = lowers("min.dim")(_with_index(Value.min))
lowers("argmax")(lambda x, dim, keepdim: max_with_index(x, dim, keepdim)[1])
lowers("argmin")(lambda x, dim, keepdim: min_with_index(x, dim, keepdim)[1])


# Moments and norms


@lowers("var_mean.correction")
def var_mean(x: Value, dims: Dims, *, correction: float | None, keepdim: bool) -> list[Value]:
    """Like PyTorch, it works in f64, where no square of an f32 overflows."""
    x, dims = x.to(torch.promote_types(x.dtype, torch.float64)), x.axes(dims)
    # Measured from one of them, equal elements have a variance of exactly 0.
    origin = x
    for d in dims:
        origin = origin.slice(d, 0, min(x.shape[d], 1))
    shifted = x - origin
    squares = f.squared_abs(shifted - shifted.mean(dims, keepdim=True)).sum(dims, keepdim)
    freedom = math.prod(x.shape[d] for d in dims) - (1 if correction is None else correction)
    return [squares / max(freedom, 0), x.mean(dims, keepdim)]


@lowers("std_mean.correction")
def std_mean(x: Value, dims: Dims, *, correction: float | None, keepdim: bool) -> list[Value]:
    variance, average = var_mean(x, dims, correction=correction, keepdim=keepdim)
    return [f.sqrt(variance), average]


def _without_mean(both: Callable[..., list[Value]]) -> Fold:
    def rule(x: Value, dims: Dims, *, correction: float | None, keepdim: bool = False) -> Value:
        return both(x, dims, correction=correction, keepdim=keepdim)[0]

    return rule


lowers("var.correction", "prims::var")(_without_mean(var_mean))
lowers("std.correction")(_without_mean(std_mean))


@lowers("linalg__powsum")
def power_sum(
    x: Value, order: float, dims: Dims = None, keepdim: bool = False, *, dtype: torch.dtype
) -> Value:
    x = x.to(torch.promote_types(x.dtype, dtype)).widened()
    terms = f.squared_abs(x) if order == 2 else abs(x) if order == 1 else abs(x) ** order
    return terms.sum(x.axes(dims), keepdim)


@lowers("linalg_vector_norm")
def norm(
    x: Value, order: float, dims: Dims = None, keepdim: bool = False, *, dtype: torch.dtype
) -> Value:
    dims = x.axes(dims)
    if order == 0:
        return x.ne(0).to(torch.int64).sum(dims, keepdim)
    if math.isinf(order) or all(x.shape[d] == 1 for d in dims):
        return (Value.max if order > 0 else Value.min)(abs(x), dims, keepdim)
    total = power_sum(x, order, dims, keepdim, dtype=dtype)
    return f.sqrt(total) if order == 2 else total if order == 1 else total ** (1 / order)


@lowers("hash_tensor")
def hash_tensor(x: Value, dims: Dims, *, keepdim: bool, mode: int) -> Value:
    if mode or x.dtype.is_complex:
        raise hlo.Unsupported("only the exclusive or of real numbers is known")
    words = f.bits(x.to(torch.float64)) if x.dtype.is_floating_point else x.to(torch.int64)
    return hlo.reduce([words], [0], x.axes(dims), Value.__xor__, keepdim)[0]
