"""Hermitian eigenproblems, the SVD, and the functions of a matrix that are built on them."""

import math

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.linalg import lapack
from hlod.torch._ops.linalg.matrices import (
    absent,
    adjoint,
    each_matrix,
    identity,
    matmul,
    triangle,
)
from hlod.torch._ops.table import lowers


@lowers("_linalg_eigh")
def eigh(a: Value, uplo: str = "L", compute_v: bool = True) -> list[Value]:
    uplo, others = uplo.upper(), [(a.dtype.to_real(), a.shape[-1:]), lapack.INFO]
    vectors, values, info = lapack.call(
        "syevd", [a], others, mode="V" if compute_v else "N", uplo=uplo
    )
    results = _converged("linalg.eigh", triangle(a, uplo == "U"), info, [values, vectors])
    return results if compute_v else [results[0], absent(a.dtype)]


@lowers("_linalg_svd")
def svd(a: Value, full: bool = False, compute_uv: bool = True) -> list[Value]:
    *batch, m, n = a.shape
    k = min(m, n)
    mode = "N" if not compute_uv else "A" if full else "S"
    u_shape, vh_shape = ((m, m), (n, n)) if mode == "A" else ((m, k), (k, n))
    others = [(a.dtype.to_real(), (k,)), (a.dtype, u_shape), (a.dtype, vh_shape), lapack.INFO]
    _, s, u, vh, info = lapack.call("gesdd", [a], others, mode=mode)
    if k == 0:
        u, vh = (identity([*batch, *shape], a.dtype) for shape in (u_shape, vh_shape))
    u, s, vh = _converged("linalg.svd", a, info, [u, s, vh])
    return [u, s, vh] if compute_uv else [absent(a.dtype), s, absent(a.dtype)]


@lowers("linalg_pinv.atol_rtol_tensor")
def pinv(a: Value, *, atol: Value | None, rtol: Value | None, hermitian: bool) -> Value:
    if a.size == 0:
        return a.transpose()
    if hermitian:
        s, u = eigh(a)
        vh = adjoint(u)
    else:
        u, s, vh = svd(a)
    floor = hlo.full(0, torch.float64) if atol is None else atol.to(torch.float64)
    if rtol is None:
        usual = hlo.full(torch.finfo(a.dtype).eps * max(a.shape[-2:]), torch.float64)
        rtol = hlo.where(floor > 0, 0, usual)
    sizes = abs(s).to(torch.float64)
    cutoff = hlo.maximum(floor, rtol.to(torch.float64) * sizes.max([-1]))
    inverses = hlo.where(sizes > cutoff.unsqueeze(-1), 1 / s, 0)
    return _recompose(adjoint(vh), inverses, adjoint(u))


@lowers("linalg_polar")
def polar(a: Value) -> list[Value]:
    u, s, vh = svd(a)
    return [matmul(u, vh), _hermitian(adjoint(vh), s)]


@lowers("linalg_matrix_sqrth")
def matrix_sqrth(a: Value) -> Value:
    values, vectors = eigh(a)
    return _hermitian(vectors, hlo.apply("sqrt", hlo.maximum(values, 0)))


def _recompose(u: Value, s: Value, vh: Value) -> Value:
    return matmul(u * s.unsqueeze(-2).to(u.dtype), vh)


def _hermitian(vectors: Value, values: Value) -> Value:
    """The matrix with these eigenvectors and eigenvalues, Hermitian in spite of rounding."""
    a = _recompose(vectors, values, adjoint(vectors))
    return 0.5 * (a + adjoint(a))


def _converged(function: str, a: Value, info: Value, results: list[Value]) -> list[Value]:
    """As in PyTorch, a NaN in the matrix is an error, and an infinity gives NaN."""
    message = f"{function}: the algorithm failed to converge, or the input matrix holds NaN"
    hlo.check(a.eq(a).prod([-2, -1]) & (info <= 0), torch.linalg.LinAlgError, message)
    return [hlo.where(each_matrix(info.eq(0), x), x, math.nan) for x in results]
