"""The sum of a product of three tensors, which is `bilinear` and each of its gradients."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.table import lowers

Dims = Sequence[int]


class _Factor(NamedTuple):
    value: Value
    dims: list[int]
    """The dimension of the whole product that each of its own is."""


@lowers("_trilinear")
def trilinear(
    x: Value, y: Value, z: Value, x_new: Dims, y_new: Dims, z_new: Dims, summed: Dims, along: int
) -> Value:
    """Each tensor lacks the dimensions that are new to it.

    It works on one index of `along` at a time, as PyTorch does. Otherwise the product of two of
    the tensors could be far larger than any of the three.
    """
    rank = x.rank + len(x_new)
    spread = [_with_new(*each, rank) for each in [(x, x_new), (y, y_new), (z, z_new)]]
    sizes = [next((a.shape[d] for a in spread if a.shape[d] != 1), 1) for d in range(rank)]
    kept = [d for d in range(rank) if d not in [each % rank for each in summed]]
    zeros = hlo.full(0, hlo.opmath(x.dtype), [sizes[d] for d in kept])
    if 0 in sizes:
        return zeros
    inner = [d for d in kept if d != along and sizes[d] > 1]

    def step(index: Value, total: Value, *tensors: Value) -> list[Value]:
        term = _product([_slice(a, along, index) for a in tensors], inner, sizes)
        if along not in kept:
            return [total + term.reshape(total.shape)]
        term = term.reshape([sizes[d] for d in kept if d != along])
        return [hlo.dynamic_update(total, kept.index(along), index, term)]

    return hlo.loop(sizes[along], step, [zeros], spread)[0]


def _with_new(x: Value, new: Dims, rank: int) -> Value:
    for d in sorted(d % rank for d in new):
        x = x.unsqueeze(d)
    return x


def _slice(x: Value, along: int, index: Value) -> _Factor:
    dims = [d for d, size in enumerate(x.shape) if size > 1 and d != along]
    sliced = hlo.dynamic_select(x, along, index) if x.shape[along] > 1 else x
    return _Factor(sliced.reshape([x.shape[d] for d in dims]).widened(), dims)


def _product(factors: list[_Factor], kept: list[int], sizes: Dims) -> Value:
    """It starts with the pair whose product is the smallest."""

    def cost(order: list[_Factor]) -> int:
        a, b, c = order
        return math.prod(sizes[d] for d in {*a.dims, *b.dims} & {*kept, *c.dims})

    a, b, c = min((factors[i:] + factors[:i] for i in range(3)), key=cost)
    whole = _contract(_contract(a, b, {*kept, *c.dims}), c, kept)
    return whole.value.permute([whole.dims.index(d) for d in kept])


def _contract(a: _Factor, b: _Factor, kept: Collection[int]) -> _Factor:
    shared = [d for d in a.dims if d in b.dims]
    batch, summed = [d for d in shared if d in kept], [d for d in shared if d not in kept]

    def places(dims: Dims) -> tuple[Dims, Dims]:
        return [a.dims.index(d) for d in dims], [b.dims.index(d) for d in dims]

    value = hlo.dot(a.value, b.value, places(summed), places(batch))
    dims = batch + [d for d in a.dims + b.dims if d not in shared]
    alone = [place for place, d in enumerate(dims) if d not in kept]
    return _Factor(value.sum(alone), [d for d in dims if d in kept])
