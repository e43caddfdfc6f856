"""The elementary functions that formulas are written with."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Operand, Value

exp = partial(hlo.apply, "exponential")
expm1 = partial(hlo.apply, "exponential-minus-one")
log = partial(hlo.apply, "log")
log1p = partial(hlo.apply, "log-plus-one")
sqrt = partial(hlo.apply, "sqrt")
rsqrt = partial(hlo.apply, "rsqrt")
sin = partial(hlo.apply, "sine")
cos = partial(hlo.apply, "cosine")
tanh = partial(hlo.apply, "tanh")
sigmoid = partial(hlo.apply, "logistic")
erf = partial(hlo.apply, "erf")
erfc = partial(hlo.apply, "erfc")
lgamma = partial(hlo.apply, "lgamma")
floor = partial(hlo.apply, "floor")
ceil = partial(hlo.apply, "ceil")
rint = partial(hlo.apply, "round-nearest-even")


def trunc(x: Value) -> Value:
    return hlo.where(x < 0, ceil(x), floor(x))


def clamp(x: Value, low: Operand | None, high: Operand | None) -> Value:
    x = x if low is None else hlo.maximum(x, low)
    return x if high is None else hlo.minimum(x, high)


def is_nan(x: Value) -> Value:
    return x.ne(x)


def is_finite(x: Value) -> Value:
    if x.dtype.is_complex:
        return is_finite(x.real()) & is_finite(x.imag())
    if x.dtype.is_floating_point:
        return hlo.apply("is-finite", x, dtype=torch.bool)
    return hlo.full(True, torch.bool, x.shape)


def bits(x: Value) -> Value:
    """A float's representation, as a signed integer."""
    dtype = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[x.dtype.itemsize]
    return hlo.apply("bitcast-convert", x, dtype=dtype)


def signbit(x: Value) -> Value:
    return (bits(x) if x.dtype.is_floating_point else x) < 0


def copysign(x: Value, y: Value) -> Value:
    return hlo.where(signbit(y), -abs(x), abs(x))


def make_complex(real: Value, imag: Operand) -> Value:
    return hlo.apply("complex", real, imag, dtype=real.dtype.to_complex())


def squared_abs(x: Value) -> Value:
    return x.real() * x.real() + x.imag() * x.imag() if x.dtype.is_complex else x * x


def logaddexp(x: Value, y: Value) -> Value:
    # Equal infinities have no difference.
    return hlo.maximum(x, y) + log1p(exp(hlo.where(x.eq(y), 0, -abs(x - y))))


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The coefficients start with the constant term."""
    total = hlo.full(coefficients[-1], x.dtype, x.shape)
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total
