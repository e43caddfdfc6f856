"""Softmax and its logarithm."""

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.table import lowers


def exp(x: Value) -> Value:
    return hlo.apply("exponential", x)


@lowers("_softmax")
def softmax(x: Value, dim: int) -> Value:
    x, dims = x.widened(), x.axes(dim)
    powers = exp(x - x.max(dims, keepdim=True))
    return powers * (1 / powers.sum(dims, keepdim=True))


@lowers("_safe_softmax")
def safe_softmax(x: Value, dim: int, *, dtype: torch.dtype) -> Value:
    """The peak is never -inf, so a row that is wholly masked sums to zero, and no other does."""
    x, dims = x.to(dtype).widened(), x.axes(dim)
    limits = torch.finfo(x.dtype)
    (peak,) = hlo.reduce([x], [limits.min], dims, hlo.maximum, keepdim=True)
    powers = exp(x - peak)
    return powers * (1 / hlo.maximum(powers.sum(dims, keepdim=True), limits.tiny))


@lowers("_log_softmax")
def log_softmax(x: Value, dim: int) -> Value:
    x, dims = x.widened(), x.axes(dim)
    shifted = x - x.max(dims, keepdim=True)
    return shifted - hlo.apply("log", exp(shifted).sum(dims, keepdim=True))


@lowers("_softmax_backward_data")
def softmax_backward(grad: Value, y: Value, dim: int) -> Value:
    grad, y = grad.widened(), y.widened()
    return y * (grad - (grad * y).sum(y.axes(dim), keepdim=True))


@lowers("_log_softmax_backward_data")
def log_softmax_backward(grad: Value, y: Value, dim: int) -> Value:
    grad, y = grad.widened(), y.widened()
    return grad - exp(y) * grad.sum(y.axes(dim), keepdim=True)
