"""Fake quantisation: rounding to a grid, with a mask of the elements that lie within its range."""

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Operand, Value
from hlod.torch._ops.pointwise import functions as f
from hlod.torch._ops.table import lowers


@lowers("fake_quantize_per_tensor_affine_cachemask")
def fake_quantize(x: Value, scale: Operand, zero: Operand, low: int, high: int) -> list[Value]:
    x = x.widened()
    scale = hlo.full(scale, torch.float32, x.shape)
    zero = hlo.full(zero, x.dtype, x.shape)
    level = f.rint(x * (1 / scale).to(x.dtype)) + zero
    is_inside = (level >= low) & (level <= high)
    clamped = hlo.where(f.is_nan(level), low, f.clamp(level, low, high))
    return [(clamped - zero) * scale.to(x.dtype), is_inside]


@lowers("_fake_quantize_per_tensor_affine_cachemask_tensor_qparams")
def fake_quantize_if_enabled(
    x: Value, scale: Value, zero: Value, enabled: Value, low: int, high: int
) -> list[Value]:
    result, mask = fake_quantize(x, scale.reshape([]), zero.reshape([]), low, high)
    is_off = enabled.reshape([]).eq(0)
    return [hlo.where(is_off, x.widened(), result), mask | is_off]


@lowers("fake_quantize_per_channel_affine_cachemask")
def fake_quantize_channels(
    x: Value, scale: Value, zero: Value, axis: int, low: int, high: int
) -> list[Value]:
    if zero.dtype.is_floating_point:
        raise hlo.Unsupported("its zero points are floats")
    message = "`zero_point` must be between `quant_min` and `quant_max`."
    hlo.check((zero >= low) & (zero <= high), RuntimeError, message)
    scale, zero = (each.broadcast(x.shape, [axis]) for each in (scale, zero))
    return fake_quantize(x, scale, zero, low, high)
