"""Views of a part of a tensor, each with the op that writes that part and with its gradient."""

import operator
from collections.abc import Sequence

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.indexing.indices import Picks, at_least_1d
from hlod.torch._ops.table import lowers
from hlod.torch._ops.views import lowers_view

Dims = Sequence[int]
Bound = int | None


def _range(size: int, start: Bound, stop: Bound, step: int) -> range:
    """Has no bound beyond the size, and no step that is not taken."""
    chosen = range(size)[start:stop:step]
    stop = chosen[-1] + 1 if chosen else chosen.start
    return range(chosen.start, stop, step if len(chosen) > 1 else 1)


@lowers_view("slice.Tensor")
def slice_(x: Value, dim: int, start: Bound, stop: Bound, step: int) -> Value:
    chosen = _range(x.shape[dim], start, stop, step)
    return x.slice(dim, chosen.start, chosen.stop, chosen.step)


@lowers("slice_backward")
def slice_backward(x: Value, shape: Dims, dim: int, start: Bound, stop: Bound, step: int) -> Value:
    chosen = _range(shape[dim], start, stop, step)
    return x.pad({dim: (chosen.start, shape[dim] - chosen.stop, chosen.step - 1)})


@lowers("slice_scatter")
def slice_scatter(x: Value, part: Value, dim: int, start: Bound, stop: Bound, step: int) -> Value:
    dim, chosen = x.axis(dim), _range(x.shape[dim], start, stop, step)
    part = part.to(x.dtype).expand([*x.shape[:dim], len(chosen), *x.shape[dim + 1 :]])
    if chosen.step == 1:
        return hlo.update_slice(x, dim, chosen.start, part)
    # Each element of the part goes in one column of a block whose rows are a step long.
    column, length = chosen.start % chosen.step, len(chosen) * chosen.step
    start = chosen.start - column
    block = x.slice(dim, start, min(start + length, x.shape[dim]))
    padded = block.pad({dim: (0, length - block.shape[dim])})
    rows = padded.reshape([*part.shape[: dim + 1], chosen.step, *part.shape[dim + 1 :]])
    rows = hlo.where(hlo.iota(rows.shape, dim + 1).eq(column), part.unsqueeze(dim + 1), rows)
    return hlo.update_slice(
        x, dim, start, rows.reshape(padded.shape).slice(dim, 0, block.shape[dim])
    )


@lowers("narrow_copy")
def narrow(x: Value, dim: int, start: int, length: int) -> Value:
    start += x.shape[dim] if start < 0 else 0
    return x.slice(dim, start, start + length)


@lowers_view("select.int")
def select(x: Value, dim: int, index: int) -> Value:
    return x.select(dim, range(x.shape[dim])[index])


@lowers("select_backward")
def select_backward(x: Value, shape: Dims, dim: int, index: int) -> Value:
    index = range(shape[dim])[index]
    return slice_backward(x.unsqueeze(dim), shape, dim, index, index + 1, 1)


@lowers("select_scatter")
def select_scatter(x: Value, part: Value, dim: int, index: int) -> Value:
    return hlo.update_selected(x, dim, range(x.shape[dim])[index], part.to(x.dtype))


def _diagonal(x: Value, offset: int, first: int, second: int) -> Picks:
    starts = {x.axis(first): max(-offset, 0), x.axis(second): max(offset, 0)}
    length = max(min(x.shape[d] - start for d, start in starts.items()), 0)
    dims = sorted(starts)
    return Picks([hlo.iota([length], 0) + starts[d] for d in dims], dims, x.rank - 2)


@lowers_view("diagonal")
def diagonal(x: Value, offset: int, first: int, second: int) -> Value:
    return _diagonal(x, offset, first, second).read(x)


@lowers("diagonal_scatter")
def diagonal_scatter(x: Value, part: Value, offset: int, first: int, second: int) -> Value:
    return _diagonal(x, offset, first, second).write(x, part)


@lowers("diagonal_backward")
def diagonal_backward(x: Value, shape: Dims, offset: int, first: int, second: int) -> Value:
    return diagonal_scatter(hlo.full(0, x.dtype, shape), x, offset, first, second)


@lowers_view("unfold")
def unfold(x: Value, dim: int, size: int, step: int) -> Value:
    if x.rank == 0:
        return at_least_1d(x).slice(0, 0, size)
    dim = x.axis(dim)
    count = (x.shape[dim] - size) // step + 1
    if size == step:
        shape = [*x.shape[:dim], count, size, *x.shape[dim + 1 :]]
        return x.slice(dim, 0, count * size).reshape(shape).movedim(dim + 1, -1)
    return _windows(dim, count, size, step).read(x).movedim(dim + 1, -1)


@lowers("unfold_backward")
def unfold_backward(x: Value, shape: Dims, dim: int, size: int, step: int) -> Value:
    if not shape:
        return x.sum(range(x.rank))
    dim %= len(shape)
    count, x = x.shape[dim], x.movedim(-1, dim + 1)
    if size == step:
        joined = x.reshape([*shape[:dim], count * size, *shape[dim + 1 :]])
        return joined.pad({dim: (0, shape[dim] - count * size)})
    zeros = hlo.full(0, hlo.opmath(x.dtype), shape)
    return _windows(dim, count, size, step).write(zeros, x, operator.add)


def _windows(dim: int, count: int, size: int, step: int) -> Picks:
    starts, offsets = (hlo.iota([count, size], d, torch.int64) for d in (0, 1))
    return Picks([starts * step + offsets], [dim], dim)
