"""Bessel functions of orders 0 and 1, and Airy's.

Near 0 each is a power series, in x^2 / 4 for the Bessel functions. Further out it is an exponential
or a wave, times the slowly varying factor A(z) = sqrt(2z / pi) exp(z) K(z). All work in f64.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from hlod.torch._hlo import Value, where
from hlod.torch._ops.pointwise import functions as f
from hlod.torch._ops.pointwise.promotion import elementwise, formulas, in_double

_REAL_FROM, _IMAGINARY_FROM = 2, 5
"""The least |z| at which A is used, on each axis."""


@cache
def _fit(order: float, start: complex) -> list[complex]:
    """Fits a polynomial in t = 2 start / z - 1 to A(z), on the ray from `start` to infinity."""

    def factor(t: Any) -> Any:
        # This is K's integral of exp(-z cosh(s)) cosh(order s), with u^2 = z (cosh(s) - 1).
        # On such an integrand, the trapezoid rule converges exponentially.
        u = np.arange(-28, 29) / 4
        sinh = np.outer(np.sqrt((t + 1) / (4 * start)), u)
        terms = np.exp(-u * u) * np.cosh(2 * order * np.arcsinh(sinh)) / np.sqrt(1 + sinh * sinh)
        return terms.sum(1) / (4 * math.sqrt(math.pi))

    return list(map(complex, chebyshev.cheb2poly(chebyshev.chebinterpolate(factor, 23))))


def _far_k(order: float, x: Value) -> Value:
    """exp(x) K(x)."""
    factor = f.polynomial(2 * _REAL_FROM / x - 1, [c.real for c in _fit(order, _REAL_FROM)])
    return factor * f.sqrt(math.pi / 2 / x)


def _far_hankel(order: float, x: Value, phase: float) -> Value:
    """The real part of exp(i phase) (J(x) + i Y(x))."""
    turn = np.exp(1j * (phase - math.pi * (order / 2 + 1 / 4)))
    fit, t = [turn * c for c in _fit(order, -1j * _IMAGINARY_FROM)], 2 * _IMAGINARY_FROM / x - 1
    real, imag = f.polynomial(t, [c.real for c in fit]), f.polynomial(t, [c.imag for c in fit])
    return (real * f.cos(x) - imag * f.sin(x)) * f.sqrt(2 / math.pi / x)


def _series(
    order: int, x: Value, sign: int, count: int, weight: Callable[[int], float] = lambda _: 1
) -> Value:
    """I(x) if the sign is 1, or J(x) if it is -1."""
    terms = [weight(k) / (math.factorial(k) * math.factorial(k + order)) for k in range(count)]
    total = f.polynomial(sign / 4 * x * x, terms)
    return x / 2 * total if order else total


def _logarithmic_series(order: int, x: Value, sign: int) -> Value:
    """(-1)^(order + 1) K(x) if the sign is 1, or Y(x) pi / 2 if it is -1."""

    def digamma_after(n: int) -> float:
        return sum(1 / k for k in range(1, n + 1)) - np.euler_gamma

    rest = _series(order, x, sign, 20, lambda k: digamma_after(k) + digamma_after(k + order))
    total = f.log(x / 2) * _series(order, x, sign, 20) - rest / 2
    return where(x.eq(0), 0, total) + sign / abs(x) if order else total


def bessel_i(order: int, x: Value, is_scaled: bool = False) -> Value:
    """From 20 on, the asymptotic series reaches full precision."""
    size, terms = abs(x), [1 / math.sqrt(2 * math.pi)]
    for k in range(1, 24):
        terms.append(terms[-1] * ((2 * k - 1) ** 2 - 4 * order**2) / (8 * k))
    near, far = _series(order, x, 1, 36), f.polynomial(1 / size, terms) * f.rsqrt(size)
    near, far = (near * f.exp(-size), far) if is_scaled else (near, far * f.exp(size))
    return where(size < 20, near, f.copysign(far, x) if order else far)


def bessel_k(order: int, x: Value, is_scaled: bool = False) -> Value:
    near, far = (-1) ** (order + 1) * _logarithmic_series(order, x, 1), _far_k(order, x)
    near, far = (near * f.exp(x), far) if is_scaled else (near, far * f.exp(-x))
    return where(x < _REAL_FROM, near, far)


def bessel_j(order: int, x: Value) -> Value:
    far = _far_hankel(order, abs(x), 0)
    far = where(x < 0, -far, far) if order else far
    return where(abs(x) < _IMAGINARY_FROM, _series(order, x, -1, 20), far)


def bessel_y(order: int, x: Value) -> Value:
    near = 2 / math.pi * _logarithmic_series(order, x, -1)
    return where(x < _IMAGINARY_FROM, near, _far_hankel(order, x, -math.pi / 2))


formulas(
    {
        "i0 special_modified_bessel_i0 prims::bessel_i0": lambda x: bessel_i(0, x),
        "special_i1 special_modified_bessel_i1 prims::bessel_i1": lambda x: bessel_i(1, x),
        "special_i0e prims::bessel_i0e": lambda x: bessel_i(0, x, is_scaled=True),
        "special_modified_bessel_k0": lambda x: bessel_k(0, x),
        "special_modified_bessel_k1": lambda x: bessel_k(1, x),
        "special_scaled_modified_bessel_k0": lambda x: bessel_k(0, x, is_scaled=True),
        "special_scaled_modified_bessel_k1": lambda x: bessel_k(1, x, is_scaled=True),
        "special_bessel_j0 prims::bessel_j0": lambda x: bessel_j(0, x),
        "special_bessel_j1 prims::bessel_j1": lambda x: bessel_j(1, x),
        "special_bessel_y0": lambda x: bessel_y(0, x),
        "special_bessel_y1": lambda x: bessel_y(1, x),
    },
    in_double,
)


@elementwise("special_spherical_bessel_j0 prims::spherical_bessel_j0")
def spherical_j0(x: Value) -> Value:
    return where(x.eq(0), 1, where(abs(x).eq(math.inf), 0, f.sin(x) / x))


@elementwise("special_airy_ai", in_double)
def airy(x: Value) -> Value:
    # The series follows from Ai(0), Ai'(0) and the equation y'' = x y.
    terms = [3 ** (-2 / 3) / math.gamma(2 / 3), -(3 ** (-1 / 3)) / math.gamma(1 / 3), 0]
    for k in range(3, 56):
        terms.append(terms[k - 3] / (k * (k - 1)))
    cube, scale = x * x * x, f.sqrt(abs(x) / 3)
    near = f.polynomial(cube, terms[0::3]) + x * f.polynomial(cube, terms[1::3])
    z = 2 / 3 * f.sqrt(abs(cube))
    decaying = scale / math.pi * _far_k(1 / 3, z) * f.exp(-z)
    waving = scale * _far_hankel(1 / 3, z, math.pi / 6)
    is_near = z < where(x > 0, _REAL_FROM, in_double(_IMAGINARY_FROM, x.dtype))
    return where(is_near, near, where(x > 0, decaying, waving))
