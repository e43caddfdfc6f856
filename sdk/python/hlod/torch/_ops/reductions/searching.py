"""Ops that find where elements belong among others."""

from __future__ import annotations

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Operand, Value
from hlod.torch._ops.pointwise import functions as f
from hlod.torch._ops.pointwise.promotion import overloads, promoted
from hlod.torch._ops.reductions.sorting import sort, take_along
from hlod.torch._ops.table import lowers

_FEW = 16
"""Comparing each element with this many others is quicker than sorting those."""


@lowers(*overloads("searchsorted"))
def searchsorted(
    ordered: Value, x: Operand, *, right: bool, side: str | None = None, sorter: Value | None = None
) -> Value:
    """Bisects at the same places as PyTorch, so the two agree even about NaN."""
    ordered, x = promoted(ordered, x)
    length = ordered.shape[-1]
    if sorter is not None:
        hlo.check((sorter >= 0) & (sorter < length), RuntimeError, "sorter index out of range")
        ordered = take_along(ordered, sorter)
    dtype = torch.int32 if length < 2**30 else torch.int64
    start, end = hlo.full(0, dtype, x.shape), hlo.full(length, dtype, x.shape)
    for _ in range(length.bit_length()):
        middle = hlo.apply("shift-right-logical", start + end, 1)
        probe = take_along(ordered, middle)
        goes_left = (probe > x if right or side == "right" else probe >= x) | start.eq(end)
        start, end = hlo.where(goes_left, start, middle + 1), hlo.where(goes_left, middle, end)
    return start


lowers(*overloads("bucketize"))(lambda x, edges, *, right: searchsorted(edges, x, right=right))


@lowers(*overloads("isin"))
def isin(x: Operand, members: Operand, *, invert: bool) -> Value:
    x, members = promoted(x, members)
    members = members.reshape([members.size])
    if min(x.size, members.size) <= _FEW:
        found = x.unsqueeze(-1).eq(members).sum([-1])
    else:
        # The NaNs, which a sort puts last, would mislead a bisection.
        ordered = sort(members)[0]
        searchable = hlo.where(f.is_nan(ordered), hlo.highest(ordered.dtype), ordered)
        found = take_along(ordered, searchsorted(searchable, x, right=False)).eq(x)
    return ~found if invert else found


@lowers("histc")
def histc(x: Value, bins: int, low: float, high: float) -> Value:
    if not x.dtype.is_floating_point or x.dtype.itemsize < 4 or low > high:
        raise hlo.Unsupported("it needs f32 or f64, and a rising range")
    x = x.reshape([x.size])
    if low == high and x.size:
        first, last = x.min([0]), x.max([0])
    else:
        first, last = hlo.full(low, x.dtype), hlo.full(high, x.dtype)
    hlo.check(f.is_finite(first) & f.is_finite(last), RuntimeError, "histc: range is not finite")
    margin = first.eq(last).to(x.dtype)
    first, last = first - margin, last + margin
    place = hlo.minimum(((x - first) * bins / (last - first)).to(torch.int64), bins - 1)
    place = hlo.where((x >= first) & (x <= last), place, bins)  # A scatter drops these.
    counts, ones = hlo.full(0, torch.int64, [bins]), hlo.full(1, torch.int64, x.shape)
    return hlo.scatter(counts, [place], [0], ones, Value.__add__)
