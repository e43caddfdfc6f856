"""Ops that make a tensor from numbers alone."""

import math
from collections.abc import Callable, Sequence

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Operand, Value
from hlod.torch._ops.pointwise.bessel import bessel_i
from hlod.torch._ops.pointwise.functions import cos, sqrt
from hlod.torch._ops.pointwise.promotion import overloads
from hlod.torch._ops.table import lowers

Dims = Sequence[int]


@lowers("full", "prims::full")
def full(shape: Dims, fill: Operand, *, dtype: torch.dtype) -> Value:
    return hlo.full(fill, dtype, shape)


@lowers("full_like", "fill.Scalar", "fill.Tensor", "prims::full_like", "prims::fill")
def full_like(x: Value, fill: Operand, *, dtype: torch.dtype) -> Value:
    return hlo.full(fill, dtype, x.shape)


@lowers("zeros", "_efficientzerotensor", "empty.memory_format", "empty_strided", "empty_permuted")
@lowers("prims::empty", "prims::empty_strided", "prims::empty_permuted")
def zeros(shape: Dims, *, dtype: torch.dtype) -> Value:
    return hlo.full(0, dtype, shape)


lowers("scalar_tensor", "prims::scalar_tensor")(lambda fill, *, dtype: hlo.full(fill, dtype))
lowers("ones")(lambda shape, *, dtype: hlo.full(1, dtype, shape))
lowers("zeros_like", "empty_like", "zero")(lambda x, *, dtype: hlo.full(0, dtype, x.shape))
lowers("ones_like")(lambda x, *, dtype: hlo.full(1, dtype, x.shape))
lowers("new_full")(lambda _, shape, fill, *, dtype: hlo.full(fill, dtype, shape))
lowers("new_ones")(lambda _, shape, *, dtype: hlo.full(1, dtype, shape))
lowers("new_zeros", "new_empty", "new_empty_strided")(
    lambda _, shape, *, dtype: hlo.full(0, dtype, shape)
)


@lowers("prims::iota")
def progression(count: int, *, start: float, step: float, dtype: torch.dtype) -> Value:
    return start + step * hlo.iota(
        [count], 0, torch.int64 if hlo.is_integer(dtype) else torch.float64
    )


@lowers("arange.start_step", "arange.start")
def arange(start: float, stop: float, step: float = 1, *, dtype: torch.dtype) -> Value:
    if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
        count = len(range(start, stop, step))
    else:
        count = math.ceil((stop - start) / step)
    return progression(count, start=start, step=step, dtype=dtype)


lowers("arange")(lambda stop, *, dtype: arange(0, stop, dtype=dtype))


@lowers("eye", "eye.m")
def eye(rows: int, columns: int | None = None) -> Value:
    shape = [rows, rows if columns is None else columns]
    return hlo.iota(shape, 0).eq(hlo.iota(shape, 1))


@lowers(*overloads("linspace"))
def linspace(start: Operand, end: Operand, count: int, *, dtype: torch.dtype) -> Value:
    """Each half is measured from its own end, so that both ends are exact."""
    wide = torch.float64 if hlo.is_integer(dtype) else hlo.opmath(dtype)
    start, end = (hlo.full(x, dtype).to(wide) for x in (start, end))
    return _evenly_spaced(start, end, count)


@lowers(*overloads("logspace"))
def logspace(start: Operand, end: Operand, count: int, base: float, *, dtype: torch.dtype) -> Value:
    wide = torch.complex128 if dtype.is_complex else torch.float64
    start, end = (hlo.full(x, dtype).to(wide) for x in (start, end))
    return hlo.apply("power", base, _evenly_spaced(start, end, count))


def _evenly_spaced(start: Value, end: Value, count: int) -> Value:
    if count <= 1:
        return start.expand([count])
    index = hlo.iota([count], 0)
    is_early = index < count // 2
    steps = hlo.where(is_early, index, index - (count - 1)).to(start.dtype)
    step, nearer = (end - start) / (count - 1), hlo.where(is_early, start, end)
    return (
        nearer + step * steps if start.dtype.is_complex else hlo.apply("fma", step, steps, nearer)
    )


def _window(shape: Callable[..., Value]) -> Callable[..., Value]:
    """`shape` takes positions from -1 to 1, and then the window's own parameters."""

    def rule(length: int, is_periodic: bool = True, *parameters: float) -> Value:
        if length <= 1:
            return hlo.full(1, torch.float64, [length])
        index = hlo.iota([length], 0, torch.float64)
        return shape(2 * index / (length if is_periodic else length - 1) - 1, *parameters)

    return rule


def _hamming(x: Value, alpha: float = 0.54, beta: float = 0.46) -> Value:
    return alpha + beta * cos(math.pi * x)


def _kaiser(x: Value, beta: float = 12) -> Value:
    return bessel_i(0, beta * sqrt(1 - x * x)) / bessel_i(0, hlo.full(beta, x.dtype))


_WINDOWS: dict[str, Callable[..., Value]] = {
    "bartlett": lambda x: 1 - abs(x),
    "blackman": lambda x: _hamming(x, 0.42, 0.5) + 0.08 * cos(2 * math.pi * x),
    "hamming": _hamming,
    "hann": lambda x: _hamming(x, 0.5, 0.5),
    "kaiser": _kaiser,
}
for _name, _shape in _WINDOWS.items():
    _forms = ("", ".periodic", ".periodic_alpha", ".periodic_alpha_beta", ".beta")
    lowers(*(f"{_name}_window{form}" for form in _forms))(_window(_shape))
