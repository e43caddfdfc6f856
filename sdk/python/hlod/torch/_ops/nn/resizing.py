"""Resizes images with a filter that widens as they shrink.

The modes without antialiasing need no rules, because PyTorch traces them as indexing.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.nn.taps import Taps, cubic, normalised
from hlod.torch._ops.nn.windows import Ints
from hlod.torch._ops.table import lowers


class Filter(NamedTuple):
    radius: int
    weight: Callable[[Value], Value]

    def taps(self, length: int, count: int, step: float, dtype: torch.dtype) -> Taps:
        """`step` is the distance between two results, in pixels of the input."""
        widening = max(step, 1)
        reach = self.radius * widening
        shape = [count, min(2 * math.ceil(reach) + 1, length)]
        centre = (hlo.iota(shape, 0, dtype) + 0.5) * step
        indices = hlo.maximum((centre - reach + 0.5).to(torch.int32), 0)
        indices += hlo.iota(shape, 1, torch.int32)
        stop = hlo.minimum((centre + reach + 0.5).to(torch.int32), length)
        distance = abs(indices.to(dtype) - centre + 0.5) / widening
        weights = hlo.where(distance < self.radius, self.weight(distance), 0)
        return normalised(indices, weights, indices < stop)


def resize(
    filter: Filter, x: Value, space: Ints, aligns_corners: bool, *scales: float | None
) -> Value:
    def taps(length: int, count: int, scale: float | None) -> Taps:
        dtype = torch.float64 if x.dtype == torch.uint8 else hlo.opmath(x.dtype)
        return filter.taps(length, count, _step(length, count, aligns_corners, scale), dtype)

    return _resample(x, space, scales, taps)


def resize_backward(
    filter: Filter,
    grad: Value,
    space: Ints,
    shape: Ints,
    aligns_corners: bool,
    *scales: float | None,
) -> Value:
    grad = grad.widened()
    if grad.shape == tuple(shape):
        return grad
    for dim, (count, scale) in enumerate(zip(space, scales, strict=True), 2):
        step = _step(shape[dim], count, aligns_corners, scale)
        taps = filter.taps(shape[dim], count, step, grad.dtype)
        grad = taps.apply_transposed(grad, dim, shape[dim])
    return grad


def _sinc(x: Value) -> Value:
    return hlo.where(x.eq(0), 1, hlo.apply("sine", math.pi * x) / (math.pi * x))


for _name, _filter in {
    "bilinear": Filter(1, lambda distance: 1 - distance),
    "bicubic": Filter(2, partial(cubic, a=-0.5)),
    "lanczos": Filter(3, lambda distance: _sinc(distance) * _sinc(distance / 3)),
}.items():
    lowers(f"_upsample_{_name}2d_aa")(partial(resize, _filter))
    lowers(f"_upsample_{_name}2d_aa_backward")(partial(resize_backward, _filter))


@lowers("_upsample_inter_area2d")
def resize_by_area(x: Value, space: Ints, *scales: float | None) -> Value:
    """OpenCV's INTER_AREA. If either dimension grows, it blends at most two pixels along each."""
    factors = [s or n / m for s, n, m in zip(scales, space, x.shape[2:], strict=True)]
    return _resample(x, space, factors, _covered if max(factors) <= 1 else _straddled)


def _covered(length: int, count: int, factor: float) -> Taps:
    shape = [count, math.ceil(1 / factor) + 1]
    start = hlo.iota(shape, 0, torch.float64) * (1 / factor)
    stop = hlo.minimum(start + 1 / factor, length)
    pixel = hlo.apply("floor", start) + hlo.iota(shape, 1, torch.float64)
    overlap = hlo.minimum(pixel + 1, stop) - hlo.maximum(pixel, start)
    is_used = overlap > 1e-3
    return Taps(pixel.to(torch.int32), hlo.where(is_used, overlap, 0) / (stop - start), is_used)


def _straddled(length: int, count: int, factor: float) -> Taps:
    result, tap = (hlo.iota([count, 2], dim, torch.float64) for dim in (0, 1))
    pixel = hlo.apply("floor", result * (1 / factor))
    beyond = hlo.maximum(result + 1 - (pixel + 1) * factor, 0)
    beyond = hlo.where(pixel < length - 1, beyond - hlo.apply("floor", beyond), 0)
    weights = hlo.where(tap.eq(0), 1 - beyond, beyond)
    return Taps((pixel + tap).to(torch.int32), weights, weights > 0)


def _resample(
    x: Value, space: Ints, scales: Sequence[float | None], taps: Callable[..., Taps]
) -> Value:
    """Bytes are rounded after each pass, so the width comes first as it does in PyTorch."""
    apply = Taps.apply_to_bytes if x.dtype == torch.uint8 else Taps.apply
    for dim in 3, 2:
        if x.shape[dim] != space[dim - 2]:
            x = apply(taps(x.shape[dim], space[dim - 2], scales[dim - 2]), x.widened(), dim)
    return x


def _step(length: int, count: int, aligns_corners: bool, scale: float | None) -> float:
    if aligns_corners:
        return (length - 1) / (count - 1) if count > 1 else 0
    return 1 / scale if scale and scale > 0 else length / count
