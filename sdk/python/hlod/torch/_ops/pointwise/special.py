"""The gamma function's kin, and the tails of the normal distribution."""

import math
from functools import partial

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value, where
from hlod.torch._ops.pointwise import functions as f
from hlod.torch._ops.pointwise.promotion import elementwise, formulas, in_double, operand
from hlod.torch._ops.table import lowers

formulas(
    {
        "lgamma prims::lgamma": f.lgamma,
        "erfinv prims::erf_inv": partial(hlo.apply, "erf-inv"),
        "special_i1e prims::bessel_i1e": partial(hlo.apply, "bessel-i1e"),
    }
)


@elementwise("digamma prims::digamma")
def digamma(x: Value) -> Value:
    return where(x.eq(0), -1 / x, hlo.apply("digamma", x))


@elementwise("special_zeta prims::zeta", in_double)
def zeta(x: Value, q: Value) -> Value:
    is_pole = (q <= 0) & q.eq(f.floor(q)) & ~(x < 1)
    return where(is_pole, math.inf, hlo.apply("zeta", x, q))


@lowers("polygamma")
def polygamma(n: int, x: Value, *, dtype: torch.dtype) -> Value:
    if n == 0:
        return digamma(operand(x, dtype))
    if n == 1:
        x = operand(x, dtype)
        is_reflected, sine = x < 0.5, f.sin(math.pi * x)
        total = hlo.apply("zeta", 2, where(is_reflected, 1 - x, x))
        return where(is_reflected, math.pi**2 / (sine * sine) - total, total)
    factor = (-1.0) ** (n + 1) * math.gamma(n + 1)
    return factor * zeta(in_double(n + 1, dtype), in_double(x, dtype))


@elementwise("special_erfcx prims::erfcx", in_double)
def erfcx(x: Value) -> Value:
    """exp(x^2) erfc(x). From 8 on, its asymptotic series reaches full precision."""
    terms = [(-1) ** k * math.prod(range(1, 2 * k, 2)) / math.sqrt(math.pi) for k in range(18)]
    return where(x < 8, f.exp(x * x) * f.erfc(x), f.polynomial(0.5 / (x * x), terms) / x)


@elementwise("special_ndtri prims::ndtri", in_double)
def ndtri(p: Value) -> Value:
    """In a tail, 2p - 1 loses p's digits. There, Newton's method solves log(ndtr(-x)) = log(p)."""
    tail = hlo.minimum(p, 1 - p)
    target = f.log(tail)
    x = f.sqrt(-2 * target - f.log(-4 * math.pi * target))
    for _ in range(3):
        scaled = 0.5 * erfcx(x * math.sqrt(0.5))
        x += (f.log(scaled) - 0.5 * x * x - target) * scaled * math.sqrt(2 * math.pi)
    far = f.copysign(where(tail.eq(0), math.inf, x), p - 0.5)
    return where(tail < 1e-3, far, math.sqrt(2) * hlo.apply("erf-inv", 2 * p - 1))


_LARGE_SHAPE = 1e5
"""The incomplete gamma function's loop takes about sqrt(a) steps, and is used below this a."""


def _incomplete_gamma(a: Value, x: Value) -> tuple[Value, Value]:
    """The regularised lower and upper functions, which add up to 1."""

    def step(index: Value, tail: Value, a: Value, x: Value, count: Value) -> list[Value]:
        # The lower function's series and the upper's continued fraction, both from the far end.
        k, is_series = count - index.to(a.dtype), x < a + 1
        numerator = where(is_series, (1 + tail) * x, k * (a - k))
        return [numerator / where(is_series, a + k, x - a + 2 * k + 1 + tail)]

    is_large, is_series = a >= _LARGE_SHAPE, x < a + 1
    largest = where((a > 0) & ~is_large, a, 0).max(range(a.rank))
    count = f.floor(100 + 9 * f.sqrt(hlo.maximum(largest, 0)))
    (tail,) = hlo.loop(count, step, [hlo.full(0, a.dtype, is_series.shape)], [a, x, count])
    density = f.exp(a * f.log(x) - x - f.lgamma(a + 1))
    direct = density * where(is_series, 1 + tail, a / (x - a + 1 + tail))

    # For a large a, the leading terms of Temme's uniform expansion give the same function.
    excess = x / a - 1
    eta = f.copysign(f.sqrt(2 * abs(excess - f.log1p(excess))), excess)
    term = f.polynomial(f.clamp(eta, -1, 1), [-1 / 3, 1 / 12, -2 / 135, 1 / 864])
    rest = f.exp(-a * eta * eta / 2) * f.rsqrt(2 * math.pi * a) * term
    z = eta * f.sqrt(a / 2)

    lower = where(is_large, f.erfc(-z) / 2 - rest, where(is_series, direct, 1 - direct))
    upper = where(is_large, f.erfc(z) / 2 + rest, where(is_series, 1 - direct, direct))
    is_whole, is_undefined = x.eq(math.inf) & (a < math.inf), (a < 0) | (x < 0)
    return (
        where(is_undefined, math.nan, where(is_whole, 1, lower)),
        where(is_undefined, math.nan, where(is_whole, 0, upper)),
    )


elementwise("igamma prims::igamma", in_double)(lambda a, x: _incomplete_gamma(a, x)[0])
elementwise("igammac prims::igammac", in_double)(lambda a, x: _incomplete_gamma(a, x)[1])
