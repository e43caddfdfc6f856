"""The matrix exponential, by scaling and squaring: exp(A) = exp(A / 2^s)^(2^s)."""

import math

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.linalg.matrices import identity, matmul
from hlod.torch._ops.table import lowers

_BLOCK = {torch.float32: 4, torch.float64: 5}
"""Taylor's series of this degree squared is exact to the type's precision, up to a norm of 2."""


@lowers("linalg_matrix_exp")
def matrix_exp(a: Value) -> Value:
    if a.dtype.to_real() not in _BLOCK:
        raise hlo.Unsupported(f"the matrix has the type {a.dtype}")
    if a.shape[-1] == 1 or a.size == 0:
        return hlo.apply("exponential", a)
    norm = abs(a).sum([-2], keepdim=True).max([-1], keepdim=True)
    is_finite = hlo.apply("is-finite", norm, dtype=torch.bool)
    halvings = hlo.where(is_finite & (norm > 2), hlo.apply("ceil", hlo.apply("log2", norm)) - 1, 0)
    scaled = a / hlo.apply("exp2", halvings).to(a.dtype)

    def square(step: Value, power: Value, squarings: Value) -> list[Value]:
        return [hlo.where(step < squarings, matmul(power, power), power)]

    squarings = halvings.to(torch.int32)
    (power,) = hlo.loop(squarings.max(range(a.rank)), square, [_taylor(scaled)], [squarings])
    return hlo.where(is_finite, power, math.nan)


def _taylor(a: Value) -> Value:
    """Paterson and Stockmeyer's scheme is Horner's rule in a power of A, and takes few products."""
    block = _BLOCK[a.dtype.to_real()]
    powers = [identity(a.shape, a.dtype), a]
    while len(powers) <= block:
        powers.append(matmul(powers[-1], a))
    total = powers[block] * (1 / math.factorial(block * block))
    for start in reversed(range(0, block * block, block)):
        for i in reversed(range(block)):
            total += powers[i] * (1 / math.factorial(start + i))
        total = matmul(total, powers[block]) if start else total
    return total
