"""Activation functions and their backward ops, whose argument `g` is the result's gradient."""

import math

import torch

from hlod.torch._hlo import Value, where
from hlod.torch._ops.pointwise import functions as f
from hlod.torch._ops.pointwise.promotion import elementwise, formulas, operand, rounded
from hlod.torch._ops.table import lowers

formulas(
    {
        "relu": lambda x: where(x <= 0, 0, x),
        "threshold": lambda x, limit, fill: where(x <= limit, fill, x),
        "threshold_backward": lambda g, x, limit: where(x <= limit, 0, g),
        "leaky_relu": lambda x, slope: where(x > 0, x, x * slope),
        "hardtanh_backward": lambda g, x, low, high: where((x <= low) | (x >= high), 0, g),
        "hardsigmoid": lambda x: f.clamp(x + 3, 0, 6) * (1 / 6),
        "hardsigmoid_backward": lambda g, x: where(abs(x) < 3, g * (1 / 6), 0),
        "hardswish": lambda x: x * f.clamp(x + 3, 0, 6) * (1 / 6),
        "hardswish_backward": lambda g, x: where(x <= -3, 0, where(x >= 3, g, g * (x / 3 + 0.5))),
        "sigmoid_backward": lambda g, y: g * ((1 - y) * y).conj(),
        "tanh_backward": lambda g, y: g * (1 - y * y).conj(),
        "silu": lambda x: x * f.sigmoid(x),
        "silu_backward": lambda g, x: g * (f.sigmoid(x) * (1 + x * (1 - f.sigmoid(x)))).conj(),
        "mish": lambda x: x * f.tanh(f.log1p(f.exp(x))),
    }
)
formulas(
    {
        "hardshrink": lambda x, limit: where(abs(x) <= limit, 0, x),
        "hardshrink_backward softshrink_backward": lambda g, x, limit: where(abs(x) <= limit, 0, g),
    },
    rounded,
)


@lowers("leaky_relu_backward")
def leaky_relu_backward(g: Value, x: Value, slope: float, *, dtype: torch.dtype) -> Value:
    g = operand(g, dtype)
    return where(x > 0, g, g * operand(slope, dtype))


@elementwise("elu")
def elu(x: Value, alpha: Value, scale: Value, input_scale: Value) -> Value:
    return where(x < 0, f.expm1(x * input_scale) * (alpha * scale), x * scale)


@elementwise("softplus")
def softplus(x: Value, beta: Value, limit: Value) -> Value:
    return where(x * beta > limit, x, f.log1p(f.exp(x * beta)) / beta)


@elementwise("softplus_backward")
def softplus_backward(g: Value, x: Value, beta: Value, limit: Value) -> Value:
    return where(x * beta > limit, g, g * f.sigmoid(x * beta))


# The tanh form of GELU takes the normal distribution for (1 + tanh(a (x + b x^3))) / 2.
_A, _B = math.sqrt(2 / math.pi), 0.044715


def _gelu_gate(x: Value, approximate: str) -> Value:
    """Rises from -1 to 1."""
    if approximate == "tanh":
        return f.tanh(_A * (x + _B * (x * x * x)))
    return f.erf(x * math.sqrt(0.5))


@lowers("gelu")
def gelu(x: Value, *, approximate: str) -> Value:
    x = x.widened()
    return 0.5 * x * (1 + _gelu_gate(x, approximate))


@lowers("gelu_backward")
def gelu_backward(g: Value, x: Value, *, approximate: str, dtype: torch.dtype) -> Value:
    g, x = operand(g, dtype), operand(x, dtype)
    gate = _gelu_gate(x, approximate)
    slope = (
        (1 - gate * gate) * (1 + 3 * _B * x * x) if approximate == "tanh" else f.exp(-0.5 * x * x)
    )
    return g * 0.5 * (1 + gate + _A * x * slope)
