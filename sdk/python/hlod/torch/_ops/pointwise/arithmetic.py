"""Arithmetic, rounding and the elementary functions."""

import math
from functools import partial

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Operand, Value, where
from hlod.torch._ops.pointwise import functions as f
from hlod.torch._ops.pointwise.promotion import (
    Formula,
    elementwise,
    formulas,
    operand,
    overloads,
    rounded,
)
from hlod.torch._ops.table import lowers

for _name, _op in {
    **{name: name for name in ("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh")},
    **{name: name for name in ("cbrt", "cosh", "erf", "erfc", "exp2", "fma", "log", "log2")},
    **{name: name for name in ("maximum", "minimum", "rsqrt", "sinh", "sqrt", "tan", "tanh")},
    "cos": "cosine",
    "exp": "exponential",
    "expm1": "exponential-minus-one",
    "log1p": "log-plus-one",
    "neg": "negate",
    "sigmoid": "logistic",
    "sin": "sine",
}.items():
    elementwise(f"{_name} prims::{_name}")(partial(hlo.apply, _op))


def _rounding(to_integer: Formula) -> Formula:
    return lambda x: to_integer(x) if x.dtype.is_floating_point else x


formulas(
    {
        "mul prims::mul": lambda x, y: x * y,
        "div prims::div": lambda x, y: x / y,
        "reciprocal prims::reciprocal": lambda x: 1 / x,
        "log10 prims::log10": lambda x: hlo.apply("log2", x) * math.log10(2),
        "hypot prims::hypot": lambda x, y: abs(f.make_complex(x, y)),
        "fmax prims::fmax": lambda x, y: where((x > y) | f.is_nan(y), x, y),
        "fmin prims::fmin": lambda x, y: where((x < y) | f.is_nan(y), x, y),
        "copysign": f.copysign,
        "floor prims::floor": _rounding(f.floor),
        "ceil prims::ceil": _rounding(f.ceil),
        "round prims::round": _rounding(f.rint),
        "trunc prims::trunc": _rounding(f.trunc),
        "frac": lambda x: x - f.trunc(x),
    }
)
lowers("abs", "prims::abs")(lambda x: abs(x))


def _bound(x: Operand, dtype: torch.dtype) -> Value:
    """A bound beyond an integer type's range must not wrap around."""
    if isinstance(x, int) and hlo.is_integer(dtype):
        x = min(max(x, torch.iinfo(dtype).min), torch.iinfo(dtype).max)
    return operand(x, dtype)


formulas({"clamp hardtanh": f.clamp, "clamp_min": hlo.maximum, "clamp_max": hlo.minimum}, _bound)


def _scaled(x: Operand, factor: Operand, dtype: torch.dtype) -> Value:
    return operand(x, dtype) if factor == 1 else operand(factor, dtype) * operand(x, dtype)


@lowers(*overloads("add prims::add"))
def add(x: Operand, y: Operand, *, alpha: Operand = 1, dtype: torch.dtype) -> Value:
    return operand(x, dtype) + _scaled(y, alpha, dtype)


@lowers(*overloads("sub prims::sub"))
def sub(x: Operand, y: Operand, *, alpha: Operand = 1, dtype: torch.dtype) -> Value:
    return operand(x, dtype) - _scaled(y, alpha, dtype)


@lowers(*overloads("rsub"))
def rsub(x: Operand, y: Operand, *, alpha: Operand, dtype: torch.dtype) -> Value:
    return sub(y, x, alpha=alpha, dtype=dtype)


@lowers("addcmul")
def addcmul(x: Value, y: Value, z: Value, *, value: Operand, dtype: torch.dtype) -> Value:
    return operand(x, dtype) + _scaled(y, value, dtype) * operand(z, dtype)


@lowers("addcdiv")
def addcdiv(x: Value, y: Value, z: Value, *, value: Operand, dtype: torch.dtype) -> Value:
    return operand(x, dtype) + _scaled(y, value, dtype) / operand(z, dtype)


@elementwise("lerp")
def lerp(start: Value, end: Value, weight: Value) -> Value:
    """Goes from the nearer end, so that weights of 0 and 1 are exact."""
    is_near_start = abs(weight) < 0.5
    step = where(is_near_start, weight, weight - 1) * (end - start)
    return where(is_near_start, start, end) + step


@elementwise("sign sgn prims::sign")
def sign(x: Value) -> Value:
    """Unlike HLO's, it is 0 at a real NaN."""
    if x.dtype.is_complex:
        return hlo.apply("sign", x)
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype) if x.dtype.is_signed else x.ne(0)


@lowers("round.decimals")
def round_decimals(x: Value, *, decimals: int) -> Value:
    if not x.dtype.is_floating_point:
        raise hlo.Unsupported("only floats have decimals")
    scale, x = rounded(10.0 ** abs(decimals), x.dtype), x.widened()
    return f.rint(x * scale) / scale if decimals >= 0 else f.rint(x / scale) * scale


_SIMPLE_POWERS: dict[object, Formula] = {
    0: lambda x: hlo.full(1, x.dtype, x.shape),
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
    0.5: f.sqrt,
    -0.5: f.rsqrt,
}


@lowers(*overloads("pow prims::pow"))
def power(x: Operand, y: Operand, *, dtype: torch.dtype) -> Value:
    if hlo.is_integer(dtype) and isinstance(y, int) and y < 0:
        raise hlo.Unsupported("an integer has no negative power")
    if y in _SIMPLE_POWERS:
        return _SIMPLE_POWERS[y](operand(x, dtype))
    if dtype == torch.bool:
        return operand(x, dtype) | ~operand(y, dtype)
    return rounded(x, dtype) ** rounded(y, dtype)


@lowers("nextafter", "prims::nextafter")
def nextafter(x: Value, y: Value, *, dtype: torch.dtype) -> Value:
    return hlo.apply("next-after", x.to(dtype), y.to(dtype))


@lowers("frexp.Tensor", "prims::frexp")
def frexp(x: Value) -> list[Value]:
    """Works on the bits, because arithmetic would take a denormal for zero."""
    x = x.widened()
    width, fraction = torch.finfo(x.dtype).bits, round(-math.log2(torch.finfo(x.dtype).eps))
    half = 2 ** (width - fraction - 2) - 2  # This is the exponent field of 0.5.
    size = f.bits(x) & (2 ** (width - 1) - 1)
    shift = hlo.maximum(hlo.apply("count-leading-zeros", size) - (width - fraction - 1), 0)
    normal = hlo.apply("shift-left", size, shift)
    exponent = hlo.apply("shift-right-logical", normal, fraction) - half - shift
    pattern = (normal & (2**fraction - 1)) | (half << fraction)
    mantissa = f.copysign(hlo.apply("bitcast-convert", pattern, dtype=x.dtype), x)
    is_ordinary = f.is_finite(x) & size.ne(0)
    return [where(is_ordinary, mantissa, x), where(is_ordinary, exponent, 0)]


# Division with a whole quotient


def _divisor(x: Value, y: Operand, dtype: torch.dtype) -> Value:
    divisor = rounded(y, dtype)
    is_known_safe = isinstance(y, int) and 0 < abs(y) <= hlo.highest(dtype).real
    if hlo.is_integer(dtype) and x.size and not is_known_safe:
        hlo.check(divisor.ne(0), RuntimeError, "ZeroDivisionError")
    return divisor


def _was_rounded_up(remainder: Value, divisor: Value) -> Value:
    """Whether the truncated quotient that left this remainder is above the floor."""
    return remainder.ne(0) & (remainder < 0).ne(divisor < 0)


@lowers(*overloads("fmod prims::fmod"))
def fmod(x: Operand, y: Operand, *, dtype: torch.dtype) -> Value:
    x = rounded(x, dtype)
    return x % _divisor(x, y, dtype)


@lowers(*overloads("remainder prims::remainder"))
def remainder(x: Operand, y: Operand, *, dtype: torch.dtype) -> Value:
    rest, y = fmod(x, y, dtype=dtype), rounded(y, dtype)
    return where(_was_rounded_up(rest, y), rest + y, rest)


@lowers(*overloads("floor_divide"))
def floor_divide(x: Operand, y: Operand, *, dtype: torch.dtype) -> Value:
    x = rounded(x, dtype)
    y = _divisor(x, y, dtype) if hlo.is_integer(dtype) else operand(y, dtype)
    rest = x % y
    excess = _was_rounded_up(rest, y).to(x.dtype)
    if hlo.is_integer(dtype):
        return x / y - excess
    # The floor of x / y would be one too many where that quotient rounds up to an integer.
    quotient = (x - rest) / y - excess
    whole = f.floor(quotient)
    whole = where(quotient - whole > 0.5, whole + 1, whole)
    return where(y.eq(0), x / y, f.copysign(whole, x / y))


@lowers("div.Tensor_mode", "div.Scalar_mode")
def divide(x: Operand, y: Operand, *, rounding_mode: str | None, dtype: torch.dtype) -> Value:
    if rounding_mode == "floor":
        return floor_divide(x, y, dtype=dtype)
    x = operand(x, dtype)
    if hlo.is_integer(dtype):
        return x / _divisor(x, y, dtype)
    quotient = x / operand(y, dtype)
    if rounding_mode is None:
        return quotient
    return f.trunc(quotient.to(dtype) if isinstance(y, Value) and y.size > 1 else quotient)


@elementwise("gcd prims::gcd")
def gcd(x: Value, y: Value) -> Value:
    def step(_: Value, x: Value, y: Value) -> list[Value]:
        return [where(y.eq(0), x, y), where(y.eq(0), y, x % y)]

    # Euclid's algorithm takes longest on Fibonacci's numbers, at 1.44 steps for each bit.
    either = abs(x) | abs(y)
    zeros = hlo.apply("count-leading-zeros", either).min(range(either.rank)).to(torch.int32)
    count = (8 * x.dtype.itemsize - zeros) * 3 / 2 + 2 if either.size else 0
    return hlo.loop(count, step, [abs(each).expand(either.shape) for each in (x, y)])[0]
