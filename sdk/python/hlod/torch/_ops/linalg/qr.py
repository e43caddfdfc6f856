"""The QR factorization, and products of its Householder reflectors."""

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.linalg import lapack
from hlod.torch._ops.linalg.matrices import absent, identity, triangle
from hlod.torch._ops.table import lowers


@lowers("geqrf")
def geqrf(a: Value) -> list[Value]:
    """Gives R with the reflectors below it, and the reflectors' scales."""
    return lapack.call("geqrf", [a], [(a.dtype, [min(a.shape[-2:])])])


@lowers("linalg_householder_product")
def householder_product(reflectors: Value, scales: Value) -> Value:
    if scales.size == 0:
        return identity(reflectors.shape, reflectors.dtype)
    return lapack.call("orgqr", [reflectors, scales])[0]


@lowers("ormqr")
def ormqr(reflectors: Value, scales: Value, b: Value, left: bool, transpose: bool) -> Value:
    order, count = b.shape[-2 if left else -1], scales.shape[-1]
    if reflectors.shape[-2] != order or count > min(reflectors.shape[-2:]):
        raise hlo.Unsupported("the reflectors do not fit the matrix")
    operands = [reflectors, scales, b]
    return lapack.call("ormqr", operands, updated=2, left=left, transpose=transpose)[0]


@lowers("linalg_qr")
def qr(a: Value, mode: str) -> list[Value]:
    m, n = a.shape[-2:]
    k = m if mode == "complete" else min(m, n)
    packed, scales = geqrf(a)
    r = triangle(packed.slice(-2, 0, k), upper=True)
    if mode == "r":
        return [absent(a.dtype), r]
    return [householder_product(packed.pad({-1: (0, k - n)}), scales), r]
