"""The classical orthogonal polynomials. Each element has its own degree n."""

import math

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Operand, Value, where
from hlod.torch._ops.pointwise import functions as f
from hlod.torch._ops.pointwise.promotion import Formula, formulas, in_double, operand, overloads
from hlod.torch._ops.table import lowers


def _of_any_degree(positive: Formula) -> Formula:
    """PyTorch truncates the degree, and gives 0 for one that is negative or not finite."""

    def polynomial(x: Value, n: Value) -> Value:
        n = where(f.is_finite(n), f.trunc(n), -1)
        return where(n < 0, 0, where(n.eq(0), 1, positive(x, n)))

    return polynomial


def _with_parity(value: Value, x: Value, n: Value) -> Value:
    """Gives a polynomial's value at x from that at |x|."""
    return where((x < 0) & (n % 2).ne(0), -value, value)


def _first_kind(x: Value, n: Value) -> Value:
    inside = f.cos(n * hlo.apply("acos", abs(x)))
    outside = hlo.apply("cosh", n * hlo.apply("acosh", abs(x)))
    return _with_parity(where(abs(x) < 1, inside, outside), x, n)


def _second_kind(x: Value, n: Value) -> Value:
    angle, rate = hlo.apply("acos", abs(x)), hlo.apply("acosh", abs(x))
    inside = f.sin((n + 1) * angle) / f.sin(angle)
    outside = f.exp(n * rate) * f.expm1(-2 * (n + 1) * rate) / f.expm1(-2 * rate)
    return _with_parity(where(abs(x).eq(1), n + 1, where(abs(x) < 1, inside, outside)), x, n)


def _chebyshev(closed_form: Formula, linear: Formula, is_shifted: bool) -> Formula:
    """`linear` is the polynomial of degree 1."""

    def rule(x: Operand, n: Operand, *, dtype: torch.dtype) -> Value:
        x = operand(x, dtype)
        x = x + x - 1 if is_shifted else x
        if not (isinstance(n, int) and 0 < n <= 64):
            return _of_any_degree(closed_form)(in_double(x, dtype), in_double(n, dtype))
        # At a low degree that is known, the recurrence is much the quicker.
        before, last = hlo.full(1, dtype), linear(x)
        for _ in range(n - 1):
            before, last = last, (x + x) * last - before
        return last

    return rule


_CHEBYSHEV: dict[str, tuple[Formula, Formula]] = {
    "t": (_first_kind, lambda x: x),
    "u": (_second_kind, lambda x: x + x),
    "v": (lambda x, n: _second_kind(x, n) - _second_kind(x, n - 1), lambda x: x + x - 1),
    "w": (lambda x, n: _second_kind(x, n) + _second_kind(x, n - 1), lambda x: x + x + 1),
}
for _kind, _forms in _CHEBYSHEV.items():
    for _prefix in ("", "shifted_"):
        _names = overloads(f"special_{_prefix}chebyshev_polynomial_{_kind}")
        lowers(*_names)(_chebyshev(*_forms, is_shifted=bool(_prefix)))


def _recurrence(following: Formula, limits: tuple[float, float] = (math.inf, math.inf)) -> Formula:
    """`following` gives degree k + 1 from x, k and degrees k - 1 and k.

    Above the limit for f32 or for f64, PyTorch gives NaN.
    """

    def step(k: Value, before: Value, last: Value, x: Value, n: Value) -> list[Value]:
        k = k.to(x.dtype)
        return [last, where(k < n, following(x, k, before, last), last)]

    def polynomial(x: Value, n: Value) -> Value:
        is_refused = n > limits[x.dtype == torch.float64]
        count = where(is_refused, 0, n).max(range(n.rank))
        shape = torch.broadcast_shapes(x.shape, n.shape)
        start = [hlo.full(each, x.dtype, shape) for each in (0, 1)]
        return where(is_refused, math.nan, hlo.loop(count, step, start, [x, n])[1])

    return _of_any_degree(polynomial)


formulas(
    {
        "special_hermite_polynomial_h": _recurrence(
            lambda x, k, p, q: 2 * (x * q - k * p), limits=(128, 512)
        ),
        "special_hermite_polynomial_he": _recurrence(
            lambda x, k, p, q: x * q - k * p, limits=(128, 512)
        ),
        "special_laguerre_polynomial_l": _recurrence(
            lambda x, k, p, q: ((2 * k + (1 - x)) * q - k * p) / (k + 1)
        ),
        "special_legendre_polynomial_p": _recurrence(
            lambda x, k, p, q: ((2 * k + 1) * x * q - k * p) / (k + 1)
        ),
    }
)
