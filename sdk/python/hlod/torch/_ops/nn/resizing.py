"""Resizes images with a filter that widens as they shrink.

The modes without antialiasing need no rules, because PyTorch traces them as indexing.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.nn.taps import Taps, cubic, normalised
from hlod.torch._ops.nn.windows import Ints
from hlod.torch._ops.table import lowers

_WIDTH_FIRST = (-1, -2)
"""Bytes are rounded after each pass, so the order of the passes must be PyTorch's."""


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
    dtype = torch.float64 if x.dtype == torch.uint8 else hlo.opmath(x.dtype)
    for dim in _WIDTH_FIRST:
        length, count = x.shape[dim], space[dim]
        if length != count:
            step = _step(length, count, aligns_corners, scales[dim])
            x = _resample(x, dim, filter.taps(length, count, step, dtype))
    return x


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
    """OpenCV's INTER_AREA. If either dimension grows, it blends at most two pixels along each.

    The weights are rounded to f32 whatever the image's type, as they are in PyTorch.
    """
    if x.shape[2:] == tuple(space):
        return x
    factors = [s or n / m for s, n, m in zip(scales, space, x.shape[2:], strict=True)]
    taps = _covered if max(factors) <= 1 else _straddled
    for dim in _WIDTH_FIRST:
        if factors[dim] != 1:
            x = _resample(x, dim, taps(x.shape[dim], space[dim], factors[dim]))
    return x


def _covered(length: int, count: int, factor: float) -> Taps:
    shape = [count, math.ceil(1 / factor) + 1]
    start = hlo.iota(shape, 0, torch.float64) * (1 / factor)
    stop = hlo.minimum(start + 1 / factor, length)
    pixel = hlo.apply("floor", start) + hlo.iota(shape, 1, torch.float64)
    overlap = hlo.minimum(pixel + 1, stop) - hlo.maximum(pixel, start)
    is_used = overlap > 1e-3
    weights = hlo.where(is_used, overlap, 0) / (stop - start)
    return Taps(pixel.to(torch.int32), weights.to(torch.float32), is_used)


def _straddled(length: int, count: int, factor: float) -> Taps:
    result, tap = (hlo.iota([count, 2], dim, torch.float64) for dim in (0, 1))
    pixel = hlo.apply("floor", result * (1 / factor))
    beyond = hlo.maximum(result + 1 - (pixel + 1) * factor, 0).to(torch.float32)
    beyond = hlo.where(pixel < length - 1, beyond - hlo.apply("floor", beyond), 0)
    weights = hlo.where(tap.eq(0), 1 - beyond, beyond)
    return Taps((pixel + tap).to(torch.int32), weights, weights > 0)


def _resample(x: Value, dim: int, taps: Taps) -> Value:
    apply = taps.apply_to_bytes if x.dtype == torch.uint8 else taps.apply
    return apply(x.widened(), x.axis(dim))


def _step(length: int, count: int, aligns_corners: bool, scale: float | None) -> float:
    if aligns_corners:
        return (length - 1) / (count - 1) if count > 1 else 0
    return 1 / scale if scale and scale > 0 else length / count
