"""Ops that compute each element of the result from the same element of each operand."""

from hlod.torch._ops.pointwise import activations, arithmetic, complex_numbers, logic
from hlod.torch._ops.pointwise.promotion import operand, promoted

__all__ = ["activations", "arithmetic", "complex_numbers", "logic", "operand", "promoted"]
