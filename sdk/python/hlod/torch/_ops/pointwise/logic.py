"""Comparisons, predicates, selection and ops on bits."""

import math
from functools import partial

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Operand, Value
from hlod.torch._ops.pointwise import functions as f
from hlod.torch._ops.pointwise.promotion import Formula, formulas, operand, overloads, promoted
from hlod.torch._ops.table import lowers


def _comparison(direction: str) -> Formula:
    return lambda x, y: hlo.apply("compare", *promoted(x, y), dtype=torch.bool, direction=direction)


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    lowers(*overloads(f"{_name} prims::{_name}"))(_comparison(_name.upper()))


def _equals(x: Value, infinity: float) -> Value:
    if x.dtype.is_floating_point:
        return x.widened().eq(infinity)
    return hlo.full(False, torch.bool, x.shape)


lowers("isnan")(f.is_nan)
lowers("prims::isfinite")(f.is_finite)
lowers("isposinf")(lambda x: _equals(x, math.inf))
lowers("isneginf")(lambda x: _equals(x, -math.inf))
lowers("signbit", "prims::signbit")(f.signbit)


@lowers("isinf")
def is_inf(x: Value) -> Value:
    return is_inf(x.real()) | is_inf(x.imag()) if x.dtype.is_complex else _equals(abs(x), math.inf)


def _shift_right(x: Value, count: Value) -> Value:
    kind = "arithmetic" if x.dtype.is_signed else "logical"
    return hlo.apply(f"shift-right-{kind}", x, count)


formulas(
    {
        "bitwise_and logical_and prims::bitwise_and": lambda x, y: x & y,
        "bitwise_or logical_or prims::bitwise_or": lambda x, y: x | y,
        "bitwise_xor logical_xor prims::bitwise_xor": lambda x, y: x ^ y,
        "bitwise_not logical_not prims::bitwise_not": lambda x: ~x,
        "bitwise_left_shift __lshift__ prims::shift_left": partial(hlo.apply, "shift-left"),
        "bitwise_right_shift __rshift__ prims::shift_right_arithmetic": _shift_right,
    }
)


@lowers("where.self", "prims::where")
def where(condition: Value, x: Operand, y: Operand, *, dtype: torch.dtype) -> Value:
    x, y = (z.to(dtype) if isinstance(z, Value) else hlo.full(z, dtype) for z in (x, y))
    return hlo.where(operand(condition, torch.bool), x, y)


# A rule's result is converted to the type that PyTorch gives, so a cast has nothing left to do.
lowers("prims::convert_element_type")(lambda x: x)
