"""Layer, group, batch and weight normalisation. Instance normalisation arrives as batch
normalisation, and RMS normalisation as arithmetic.

A variance is the mean square of centred values, which a large mean cannot cancel. Images are never
reshaped, so that the compiler can keep their channels last from one convolution to the next.
"""

import math
from functools import partial
from typing import Any

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.nn.windows import Ints
from hlod.torch._ops.table import lowers

Three = tuple[Value, Value, Value]


@lowers("native_layer_norm")
def layer_norm(
    x: Value, shape: Ints, weight: Value | None, bias: Value | None, eps: float
) -> Three:
    x, dims = x.widened(), range(x.rank - len(shape), x.rank)
    # PyTorch takes the mean of no elements as zero.
    mean = x.sum(dims, keepdim=True) / max(math.prod(shape), 1)
    rstd = _rstd(_square(x - mean).mean(dims, keepdim=True), eps)
    return _affine((x - mean) * rstd, weight, bias, dims), mean, rstd


@lowers("native_layer_norm_backward")
def layer_norm_backward(
    grad: Value, x: Value, shape: Ints, mean: Value, rstd: Value, weight: Value | None
) -> Three:
    grad, x, mean, rstd = (each.widened() for each in (grad, x, mean, rstd))
    outer, dims = range(x.rank - len(shape)), range(x.rank - len(shape), x.rank)
    unit = (x - mean) * rstd
    for_unit = _affine(grad, weight, None, dims)
    along_mean, along_unit = (v.mean(dims, keepdim=True) for v in (for_unit, for_unit * unit))
    for_x = (for_unit - along_mean - unit * along_unit) * rstd
    return for_x, (grad * unit).sum(outer), grad.sum(outer)


@lowers("native_group_norm")
def group_norm(
    x: Value,
    weight: Value | None,
    bias: Value | None,
    _batch: int,
    _channels: int,
    _area: int,
    groups: int,
    eps: float,
) -> Three:
    x, space = x.widened(), range(2, x.rank)
    mean = _group_mean(x.sum(space), x, groups)
    centred = x - _by_group(mean, x)
    rstd = _rstd(_group_mean(_square(centred).sum(space), x, groups), eps)
    return _affine(centred * _by_group(rstd, x), weight, bias, [1]), mean, rstd


@lowers("native_group_norm_backward")
def group_norm_backward(
    grad: Value, x: Value, mean: Value, rstd: Value, weight: Value | None
) -> Three:
    grad, x, mean, rstd = (each.widened() for each in (grad, x, mean, rstd))
    space, groups = range(2, x.rank), mean.shape[1]
    unit = (x - _by_group(mean, x)) * _by_group(rstd, x)
    for_bias, for_weight = grad.sum(space), (grad * unit).sum(space)
    along_mean, along_unit = (
        _by_group(_group_mean(_affine(sums, weight, None, [1]), x, groups), x)
        for sums in (for_bias, for_weight)
    )
    for_x = (_affine(grad, weight, None, [1]) - along_mean - unit * along_unit) * _by_group(rstd, x)
    return for_x, for_weight.sum([0]), for_bias.sum([0])


def _group_mean(sums: Value, x: Value, groups: int) -> Value:
    """`sums` has a sum over space for each channel of each image."""
    batch, channels = sums.shape
    total = sums.reshape([batch, groups, channels // groups]).sum([2])
    return total / (math.prod(x.shape[1:]) // groups)


def _by_group(statistic: Value, x: Value) -> Value:
    repeated = statistic.broadcast([*statistic.shape, x.shape[1] // statistic.shape[1]], [0, 1])
    return repeated.reshape(x.shape[:2]).broadcast(x.shape, [0, 1])


@lowers("_native_batch_norm_legit_functional")
def batch_norm(
    x: Value,
    weight: Value | None,
    bias: Value | None,
    running_mean: Value | None,
    running_var: Value | None,
    training: bool,
    momentum: float,
    eps: float,
) -> list[Value]:
    """Gives y, the mean and the rstd that the backward op needs, and the new running statistics."""
    x, dims = x.widened(), [0, *range(2, x.rank)]
    running = [each.to(x.dtype) for each in (running_mean, running_var) if each is not None]
    if training:
        mean = x.mean(dims)
        variance = _square(x - _by_channel(mean, x)).mean(dims)
        rstd = _rstd(variance, eps)
        if eps == 0:
            rstd = hlo.where(variance.eq(0), 0, rstd)
        count = math.prod(x.shape[d] for d in dims)
        latest = [mean, variance * count / (count - 1)]
        saved = [mean, rstd]
        running = [
            momentum * new + (1 - momentum) * old for old, new in zip(running, latest, strict=False)
        ]
        y = _affine(x - _by_channel(mean, x), _affine(rstd, weight, None, [0]), bias, [1])
        return [y, *saved, *running]
    # As in PyTorch, the statistics and weights fold into one multiply-add.
    scale = _affine(_rstd(running[1], eps), weight, None, [0])
    y = _affine(x, scale, _affine(-running[0], scale, bias, [0]), [1])
    return [y, *[hlo.full(0, x.dtype, [0])] * 2, *running]


@lowers("native_batch_norm_backward", "batch_norm_backward")
def batch_norm_backward(
    grad: Value,
    x: Value,
    weight: Value | None,
    running_mean: Value,
    running_var: Value,
    mean: Value,
    rstd: Value,
    training: bool,
    eps: float,
) -> Three:
    grad, x, dims = grad.widened(), x.widened(), [0, *range(2, x.rank)]
    if not training:
        mean, rstd = running_mean, _rstd(running_var.to(x.dtype), eps)
    mean, rstd = mean.to(x.dtype), rstd.to(x.dtype)
    centred = x - _by_channel(mean, x)
    for_bias, for_weight = grad.sum(dims), (grad * centred).sum(dims) * rstd
    if training:
        count = math.prod(x.shape[d] for d in dims)
        grad -= _by_channel(for_bias / count, x)
        grad -= centred * _by_channel(for_weight * rstd / count, x)
    return grad * _by_channel(_affine(rstd, weight, None, [0]), x), for_weight, for_bias


def _without_statistics(x: Value, weight: Value, bias: Value, *rest: Any) -> list[Value]:
    return batch_norm(x, weight, bias, None, None, *rest)


def _in_mode(training: bool, has_reserve: bool, *arguments: Any) -> list[Value]:
    """The spellings whose names give the mode. Only cuDNN puts anything in the reserve."""
    arguments = (*arguments[:5], training, *arguments[5:])
    y, mean, rstd, *running = batch_norm(*arguments)
    reserve = [hlo.full(0, torch.uint8, [0])] if has_reserve else []
    return [y, mean, rstd, *reserve, *(running if training else [])]


lowers("_native_batch_norm_legit.no_stats")(_without_statistics)
lowers("_native_batch_norm_legit_no_training")(partial(_in_mode, False, False))
lowers("_batch_norm_no_update")(partial(_in_mode, False, True))
lowers("_batch_norm_with_update_functional")(partial(_in_mode, True, True))


@lowers("_weight_norm_interface_backward")
def weight_norm_backward(
    grad: Value, direction: Value, length: Value, norm: Value, dim: int
) -> tuple[Value, Value]:
    grad, direction, length, norm = (each.widened() for each in (grad, direction, length, norm))
    unit = direction / norm
    for_length = (grad * unit).sum([d for d in range(grad.rank) if d != dim], keepdim=True)
    return (grad - unit * for_length) * (length / norm), for_length


def _by_channel(statistic: Value, x: Value) -> Value:
    return statistic.broadcast(x.shape, [1])


def _affine(x: Value, weight: Value | None, bias: Value | None, dims: Ints) -> Value:
    if weight is not None:
        x *= weight.to(x.dtype).broadcast(x.shape, dims)
    return x if bias is None else x + bias.to(x.dtype).broadcast(x.shape, dims)


def _rstd(variance: Value, eps: float) -> Value:
    """The reciprocal of the standard deviation."""
    return hlo.apply("rsqrt", variance + eps)


def _square(x: Value) -> Value:
    return x * x
