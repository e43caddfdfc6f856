"""Ops that compute each element of the result from the same element of each operand."""

from hlod.torch._ops.pointwise import (
    activations,
    arithmetic,
    bessel,
    complex_numbers,
    logic,
    polynomials,
    quantization,
    special,
)
from hlod.torch._ops.pointwise.promotion import operand, promoted

__all__ = [
    "activations",
    "arithmetic",
    "bessel",
    "complex_numbers",
    "logic",
    "operand",
    "polynomials",
    "promoted",
    "quantization",
    "special",
]
