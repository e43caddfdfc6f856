"""Ops that only move elements. Within a module it makes no difference which of them copy."""

import itertools
import math
from collections.abc import Callable, Sequence

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.table import Function, lowers

Dims = Sequence[int]


def lowers_view(*names: str) -> Callable[[Function], Function]:
    """Each view has a twin that copies, as "select.int" has "select_copy.int"."""
    parts = (name.partition(".") for name in names)
    return lowers(*names, *(f"{op}_copy{dot}{overload}" for op, dot, overload in parts))


lowers_view("alias", "detach")(lambda x: x)
lowers("clone", "_lazy_clone", "lift_fresh_copy", "_to_copy")(lambda x: x)
lowers("prims::clone", "prims::view_of", "prims::copy_strided")(lambda x: x)
lowers_view("view", "_reshape_alias")(Value.reshape)
lowers("_unsafe_view", "_reshape_copy", "prims::reshape")(Value.reshape)
lowers_view("permute")(Value.permute)
lowers("prims::transpose")(Value.permute)
lowers_view("transpose.int")(Value.transpose)
lowers_view("t")(lambda x: x.transpose(0, -1))
lowers_view("unsqueeze")(Value.unsqueeze)
lowers_view("_conj")(Value.conj)
lowers_view("_neg_view")(Value.__neg__)
lowers("prims::broadcast_in_dim")(Value.broadcast)
lowers("flip", "prims::rev")(lambda x, dims: x.flip(dims) if x.rank else x)
lowers("sym_size.int")(lambda x, dim: x.shape[dim])
lowers("sym_numel")(lambda x: x.size)


@lowers("lift_fresh")
def lift_fresh(x: Value | torch.Tensor) -> Value:
    """A real tensor here is a table that a decomposition made with torch.tensor."""
    return x if isinstance(x, Value) else hlo.constant(x.tolist(), x.dtype).reshape(x.shape)


@lowers("copy")
def copy(x: Value, source: Value) -> Value:
    return source.expand(x.shape)


@lowers_view("expand")
def expand(x: Value, sizes: Dims) -> Value:
    return x.expand([x.shape[d] if n == -1 else n for d, n in enumerate(sizes, -len(sizes))])


@lowers("prims::squeeze")
@lowers_view("squeeze", "squeeze.dim", "squeeze.dims")
def squeeze(x: Value, dims: Dims | int | None = None) -> Value:
    chosen = [] if dims in ([], ()) else x.axes(dims)
    return x.reshape([size for d, size in enumerate(x.shape) if size != 1 or d not in chosen])


@lowers("prims::collapse", "prims::collapse_view")
def collapse(x: Value, first: int, last: int) -> Value:
    return x.reshape([*x.shape[:first], math.prod(x.shape[first : last + 1]), *x.shape[last + 1 :]])


@lowers("prims::split_dim")
def split_dim(x: Value, dim: int, outer: int) -> Value:
    return x.reshape([*x.shape[:dim], outer, x.shape[dim] // outer, *x.shape[dim + 1 :]])


@lowers("repeat")
def repeat(x: Value, counts: Dims) -> Value:
    sizes = [1] * (len(counts) - x.rank) + list(x.shape)
    pairs = list(zip(counts, sizes, strict=True))
    tiled = x.reshape(sizes).broadcast([*itertools.chain(*pairs)], range(1, 2 * len(sizes), 2))
    return tiled.reshape([count * size for count, size in pairs])


# Joining and splitting


@lowers("cat", "prims::cat")
def cat(parts: Sequence[Value], dim: int, *, dtype: torch.dtype) -> Value:
    # PyTorch skips an empty vector, whatever the shape of the others.
    kept = [x for x in parts if x.shape != (0,)] or parts[:1]
    return hlo.concat([x.to(dtype) for x in kept], dim)


@lowers("stack", "_stack")
def stack(parts: Sequence[Value], dim: int, *, dtype: torch.dtype) -> Value:
    return hlo.concat([x.to(dtype).unsqueeze(dim) for x in parts], dim)


@lowers("unsafe_split_with_sizes")
@lowers_view("split_with_sizes")
def split_with_sizes(x: Value, sizes: Dims, dim: int) -> list[Value]:
    bounds = itertools.accumulate(sizes, initial=0)
    return [x.slice(dim, start, stop) for start, stop in itertools.pairwise(bounds)]


@lowers("unsafe_split.Tensor")
@lowers_view("split.Tensor")
def split(x: Value, size: int, dim: int) -> list[Value]:
    whole = x.shape[dim]
    return [x.slice(dim, at, min(at + size, whole)) for at in range(0, whole, size or 1)] or [x]


lowers_view("unbind.int")(lambda x, dim: [x.select(dim, i) for i in range(x.shape[dim])])


@lowers("roll")
def roll(x: Value, shifts: Dims, dims: Dims) -> Value:
    if x.size <= 1:
        return x
    if not dims:
        return roll(x.reshape([x.size]), shifts, [0]).reshape(x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        if cut := -shift % x.shape[dim]:
            x = hlo.concat([x.slice(dim, cut, x.shape[dim]), x.slice(dim, 0, cut)], dim)
    return x


# The same bytes as another type


@lowers_view("view_as_real")
def view_as_real(x: Value) -> Value:
    return hlo.concat([x.real().unsqueeze(-1), x.imag().unsqueeze(-1)], -1)


@lowers_view("view_as_complex")
def view_as_complex(x: Value) -> Value:
    return hlo.apply("complex", x.select(-1, 0), x.select(-1, 1), dtype=x.dtype.to_complex())


@lowers("prims::view_of_dtype")
@lowers_view("view.dtype")
def view_as_type(x: Value, dtype: torch.dtype) -> Value:
    """The last dimension grows or shrinks if the types differ in width."""
    if dtype == x.dtype:
        return x
    shape = [*x.shape[:-1], *(size * x.dtype.itemsize // dtype.itemsize for size in x.shape[-1:])]
    if x.dtype.is_complex:
        x = view_as_real(x)
    if dtype.is_complex:
        return view_as_complex(_bitcast(x, dtype.to_real()).reshape([*shape, 2]))
    return _bitcast(x, torch.uint8 if dtype == torch.bool else dtype).reshape(shape).to(dtype)


def _bitcast(x: Value, dtype: torch.dtype) -> Value:
    """In HLO, the pieces of a wider element lie along a last dimension of their own."""
    x = x.to(torch.uint8) if x.dtype == torch.bool else x
    old, new, shape = x.dtype.itemsize, dtype.itemsize, x.shape
    if old > new:
        shape = (*shape, old // new)
    elif old < new:
        shape = (x.size * old // new,)
        x = x.reshape([*shape, new // old])
    return hlo.instruction("bitcast-convert", (dtype, shape), x)
