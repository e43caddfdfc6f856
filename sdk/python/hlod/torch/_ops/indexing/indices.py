"""Turns PyTorch's several ways of indexing into the one that gather and scatter take."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import fx

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._hlo.arrays import Combiner
from hlod.torch._hlo.patches import overwrite
from hlod.torch._nodes import example
from hlod.torch._ops.reductions.scans import scan

Indices = Sequence[Value | None]
"""What stands between the brackets of x[i, :, j]."""


class Picks(NamedTuple):
    """Some elements of an array. The fields are the arguments of hlo.gather."""

    indices: Sequence[Value]
    dims: Sequence[int]
    at: int = 0

    def shape_in(self, x: Value) -> list[int]:
        rest = [size for d, size in enumerate(x.shape) if d not in self.dims]
        return [*rest[: self.at], *self.indices[0].shape, *rest[self.at :]]

    def read(self, x: Value) -> Value:
        return hlo.gather(x, *self)

    def write(self, x: Value, updates: hlo.Operand, combine: Combiner = overwrite) -> Value:
        updates = hlo.full(updates, x.dtype, self.shape_in(x))
        return hlo.scatter(x, self.indices, self.dims, updates, combine, self.at)


def checked(index: Value, dim: int, size: int, error: type[Exception] = IndexError) -> Value:
    index = index.to(torch.int64)
    message = f"an index is out of range for dimension {dim} with size {size}"
    hlo.check((index >= 0) & (index < size), error, message)
    return index


def wrapped(index: Value, size: int) -> Value:
    """A negative index counts from the end."""
    index = index.to(torch.int64)
    return hlo.where(index < 0, index + size, index)


def is_mask(index: Value | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def at_least_1d(x: Value) -> Value:
    return x.reshape(x.shape or [1])


def running_sum(x: Value) -> Value:
    """The sums of the first 1, 2, 3 and so on of the elements, in row-major order."""
    return scan(x.reshape([x.size]).to(torch.int64), 0, operator.add, 0)


def run_numbers(starts: Value, size: int) -> Value:
    """For each position below `size`, counts the `starts` that are at it or before it."""
    zeros = hlo.full(0, torch.int64, [size])
    return running_sum(Picks([starts.to(torch.int64)], [0]).write(zeros, 1, operator.add))


def subscripts(x: Value, indices: Indices, is_checked: bool = True) -> Picks:
    """NumPy's advanced indexing."""
    if any(map(is_mask, indices)):
        raise hlo.Unsupported("the number of elements that a mask picks depends on the data")
    given = {d: index for d, index in enumerate(indices) if index is not None}
    shape = np.broadcast_shapes(*(index.shape for index in given.values()))
    resolved = [wrapped(index, x.shape[d]) for d, index in given.items()]
    if is_checked and 0 not in shape:
        resolved = [checked(index, d, x.shape[d]) for d, index in zip(given, resolved, strict=True)]
    dims = list(given)
    are_adjacent = dims[-1] - dims[0] + 1 == len(dims)
    return Picks([index.expand(shape) for index in resolved], dims, dims[0] if are_adjacent else 0)


def slices(x: Value, dim: int, index: Value) -> Picks:
    """Whole slices across one dimension, as in index_select."""
    dim = x.axis(dim)
    return Picks([checked(at_least_1d(index), dim, x.shape[dim])], [dim], dim)


def elements(x: Value, index: Value) -> Picks:
    """Positions in a vector, as in take."""
    return Picks([checked(wrapped(index, x.size), 0, x.size)], [0])


def along(x: Value, dim: int, index: Value, node: fx.Node) -> tuple[Picks, list[int]]:
    """One element for each of `index`, as in gather. Also gives the order of the picked dimensions.

    An index is often expanded across a row. The row is then picked whole, which is much faster.
    """
    dim = x.axis(dim)
    strides = example(node.args[2]).stride() or (1,)

    def is_whole(d: int) -> bool:
        is_expanded = index.shape[d] == 1 or (isinstance(strides[d], int) and strides[d] == 0)
        return d != dim and is_expanded and index.shape[d] == x.shape[d]

    whole = [d for d in range(x.rank) if is_whole(d)]
    dims = [d for d in range(x.rank) if d not in whole]
    for d in reversed(whole):
        index = index.select(d, 0)
    dtype = torch.int32 if max(x.shape) < 2**31 else torch.int64  # There is an array for each.
    index = checked(index, dim, x.shape[dim], RuntimeError).to(dtype)
    indices = [index if d == dim else hlo.iota(index.shape, i, dtype) for i, d in enumerate(dims)]
    return Picks(indices, dims), dims + whole
