"""Ops that build complex numbers, or take them apart."""

import math

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.pointwise import functions as f
from hlod.torch._ops.table import lowers

lowers("_conj_physical", "prims::conj", "prims::conj_physical")(Value.conj)
lowers("prims::real")(Value.real)
lowers("prims::imag")(Value.imag)
lowers("complex")(f.make_complex)
lowers("polar")(lambda size, angle: f.make_complex(size * f.cos(angle), size * f.sin(angle)))


@lowers("angle")
def angle(x: Value, *, dtype: torch.dtype) -> Value:
    if x.dtype.is_complex:
        return hlo.apply("atan2", x.imag(), x.real())
    x = x.to(dtype)
    return hlo.where(f.is_nan(x), x, f.signbit(x).to(dtype) * math.pi)
