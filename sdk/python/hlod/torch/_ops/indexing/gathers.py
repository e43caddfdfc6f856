"""Ops that read the elements that indices pick."""

import torch
from torch import fx

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Number, Value
from hlod.torch._hlo.arrays import inverse
from hlod.torch._ops.indexing.indices import (
    Indices,
    along,
    at_least_1d,
    elements,
    run_numbers,
    running_sum,
    slices,
    subscripts,
)
from hlod.torch._ops.table import lowers

lowers("index.Tensor")(lambda x, indices: subscripts(x, indices).read(x))
lowers("_unsafe_index.Tensor")(lambda x, indices: subscripts(x, indices, is_checked=False).read(x))
lowers("take")(lambda x, index: elements(x, index).read(x.reshape([x.size])))


@lowers("_unsafe_masked_index")
def masked_index(x: Value, mask: Value, indices: Indices, fill: Number) -> Value:
    return hlo.where(mask, subscripts(x, indices, is_checked=False).read(x), fill)


@lowers("index_select")
def index_select(x: Value, dim: int, index: Value) -> Value:
    picked = slices(at_least_1d(x), dim, index).read(at_least_1d(x))
    return picked if x.rank else picked.reshape([])


@lowers("gather")
def gather(x: Value, dim: int, index: Value, *, node: fx.Node) -> Value:
    if index.size == 0:
        return hlo.full(0, x.dtype, index.shape)
    x = at_least_1d(x)
    picks, order = along(x, dim, at_least_1d(index), node)
    return picks.read(x).permute(inverse(order)).reshape(index.shape)


@lowers("repeat_interleave.Tensor")
def repeat_interleave(repeats: Value, *, output_size: int | None) -> Value:
    if output_size is None:
        raise hlo.Unsupported("without output_size, the size of its result depends on the data")
    total = repeats.to(torch.int64).sum([0])
    hlo.check(repeats >= 0, RuntimeError, "repeats cannot be negative")
    hlo.check(total.eq(output_size), RuntimeError, f"repeats do not add up to {output_size}")
    return run_numbers(running_sum(repeats), output_size)
