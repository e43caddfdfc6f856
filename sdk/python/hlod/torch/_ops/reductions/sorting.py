"""Sorting, and the ops that pick elements by their rank."""

import torch
from torch import fx

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.pointwise import functions as f
from hlod.torch._ops.reductions.folds import max_with_index
from hlod.torch._ops.reductions.scans import scan
from hlod.torch._ops.table import lowers


def ordinal(x: Value) -> Value:
    """Integers in PyTorch's order of x's elements: the zeros are equal, and any NaN is last."""
    if x.dtype.is_complex:
        raise hlo.Unsupported("complex numbers have no order")
    if not x.dtype.is_floating_point:
        return x
    bits = f.bits(x)
    last = hlo.highest(bits.dtype)
    return hlo.where(f.is_nan(x), last, hlo.where(bits < 0, -(bits & last), bits))


def take_along(x: Value, positions: Value) -> Value:
    """Picks from the last dimension. The others are the same in both, or x has no others."""
    rows = [hlo.iota(positions.shape, d, positions.dtype) for d in range(x.rank - 1)]
    return hlo.gather(x, [*rows, positions], range(x.rank))


@lowers("sort")
def sort(x: Value, dim: int = -1, descending: bool = False) -> list[Value]:
    if not x.rank:
        return [x, hlo.full(0, torch.int64)]

    def is_before(left: Value, right: Value, *_: Value) -> Value:
        return ordinal(right) < ordinal(left) if descending else ordinal(left) < ordinal(right)

    return hlo.sort([x, hlo.iota(x.shape, dim)], dim, is_before)


lowers("sort.stable")(lambda x, *, dim, descending: sort(x, dim, descending))


def _uses_indices(node: fx.Node) -> bool:
    return any(user.args[1:] != (0,) and user.users for user in node.users)


def _refuse_likely_ties(x: Value, node: fx.Node) -> None:
    """Which of equal elements PyTorch picks is an accident of its algorithm.

    Integers and narrow floats are often equal, so a model would notice another choice.
    """
    if x.dtype not in (torch.float32, torch.float64) and _uses_indices(node):
        raise hlo.Unsupported(f"its indices would break ties among {x.dtype} in another way")


@lowers("topk")
def topk(x: Value, k: int, dim: int, largest: bool, *, node: fx.Node) -> list[Value]:
    if not x.rank:
        return sort(x)
    _refuse_likely_ties(x, node)
    # The kernel keeps a heap of k elements, which is slower than a sort unless they are few.
    if not 0 < k <= max(x.shape[dim] // 8, 16) or x.shape[dim] >= 2**31:
        return [each.slice(dim, 0, k) for each in sort(x, dim, descending=largest)]
    x = x.movedim(dim, -1)
    keys, shape = ordinal(x), [*x.shape[:-1], k]
    types = [(keys.dtype, shape), (torch.int32, shape)]
    _, positions = hlo.instructions("topk", types, keys, k=k, largest=largest)
    return [each.movedim(-1, dim) for each in (take_along(x, positions), positions)]


def _sorted_rows(x: Value, dim: int) -> list[Value]:
    """Sorts along a dimension, which becomes the last."""
    return sort(x.movedim(dim, -1) if x.rank else x.reshape([1]))


def _pick(rows: list[Value], place: Value, x: Value, dim: int, keepdim: bool) -> list[Value]:
    """Takes one element from each of x's sorted rows."""
    picked = [take_along(each, place.unsqueeze(-1)).reshape(place.shape) for each in rows]
    return [each.unsqueeze(x.axis(dim)) for each in picked] if keepdim and x.rank else picked


@lowers("kthvalue")
def kthvalue(x: Value, k: int, dim: int, keepdim: bool, *, node: fx.Node) -> list[Value]:
    _refuse_likely_ties(x, node)
    rows = _sorted_rows(x, dim)
    return _pick(rows, hlo.full(k - 1, torch.int64, rows[0].shape[:-1]), x, dim, keepdim)


def _median(x: Value, dim: int, keepdim: bool, skips_nan: bool) -> list[Value]:
    rows = _sorted_rows(x, dim)
    length = rows[0].shape[-1]
    if length == 0:
        raise hlo.Unsupported("its dimension is empty")
    numbers = (~f.is_nan(rows[0])).to(torch.int64).sum([-1])
    middle = (numbers - 1) / 2
    place = middle if skips_nan else hlo.where(numbers < length, numbers, middle)
    return _pick(rows, place, x, dim, keepdim)


def _median_of_all(x: Value, skips_nan: bool) -> Value:
    """With no index to give, finding the median bit by bit is quicker than a sort."""
    if x.size == 0:
        if not x.dtype.is_floating_point:
            raise hlo.Unsupported("it is empty")
        return hlo.full(torch.nan, x.dtype)

    def step(index: Value, low: Value, keys: Value, middle: Value) -> list[Value]:
        # A signed bound starts with only its top bit set, which the first sum carries away.
        bit = hlo.apply("shift-left", 1, width - 1 - index.to(low.dtype))
        below = (keys < low + bit).to(middle.dtype).sum([0])
        return [hlo.where(below <= middle, low + bit, low)]

    x, width = x.reshape([x.size]), 8 * x.dtype.itemsize
    keys = ordinal(x)
    numbers = (~f.is_nan(x)).to(torch.int64).sum([0])
    start = hlo.full(hlo.lowest(keys.dtype), keys.dtype)
    (key,) = hlo.loop(width, step, [start], [keys, (numbers - 1) / 2])
    is_chosen = keys.eq(key) if skips_nan else keys.eq(key) | f.is_nan(x)
    return hlo.where(is_chosen, x, hlo.lowest(x.dtype)).max([0])


lowers("median.dim")(lambda x, dim, keepdim: _median(x, dim, keepdim, skips_nan=False))
lowers("nanmedian.dim")(lambda x, dim, keepdim: _median(x, dim, keepdim, skips_nan=True))
lowers("median")(lambda x: _median_of_all(x, skips_nan=False))
lowers("nanmedian")(lambda x: _median_of_all(x, skips_nan=True))


@lowers("mode")
def mode(x: Value, dim: int, keepdim: bool, *, node: fx.Node) -> list[Value]:
    """Gives the least of the commonest elements, and the last place where it occurs."""
    rows = _sorted_rows(x, dim)
    values = rows[0]
    if values.shape[-1] > 16 and _uses_indices(node):
        raise hlo.Unsupported("in a long row, PyTorch's choice of index is an accident of its sort")
    places = hlo.iota(values.shape, -1)
    is_first = values.ne(values.pad({-1: (1, -1)}))
    run_starts = scan(hlo.where(is_first, places, 0), -1, hlo.maximum, hlo.lowest(places.dtype))
    return _pick(rows, max_with_index(places - run_starts, -1, False)[1], x, dim, keepdim)
