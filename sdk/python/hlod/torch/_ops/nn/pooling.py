"""Max and average pooling over windows of one size."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Operand, Value
from hlod.torch._ops.nn.windows import Ints, Window, windows
from hlod.torch._ops.table import lowers


def max_pool(
    rank: int, x: Value, size: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool
) -> tuple[Value, Value]:
    """The maxima do not depend on the indices, so the compiler drops those if they are unused."""
    along = windows(rank, size, stride, padding, dilation)
    x, lowest = x.widened(), hlo.lowest(x.dtype)
    (maxima,) = _pool([x], [lowest], hlo.maximum, along, ceil_mode)
    where = _positions(x.shape[-rank:]).expand(x.shape)
    _, indices = _pool([x, where], [lowest, hlo.highest(where.dtype)], larger, along, ceil_mode)
    return maxima, indices


def larger(x: Value, i: Value, y: Value, j: Value) -> tuple[Value, Value]:
    """PyTorch picks the first of equal maxima, but the last NaN."""
    takes_y = hlo.where(y.ne(y), x.eq(x) | (j > i), (y > x) | (y.eq(x) & (j < i)))
    return hlo.where(takes_y, y, x), hlo.where(takes_y, j, i)


def max_pool_backward(rank: int, grad: Value, x: Value, *, indices: Value) -> Value:
    return _scatter(grad.widened(), indices, x.shape[-rank:], Value.__add__)


@lowers("max_unpool2d", "max_unpool3d")
def max_unpool(x: Value, indices: Value, space: Ints) -> Value:
    is_inside = (indices >= 0) & (indices < math.prod(space))
    hlo.check(is_inside, RuntimeError, f"Found an invalid max index for an output of {list(space)}")
    return _scatter(x, indices, space, lambda _old, new: new)


def avg_pool(
    rank: int,
    x: Value,
    size: Ints,
    stride: Ints,
    padding: Ints,
    ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None,
) -> Value:
    along = windows(rank, size, stride, padding)
    (sums,) = _pool([x.widened()], [0], Value.__add__, along, ceil_mode)
    return sums / (divisor or _areas(sums, x, along, counts_padding))


def avg_pool_backward(
    rank: int,
    grad: Value,
    x: Value,
    size: Ints,
    stride: Ints,
    padding: Ints,
    _ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None,
) -> Value:
    grad, along = grad.widened(), windows(rank, size, stride, padding)
    shares = grad / (divisor or _areas(grad, x, along, counts_padding))
    for dim, window in enumerate(along, x.rank - rank):
        shares = _spread(shares, dim, window, x.shape[dim])
    return shares


for _rank in 2, 3:
    lowers(f"max_pool{_rank}d_with_indices")(partial(max_pool, _rank))
    lowers(f"max_pool{_rank}d_with_indices_backward")(partial(max_pool_backward, _rank))
    lowers(f"avg_pool{_rank}d")(partial(avg_pool, _rank))
    lowers(f"avg_pool{_rank}d_backward")(partial(avg_pool_backward, _rank))


def _positions(space: Ints) -> Value:
    """Numbers the elements of one channel, as the indices of pooling do."""
    area = math.prod(space)
    return hlo.iota([area], 0, torch.int32 if area < 2**31 else torch.int64).reshape(space)


def _scatter(values: Value, indices: Value, space: Ints, combine: Callable[..., Value]) -> Value:
    """Sends each value to the position that its index gives, in a channel that starts as zeros."""
    channels = values.shape[: -len(space)]
    rows = [math.prod(channels), math.prod(values.shape[-len(space) :])]
    zeros = hlo.full(0, values.dtype, [rows[0], math.prod(space)])
    # With the channels as a batch, the kernel reads the indices where they lie.
    return hlo.instruction(
        "scatter",
        (zeros.dtype, zeros.shape),
        zeros,
        indices.reshape(rows),
        values.reshape(rows),
        update_window_dims=[],
        inserted_window_dims=[1],
        scatter_dims_to_operand_dims=[1],
        input_batching_dims=[0],
        scatter_indices_batching_dims=[0],
        index_vector_dim=2,
        to_apply=hlo.computation(combine, [(values.dtype, ())] * 2),
    ).reshape([*channels, *space])


def _pool(
    operands: Sequence[Value],
    identities: Sequence[Operand],
    combine: Callable[..., Any],
    along: Sequence[Window],
    ceil_mode: bool,
) -> list[Value]:
    shape = operands[0].shape
    along = [Window(1, 1, 0, 1)] * (len(shape) - len(along)) + list(along)
    margins: dict[int, Ints] = {}
    for dim, w in enumerate(along):
        low, high = w.margins(shape[dim], w.count(shape[dim], ceil_mode))
        margins[dim] = low, max(high, 0)
    # The compiler would carry a mask for a window's own padding, which `larger` has no need of.
    return hlo.reduce_window(
        [x.pad(margins, fill) for x, fill in zip(operands, identities, strict=True)],
        identities,
        combine,
        [w.size for w in along],
        strides=[w.stride for w in along],
        dilation=[w.dilation for w in along],
    )


def _areas(pooled: Value, x: Value, along: Sequence[Window], counts_padding: bool) -> Value:
    """The number of elements in each window. What overhangs the padding never counts."""
    space = pooled.shape[-len(along) :]
    areas = hlo.full(1, torch.int32, space)
    for dim, w in enumerate(along, -len(along)):
        start = hlo.iota(space, dim, torch.int32) * w.stride - w.padding
        margin = w.padding if counts_padding else 0
        areas *= hlo.minimum(start + w.size, x.shape[dim] + margin) - hlo.maximum(start, -margin)
    return areas.to(pooled.dtype)


def _spread(x: Value, dim: int, window: Window, length: int) -> Value:
    """Adds each element to all the positions of its window along one dimension."""
    before, count, after = x.shape[:dim], x.shape[dim], x.shape[dim + 1 :]
    if window.size == window.stride:
        repeated = x.unsqueeze(dim + 1).expand([*before, count, window.size, *after])
        low, high = window.margins(length, count)
        return repeated.reshape([*before, count * window.size, *after]).pad({dim: (-low, -high)})
    apart = x.pad({dim: (*window.transposed_margins(length, count), window.stride - 1)})
    sizes = [window.size if d == dim else 1 for d in range(x.rank)]
    return hlo.reduce_window([apart], [0], Value.__add__, sizes)[0]
