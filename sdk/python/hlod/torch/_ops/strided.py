"""Ops that address a tensor's memory, where all others see only its elements.

A module has no memory between or around a tensor's elements. An op that reaches there is left to
PyTorch.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import fx

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._hlo.arrays import inverse
from hlod.torch._nodes import Values
from hlod.torch._ops.table import lowers
from hlod.torch._storage import dense_order, placement, placements

Dims = Sequence[int]


class _Axis(NamedTuple):
    stride: int
    size: int
    dim: int


class _Window(NamedTuple):
    """The elements of a strided view. Its axes fall by stride, and none has size 1."""

    offset: int
    axes: list[_Axis]

    @property
    def span(self) -> int:
        return 1 + sum((size - 1) * stride for stride, size, _ in self.axes)

    @property
    def is_nested(self) -> bool:
        """Whether each step along an axis clears all the axes within, as in slices of an array."""
        return all(
            _Window(0, self.axes[i + 1 :]).span <= axis.stride for i, axis in enumerate(self.axes)
        )

    def addresses(self) -> Value:
        shape = [axis.size for axis in self.axes]
        steps = (hlo.iota(shape, d) * axis.stride for d, axis in enumerate(self.axes))
        return sum(steps, hlo.full(self.offset, torch.int64))


def _window(placed: torch.Tensor, shape: Dims, strides: Dims, offset: int) -> _Window | None:
    """Gives the window within the tensor's elements as they lie in memory, if it has no others."""
    axes = [_Axis(strides[d], size, d) for d, size in enumerate(shape) if size > 1]
    window = _Window(offset - placed.storage_offset(), sorted(axes, reverse=True))
    fits = 0 <= window.offset <= placed.numel() - window.span
    return window if fits and dense_order(placed) is not None else None


def _memory(x: Value, placed: torch.Tensor) -> Value:
    order = dense_order(placed)
    if order is None:
        raise hlo.Unsupported("its tensor has gaps or overlaps")
    return x.permute(order).reshape([x.size])


def _rows(x: Value, window: _Window) -> tuple[Value, int, _Window]:
    """Splits the last dimension into one row for each step along the outermost axis.

    Also gives where the rows begin, and the window within each.
    """
    (stride, size, _), *rest = window.axes
    inner = _Window(window.offset % stride, rest)
    if inner.offset + inner.span > stride:
        inner = _Window(0, rest)
    start = window.offset - inner.offset
    stop = min(start + size * stride, x.shape[-1])
    block = x.slice(-1, start, stop).pad({-1: (0, start + size * stride - stop)})
    return block.reshape([*x.shape[:-1], size, stride]), start, inner


def _read(x: Value, window: _Window) -> Value:
    while window.axes:
        x, _, window = _rows(x, window)
    return x.select(-1, window.offset)


def _write(x: Value, window: _Window, part: Value) -> Value:
    if not window.axes:
        return hlo.update_slice(x, -1, window.offset, part.unsqueeze(-1))
    rows, start, inner = _rows(x, window)
    length = rows.shape[-2] * rows.shape[-1]
    block = _write(rows, inner, part).reshape([*x.shape[:-1], length])
    return hlo.update_slice(x, -1, start, block.slice(-1, 0, min(length, x.shape[-1] - start)))


@lowers("as_strided", "as_strided_copy")
def as_strided(
    x: Value, shape: Dims, strides: Dims, offset: int | None, *, node: fx.Node, scope: Values
) -> Value:
    if 0 in shape:
        return hlo.full(0, x.dtype, shape)
    aliases = placements(node.args[0], scope)
    own = aliases[0][1]
    offset = own.storage_offset() if offset is None else offset
    stored = [size if stride else 1 for size, stride in zip(shape, strides, strict=True)]
    for alias, placed in reversed(aliases):
        window = _window(placed, stored, strides, offset)
        if window and _reads_alike(placed, own):
            memory = _memory(scope[alias], placed)
            if window.is_nested:
                picked = _read(memory, window)
            else:
                picked = hlo.gather(memory, [window.addresses()], [0])
            order = inverse([axis.dim for axis in window.axes])
            return picked.permute(order).reshape(stored).expand(shape)
    raise hlo.Unsupported("it may read memory that holds no element of its tensor")


def _reads_alike(x: torch.Tensor, y: torch.Tensor) -> bool:
    return (x.dtype, x.is_conj(), x.is_neg()) == (y.dtype, y.is_conj(), y.is_neg())


@lowers("as_strided_scatter")
def as_strided_scatter(
    x: Value,
    part: Value,
    shape: Dims,
    strides: Dims,
    offset: int | None,
    *,
    node: fx.Node,
    scope: Values,
) -> Value:
    if 0 in shape:
        return x
    placed = placement(node, scope)
    window = _window(placed, shape, strides, placed.storage_offset() if offset is None else offset)
    order = dense_order(placed)
    if window is None or order is None:
        raise hlo.Unsupported("it may write memory that holds no element of its tensor")
    dims = [axis.dim for axis in window.axes]
    part = part.to(x.dtype).reshape([size for size in shape if size > 1])
    part = part.permute([sorted(dims).index(dim) for dim in dims])
    if window.is_nested:
        memory = _write(_memory(x, placed), window, part)
    else:
        memory = hlo.scatter(_memory(x, placed), [window.addresses()], [0], part)
    return memory.reshape([x.shape[d] for d in order]).permute(inverse(order))


@lowers("resize")
def resize(
    x: Value,
    shape: Dims,
    *,
    memory_format: torch.memory_format | None,
    node: fx.Node,
    scope: Values,
) -> Value:
    """The elements that a tensor gains are undefined."""
    if memory_format not in (None, torch.contiguous_format):
        raise hlo.Unsupported(f"it asks for {memory_format}")
    memory = _memory(x, placement(node.args[0], scope))
    return memory.pad({0: (0, math.prod(shape) - x.size)}).reshape(shape)


@lowers("sym_stride.int")
def stride(_x: Value, dim: int, *, node: fx.Node, scope: Values) -> int:
    return int(placement(node.args[0], scope).stride(dim))


@lowers("sym_storage_offset")
def storage_offset(*, node: fx.Node, scope: Values) -> int:
    return int(placement(node.args[0], scope).storage_offset())
