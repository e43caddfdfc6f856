"""Ops that only move elements. Within a module it makes no difference which of them copy."""

import itertools
from collections.abc import Sequence

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.table import lowers

Dims = Sequence[int]

lowers("alias", "clone", "detach", "lift_fresh_copy", "_to_copy")(lambda x: x)
lowers("view", "_unsafe_view")(Value.reshape)
lowers("permute")(Value.permute)
lowers("transpose.int")(Value.transpose)
lowers("t")(lambda x: x.transpose(0, -1))
lowers("unsqueeze")(Value.unsqueeze)
lowers("flip")(Value.flip)
lowers("sym_size.int")(lambda x, dim: x.shape[dim])
lowers("sym_numel")(lambda x: x.size)


@lowers("lift_fresh")
def lift_fresh(x: Value | torch.Tensor) -> Value:
    """A real tensor here is a table that a decomposition made with torch.tensor."""
    return x if isinstance(x, Value) else hlo.constant(x.tolist(), x.dtype).reshape(x.shape)


@lowers("copy")
def copy(x: Value, source: Value) -> Value:
    return source.expand(x.shape)


@lowers("expand")
def expand(x: Value, sizes: Dims) -> Value:
    return x.expand([x.shape[d] if n == -1 else n for d, n in enumerate(sizes, -len(sizes))])


@lowers("squeeze", "squeeze.dim", "squeeze.dims")
def squeeze(x: Value, dims: Dims | int | None = None) -> Value:
    chosen = [] if dims in ([], ()) else x.axes(dims)
    return x.reshape([size for d, size in enumerate(x.shape) if size != 1 or d not in chosen])


@lowers("select.int")
def select(x: Value, dim: int, index: int) -> Value:
    return x.select(dim, range(x.shape[dim])[index])


@lowers("slice.Tensor")
def slice_(x: Value, dim: int, start: int | None, stop: int | None, step: int) -> Value:
    start, stop, _ = slice(start, stop).indices(x.shape[dim])
    return x.slice(dim, start, max(start, stop), min(step, max(x.shape[dim], 1)))


@lowers("split_with_sizes", "unsafe_split_with_sizes")
def split_with_sizes(x: Value, sizes: Dims, dim: int) -> list[Value]:
    bounds = itertools.accumulate(sizes, initial=0)
    return [x.slice(dim, start, stop) for start, stop in itertools.pairwise(bounds)]


@lowers("cat")
def cat(parts: Sequence[Value], dim: int, *, dtype: torch.dtype) -> Value:
    # PyTorch skips an empty vector, whatever the shape of the others.
    kept = [x for x in parts if x.shape != (0,)] or parts[:1]
    return hlo.concat([x.to(dtype) for x in kept], dim)
