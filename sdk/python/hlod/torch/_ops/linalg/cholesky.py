"""The Cholesky factorization, and solves with triangular matrices."""

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.linalg import lapack
from hlod.torch._ops.linalg.errors import check_info
from hlod.torch._ops.linalg.matrices import common_batch, diagonal, identity, triangle
from hlod.torch._ops.table import lowers


@lowers("linalg_cholesky_ex")
def cholesky_ex(a: Value, *, upper: bool, check_errors: bool) -> list[Value]:
    factor, info = lapack.call("potrf", [a], [lapack.INFO], uplo="U" if upper else "L")
    # hlod's potrf goes on past a NaN. PyTorch's fails at the first one on the diagonal.
    roots, none = diagonal(factor), a.shape[-1] + 1
    orders = hlo.iota(roots.shape, -1, torch.int32) + 1
    first = hlo.where(roots.ne(roots), orders, none).min([-1])
    info = hlo.where(first < hlo.where(info.eq(0), none, info), first, info)
    if check_errors:
        check_info(info, "linalg.cholesky_ex")
    return [triangle(factor, upper), info]


@lowers("cholesky")
def cholesky(a: Value, upper: bool) -> Value:
    factor, info = cholesky_ex(a, upper=upper, check_errors=False)
    check_info(info, "cholesky")
    return factor


@lowers("cholesky_solve")
def cholesky_solve(b: Value, factor: Value, upper: bool) -> Value:
    for how in ("ADJOINT", "NO_TRANSPOSE") if upper else ("NO_TRANSPOSE", "ADJOINT"):
        b = lapack.solve_triangular(factor, b, upper, how=how)
    return b


@lowers("cholesky_inverse")
def cholesky_inverse(factor: Value, upper: bool) -> Value:
    check_info(diagonal(factor).eq(0).to(torch.int32), "cholesky_inverse")
    return cholesky_solve(identity(factor.shape, factor.dtype), factor, upper)


@lowers("linalg_solve_triangular")
def solve_triangular(a: Value, b: Value, *, upper: bool, left: bool, unitriangular: bool) -> Value:
    return lapack.solve_triangular(a, b, upper, left, unitriangular)


@lowers("triangular_solve")
def triangular_solve(b: Value, a: Value, upper: bool, transpose: bool, unit: bool) -> list[Value]:
    a, b = common_batch(a, b)
    how = "TRANSPOSE" if transpose else "NO_TRANSPOSE"
    return [lapack.solve_triangular(a, b, upper, unit=unit, how=how), a]
