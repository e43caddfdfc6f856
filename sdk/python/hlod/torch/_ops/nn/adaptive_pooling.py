"""Pooling to a given size, whose windows need not be evenly spaced or equally long."""

import math
from collections.abc import Sequence
from functools import partial

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.nn import pooling
from hlod.torch._ops.nn.taps import Taps
from hlod.torch._ops.nn.windows import Ints
from hlod.torch._ops.table import lowers


def adaptive_avg_pool(rank: int, x: Value, space: Ints) -> Value:
    if size := _even_windows(x.shape[-rank:], space):
        return pooling.avg_pool(rank, x, size, size, [0], False, True, None)
    for dim, count in enumerate(space, x.rank - rank):
        x = _averages(x.shape[dim], count).apply(x.widened(), dim)
    return x


def adaptive_avg_pool_backward(rank: int, grad: Value, x: Value) -> Value:
    if size := _even_windows(x.shape[-rank:], grad.shape[-rank:]):
        return pooling.avg_pool_backward(rank, grad, x, size, size, [0], False, True, None)
    for dim in range(x.rank - rank, x.rank):
        taps = _averages(x.shape[dim], grad.shape[dim])
        grad = taps.apply_transposed(grad.widened(), dim, x.shape[dim])
    return grad


def adaptive_max_pool(rank: int, x: Value, space: Ints) -> tuple[Value, Value]:
    if size := _even_windows(x.shape[-rank:], space):
        return pooling.max_pool(rank, x, size, size, [0], [1], False)
    windows = map(_windows, x.shape[-rank:], space)
    # A window that is shorter than the longest repeats its last element.
    return _maxima(x, [hlo.minimum(taps, stop - 1).unsqueeze(0) for taps, _, stop in windows])


def fractional_max_pool(
    rank: int, x: Value, size: Ints, space: Ints, samples: Value
) -> tuple[Value, Value]:
    """Each channel has a sample for each dimension, in [0, 1), that shifts its windows."""
    channels = math.prod(x.shape[:-rank])
    if samples.size != channels * rank:
        raise hlo.Unsupported("the samples are not one for each channel and dimension")
    samples = samples.reshape([channels, rank]).flip([1] if rank == 2 else [])
    coordinates = []
    for d, count in enumerate(space):
        shape, last = [channels, count, size[d]], x.shape[d - rank] - size[d]
        step = hlo.full(last, x.dtype) / max(count - 1, 1)
        shift = samples.select(1, d).broadcast(shape, [0])
        number = hlo.iota(shape, 1)
        start = ((number.to(x.dtype) + shift) * step).to(torch.int64)
        start = hlo.where(number < count - 1, start - (shift * step).to(torch.int64), last)
        coordinates.append(start + hlo.iota(shape, 2))
    return _maxima(x, coordinates)


for _rank in 2, 3:
    lowers(f"_adaptive_avg_pool{_rank}d")(partial(adaptive_avg_pool, _rank))
    lowers(f"_adaptive_avg_pool{_rank}d_backward")(partial(adaptive_avg_pool_backward, _rank))
    for _kind, _rule in ("adaptive", adaptive_max_pool), ("fractional", fractional_max_pool):
        lowers(f"{_kind}_max_pool{_rank}d")(partial(_rule, _rank))
        lowers(f"{_kind}_max_pool{_rank}d_backward")(partial(pooling.max_pool_backward, _rank))


def _even_windows(lengths: Ints, counts: Ints) -> list[int] | None:
    """The size of the windows, if they lie side by side."""
    if 0 in lengths or 0 in counts or any(map(int.__mod__, lengths, counts)):
        return None
    return list(map(int.__floordiv__, lengths, counts))


def _windows(length: int, count: int) -> tuple[Value, Value, Value]:
    """Gives a row of consecutive indices for each window, and where that starts and stops."""
    parts = max(count, 1)
    longest = -(-(length + parts - math.gcd(length, parts)) // parts)
    number, tap = (hlo.iota([count, longest], dim) for dim in (0, 1))
    start = number * length / parts
    return start + tap, start, ((number + 1) * length + (parts - 1)) / parts


def _averages(length: int, count: int) -> Taps:
    indices, start, stop = _windows(length, count)
    return Taps(indices, 1 / (stop - start).to(torch.float64), indices < stop)


def _maxima(x: Value, coordinates: Sequence[Value]) -> tuple[Value, Value]:
    """For each dimension, the coordinates of the windows by channel, window and element."""
    rank = len(coordinates)
    channels, space = x.shape[:-rank], x.shape[-rank:]
    counts, sizes = ([each.shape[d] for each in coordinates] for d in (1, 2))
    shape = [math.prod(channels), *counts, *sizes]
    where = hlo.full(0, torch.int64, shape)
    for d, each in enumerate(coordinates):
        where = where * space[d] + each.broadcast(shape, [0, 1 + d, 1 + rank + d])
    flat = x.widened().reshape([x.size])
    picked = hlo.gather(flat, [hlo.iota(shape, 0) * math.prod(space) + where], [0])
    within, worst = range(1 + rank, len(shape)), [hlo.lowest(x.dtype), hlo.highest(torch.int64)]
    maxima, indices = hlo.reduce([picked, where], worst, within, pooling.larger)
    return maxima.reshape([*channels, *counts]), indices.reshape([*channels, *counts])
