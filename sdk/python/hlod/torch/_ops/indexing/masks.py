"""Ops that a mask steers, where the size of the result does not depend on it."""

import math

import numpy as np
import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Operand, Value
from hlod.torch._ops.indexing.indices import Indices, Picks, running_sum
from hlod.torch._ops.table import lowers


@lowers("masked_fill.Scalar", "masked_fill.Tensor")
def masked_fill(x: Value, mask: Value, fill: Operand) -> Value:
    return hlo.where(mask, hlo.full(fill, x.dtype), x)


def _above_diagonal(x: Value) -> Value:
    return hlo.iota(x.shape[-2:], 1) - hlo.iota(x.shape[-2:], 0)


lowers("tril")(lambda x, diagonal: hlo.where(_above_diagonal(x) <= diagonal, x, 0))
lowers("triu")(lambda x, diagonal: hlo.where(_above_diagonal(x) >= diagonal, x, 0))


def _ranks(mask: Value) -> Value:
    """Numbers the true elements from 0, in row-major order. The others get -1."""
    return hlo.where(mask, running_sum(mask).reshape(mask.shape) - 1, -1)


def _count(mask: Value) -> Value:
    return mask.to(torch.int64).sum(range(mask.rank))


@lowers("masked_scatter")
def masked_scatter(x: Value, mask: Value, source: Value) -> Value:
    mask = mask.expand(np.broadcast_shapes(x.shape, mask.shape))
    message = f"masked_scatter's mask picks more than the {source.size} elements of its source"
    hlo.check(_count(mask) <= source.size, RuntimeError, message)
    return hlo.where(mask, hlo.gather(source.reshape([source.size]), [_ranks(mask)], [0]), x)


@lowers("masked_scatter_backward")
def masked_scatter_backward(gradient: Value, mask: Value, shape: list[int]) -> Value:
    zeros = hlo.full(0, gradient.dtype, [math.prod(shape)])
    return Picks([_ranks(mask.expand(gradient.shape))], [0]).write(zeros, gradient).reshape(shape)


@lowers("nonzero_static")
def nonzero_static(x: Value, *, size: int, fill_value: int) -> Value:
    rows = hlo.full(fill_value, torch.int64, [size, x.rank])
    if x.rank == 0:
        return rows
    coordinates = [hlo.iota([*x.shape, 1], d) for d in range(x.rank)]
    return Picks([_ranks(x.to(torch.bool))], [0]).write(rows, hlo.concat(coordinates, -1))


def put_under_mask(x: Value, indices: Indices, values: Value, accumulate: bool) -> Value:
    """x[:, mask] = values. The picked elements form one dimension, which `values` may broadcast."""
    (dim, mask), *others = [(d, index) for d, index in enumerate(indices) if index is not None]
    if others:
        raise hlo.Unsupported("it has a mask together with another index")
    before, after = x.shape[:dim], x.shape[dim + mask.rank :]
    if x.shape != before + mask.shape + after:
        raise hlo.Unsupported("its mask does not fit the tensor")
    mask, rank = mask.to(torch.bool), len(before) + 1 + len(after)
    values = values.to(x.dtype).reshape([*[1] * rank, *values.shape][-rank:])
    count = values.shape[dim]
    if count == 1:
        values = values.reshape([*values.shape[:dim], *[1] * mask.rank, *values.shape[dim + 1 :]])
    else:
        message = f"shape mismatch: the mask does not pick {count} elements, one for each value"
        hlo.check(_count(mask).eq(count), RuntimeError, message)
        values = hlo.gather(values, [_ranks(mask)], [dim], dim)
    spread = mask.broadcast(x.shape, range(dim, dim + mask.rank))
    return hlo.where(spread, x + values if accumulate else values, x)
