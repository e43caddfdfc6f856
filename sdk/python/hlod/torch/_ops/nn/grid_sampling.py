"""Samples images and volumes at the points of a grid.

A point blends a few taps along each dimension. Tables here have the dimensions batch, point, and
then one for the taps along each dimension of space. Channels go last, so a tap reads one row.
"""

import math
import operator
from collections.abc import Iterable
from enum import IntEnum
from functools import reduce
from typing import NamedTuple

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.nn.taps import cubic
from hlod.torch._ops.table import lowers

_SHARPNESS = -0.75


class Mode(IntEnum):
    LINEAR = 0
    NEAREST = 1
    CUBIC = 2


class Padding(IntEnum):
    ZEROS = 0
    BORDER = 1
    REFLECTION = 2


class _Axis(NamedTuple):
    """The taps along one dimension."""

    pixels: Value
    weights: Value
    slopes: Value
    """The derivative of each weight by the grid's coordinate."""


@lowers("grid_sampler_2d", "grid_sampler_3d")
def grid_sample(x: Value, grid: Value, mode: int, padding: int, aligns_corners: bool) -> Value:
    axes = _axes(x, grid, Mode(mode), Padding(padding), aligns_corners)
    rows = _rows(x, axes)
    terms = _gather(x, rows) * _product(axis.weights for axis in axes).unsqueeze(-1)
    y = terms.sum(range(2, rows.rank))
    return y.reshape([*grid.shape[:-1], x.shape[1]]).movedim(-1, 1)


@lowers("grid_sampler_2d_backward", "grid_sampler_3d_backward")
def grid_sample_backward(
    grad: Value, x: Value, grid: Value, mode: int, padding: int, aligns_corners: bool
) -> tuple[Value, Value]:
    axes = _axes(x, grid, Mode(mode), Padding(padding), aligns_corners)
    rows, (batch, channels, *space) = _rows(x, axes), x.shape
    grad = grad.movedim(1, -1).reshape([*rows.shape[:2], *[1] * len(space), channels])

    terms = grad * _product(axis.weights for axis in axes).unsqueeze(-1)
    zeros = hlo.full(0, grad.dtype, [batch * math.prod(space), channels])
    for_x = hlo.scatter(zeros, [rows], [0], terms, Value.__add__)

    for_weights = (grad * _gather(x, rows)).sum([rows.rank])
    for_grid = []
    for moved in reversed(axes):
        slopes = _product(axis.slopes if axis is moved else axis.weights for axis in axes)
        for_grid.append((for_weights * slopes).sum(range(2, rows.rank)).unsqueeze(2))
    return (
        for_x.reshape([batch, *space, channels]).movedim(-1, 1),
        hlo.concat(for_grid, 2).reshape(grid.shape),
    )


def _axes(x: Value, grid: Value, mode: Mode, padding: Padding, aligns_corners: bool) -> list[_Axis]:
    """The grid lists a point's coordinates from the last dimension to the first."""
    if x.dtype != hlo.opmath(x.dtype):
        raise hlo.Unsupported(f"PyTorch rounds its positions to {x.dtype}, and reads other pixels")
    space, points = x.shape[2:], [grid.shape[0], math.prod(grid.shape[1:-1])]
    count = {Mode.NEAREST: 1, Mode.LINEAR: 2, Mode.CUBIC: 4}[mode]
    axes = []
    for d, length in enumerate(space):
        shape = [*points, *(count if other == d else 1 for other in range(len(space)))]
        coordinate = grid.select(-1, len(space) - 1 - d).reshape(points)
        scale = (length - aligns_corners) / 2
        at = (coordinate.broadcast(shape, [0, 1]) + 1) * scale - (0 if aligns_corners else 0.5)
        if len(space) == 3:
            at = _made_finite(at, length, padding)
        tap = hlo.iota(shape, 2 + d, at.dtype)
        if mode is Mode.CUBIC:
            pixels = hlo.apply("floor", at) + (tap - 1)
            weights, slopes = cubic(at - pixels, _SHARPNESS), _cubic_slope(at - pixels)
            pixels, _ = _padded(pixels, length, padding, aligns_corners)
        else:
            at, slopes = _padded(at, length, padding, aligns_corners)
            if mode is Mode.LINEAR:
                pixels = hlo.apply("floor", at) + tap
                weights, slopes = 1 - abs(at - pixels), slopes * (2 * tap - 1)
            else:
                pixels, weights, slopes = hlo.apply("round-nearest-even", at), tap + 1, tap
        axes.append(_Axis(pixels, weights, slopes * scale))
    return axes


def _padded(at: Value, length: int, padding: Padding, aligns_corners: bool) -> tuple[Value, Value]:
    """Moves a position into the image, and gives the derivative of that move."""
    slope = hlo.full(1, at.dtype, at.shape)
    if padding is Padding.ZEROS:
        return at, slope
    edge, span = (0, length - 1) if aligns_corners else (-0.5, length)
    if padding is Padding.REFLECTION and span:
        phase = abs(at - edge) % (2 * span)
        slope = hlo.where((at < edge) ^ (phase > span), -slope, slope)
        at = hlo.minimum(phase, 2 * span - phase) + edge
    clipped = hlo.minimum(hlo.where(at > 0, at, 0), length - 1)
    return clipped, hlo.where((at > 0) & (at < length - 1), slope, 0)


def _made_finite(at: Value, length: int, padding: Padding) -> Value:
    """Sends NaN and the infinities where PyTorch's kernel for volumes does."""
    is_finite = hlo.apply("is-finite", at, dtype=torch.bool)
    if padding is Padding.ZEROS:
        return hlo.where(is_finite, at, -2)
    return hlo.where(at.eq(at) if padding is Padding.BORDER else is_finite, at, length - 1)


def _cubic_slope(offset: Value) -> Value:
    a, d = _SHARPNESS, abs(offset)
    outward = hlo.where(d < 1, (3 * (a + 2) * d - 2 * (a + 3)) * d, ((3 * d - 10) * d + 8) * a)
    return hlo.where(offset < 0, -outward, outward)


def _rows(x: Value, axes: list[_Axis]) -> Value:
    """Numbers each tap's pixel among those of the whole batch. One outside the image gets -1."""
    rows = hlo.iota([x.shape[0], *[1] * (x.rank - 1)], 0)
    is_inside = hlo.full(True, torch.bool)
    for axis, length in zip(axes, x.shape[2:], strict=True):
        rows = rows * length + axis.pixels.to(torch.int64)
        is_inside &= (axis.pixels >= 0) & (axis.pixels < length)
    return hlo.where(is_inside, rows, -1)


def _gather(x: Value, rows: Value) -> Value:
    pixels = x.movedim(1, -1).reshape([x.shape[0] * math.prod(x.shape[2:]), x.shape[1]])
    # The barrier has the channels put last once, rather than looked up by each tap.
    pixels = hlo.instruction("opt-barrier", (pixels.dtype, pixels.shape), pixels)
    return hlo.where((rows >= 0).unsqueeze(-1), hlo.gather(pixels, [rows], [0]), 0)


def _product(factors: Iterable[Value]) -> Value:
    product: Value = reduce(operator.mul, factors)
    return product
