"""Translates between PyTorch's strides and HLO's arrays, which are all dense and row-major.

A tensor's *order* lists its dimensions from the longest stride to the shortest. A tensor without
gaps is a row-major array with its dimensions in that order, so hlod reads and writes it in place.
"""

from collections.abc import Sequence
from typing import Any

import torch

from hlod.torch import _hlo as hlo

Ints = tuple[int, ...]


def stored_order(shape: Ints, strides: Ints) -> Ints | None:
    """The order, less the expanded dimensions, or None if the tensor has gaps or overlaps."""
    natural = tuple(range(len(shape)))
    if 0 in shape:
        return natural
    kept = tuple(d for d in natural if strides[d] != 0 or shape[d] == 1)
    for order in kept, tuple(sorted(kept, key=lambda d: -strides[d])):
        dense = strides_in(order, shape)
        if all(strides[d] == dense[d] for d in kept if shape[d] > 1):
            return order
    return None


def strides_in(order: Ints, shape: Ints) -> Ints:
    strides, step = [0] * len(shape), 1
    for d in reversed(order):
        strides[d] = step
        step *= max(shape[d], 1)
    return tuple(strides)


def expected_strides(example: torch.Tensor, shape: Ints) -> Ints:
    """The strides that PyTorch gives an op's result, whose traced sizes may be symbolic."""
    sizes, strides = _typical(example.shape), _typical(example.stride())
    order = stored_order(sizes, strides)
    if sizes == shape and order is not None and len(order) == len(shape):
        return strides
    by_stride = sorted(range(len(shape)), key=lambda d: (-strides[d], sizes[d] == 1))
    return strides_in(tuple(by_stride), shape)


def is_contiguous(example: torch.Tensor) -> bool:
    """As Tensor.is_contiguous, which would add a guard if the traced sizes are symbolic."""
    order = stored_order(_typical(example.shape), _typical(example.stride()))
    return order == tuple(range(example.dim()))


def parameter(dtype: torch.dtype, shape: Ints, order: Ints) -> hlo.Value:
    """Adds a parameter for a tensor that is stored in `order`, and gives its logical value."""
    stored = hlo.parameter(dtype, [shape[d] for d in order])
    dims = sorted(order)
    return stored.permute([order.index(d) for d in dims]).broadcast(shape, dims)


def _typical(sizes: Sequence[Any]) -> Ints:
    """Gives the numbers that were traced with, and adds no guard.

    A size that comes from the data had none. Any large value then puts strides in their order.
    """
    traced = tuple(size if isinstance(size, int) else size.node.hint for size in sizes)
    if None not in traced:
        return traced

    def substituted(size: Any) -> int:
        expression = size.node.expr
        return int(expression.subs(dict.fromkeys(expression.free_symbols, 2**16 * 3**4 * 35)))

    return tuple(size if isinstance(size, int) else substituted(size) for size in sizes)
