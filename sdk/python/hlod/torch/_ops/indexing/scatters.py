"""Ops that write the elements that indices pick. Of two writes to one element, the later wins."""

import operator
from collections.abc import Callable

import torch
from torch import fx

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Number, Operand, Value
from hlod.torch._hlo.arrays import Combiner
from hlod.torch._ops.indexing.indices import (
    Indices,
    Picks,
    along,
    at_least_1d,
    elements,
    is_mask,
    slices,
    subscripts,
    wrapped,
)
from hlod.torch._ops.indexing.masks import put_under_mask
from hlod.torch._ops.table import lowers

_REDUCTIONS: dict[str, tuple[Combiner, Callable[[torch.dtype], Number]]] = {
    "sum": (operator.add, lambda _: 0),
    "mean": (operator.add, lambda _: 0),
    "prod": (operator.mul, lambda _: 1),
    "amax": (hlo.maximum, hlo.lowest),
    "amin": (hlo.minimum, hlo.highest),
}
"""How each combines two elements, and its identity in a type."""

_SYNONYMS = {"add": "sum", "multiply": "prod", "max": "amax", "min": "amin"}


def _reduce_into(
    x: Value, picks: Picks, updates: Operand, reduction: str | None, include_self: bool = True
) -> Value:
    if reduction is None:
        return picks.write(x, updates)
    combine, identity = _REDUCTIONS[_SYNONYMS.get(reduction, reduction)]
    if not include_self:
        x = picks.write(x, identity(x.dtype))
    x = picks.write(x, updates, combine)
    if reduction != "mean":
        return x
    # The count is the same throughout each slice that is picked whole.
    shape = [size if d in picks.dims else 1 for d, size in enumerate(x.shape)]
    count = picks.write(hlo.full(int(include_self), torch.int64, shape), 1, operator.add)
    x, divisor = x.widened(), hlo.maximum(count, 1).to(hlo.opmath(x.dtype))
    if hlo.is_integer(x.dtype):  # PyTorch rounds down.
        return x / divisor - (x % divisor < 0).to(x.dtype)
    return x / divisor


@lowers("index_put", "_index_put_impl")
def index_put(x: Value, indices: Indices, values: Value, accumulate: bool) -> Value:
    if any(map(is_mask, indices)):
        return put_under_mask(x, indices, values, accumulate)
    return _put(x, subscripts(x, indices), values, accumulate)


@lowers("_unsafe_index_put")
def unsafe_index_put(x: Value, indices: Indices, values: Value, accumulate: bool) -> Value:
    return _put(x, subscripts(x, indices, is_checked=False), values, accumulate)


@lowers("_unsafe_masked_index_put_accumulate")
def masked_index_put(x: Value, mask: Value, indices: Indices, values: Value) -> Value:
    return unsafe_index_put(x, indices, hlo.where(mask, values, 0), accumulate=True)


def _put(x: Value, picks: Picks, values: Value, accumulate: bool) -> Value:
    surplus = max(values.rank - len(picks.shape_in(x)), 0)  # These dimensions have size 1.
    values = values.reshape(values.shape[surplus:])
    return _reduce_into(x, picks, values, "sum" if accumulate else None)


@lowers("put")
def put(x: Value, index: Value, source: Value, accumulate: bool) -> Value:
    flat = x.reshape([x.size])
    return _put(flat, elements(x, index), source.reshape(index.shape), accumulate).reshape(x.shape)


@lowers(
    "scatter.src", "scatter.value", "scatter.reduce", "scatter.value_reduce", "scatter_reduce.two"
)
def scatter(
    x: Value,
    dim: int,
    index: Value,
    source: Operand,
    *,
    node: fx.Node,
    reduce: str | None = None,
    include_self: bool = True,
) -> Value:
    if index.size == 0:
        return x
    target, index = at_least_1d(x), at_least_1d(index)
    picks, order = along(target, dim, index, node)
    if isinstance(source, Value):
        source = at_least_1d(source)
        for d, size in enumerate(index.shape):
            source = source.slice(d, 0, size)
        source = source.permute(order)
    return _reduce_into(target, picks, source, reduce, include_self).reshape(x.shape)


@lowers("scatter_add")
def scatter_add(x: Value, dim: int, index: Value, source: Value, *, node: fx.Node) -> Value:
    return scatter(x, dim, index, source, node=node, reduce="sum")


@lowers("index_copy", "index_reduce")
def index_reduce(
    x: Value,
    dim: int,
    index: Value,
    source: Operand,
    *,
    reduce: str | None = None,
    include_self: bool = True,
) -> Value:
    target = at_least_1d(x)
    picks = slices(target, dim, index)
    return _reduce_into(target, picks, source, reduce, include_self).reshape(x.shape)


@lowers("index_add")
def index_add(x: Value, dim: int, index: Value, source: Value, *, alpha: Number) -> Value:
    return index_reduce(
        x, dim, index, source if alpha == 1 else source.widened() * alpha, reduce="sum"
    )


@lowers("index_fill.int_Scalar", "index_fill.int_Tensor")
def index_fill(x: Value, dim: int, index: Value, fill: Operand) -> Value:
    return index_reduce(x, dim, wrapped(index, at_least_1d(x).shape[dim]), fill)
