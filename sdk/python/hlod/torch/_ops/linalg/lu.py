"""The LU factorization, and the solves, inverses and determinants that are built on it.

Pivots are LAPACK's: step i swapped row i with row pivots[i], both counted from 1.
"""

from functools import cache
from typing import Any

import torch
from torch import fx
from torch.utils._python_dispatch import _disable_current_modes

from hlod.torch import _hlo as hlo
from hlod.torch import _strides
from hlod.torch._hlo import Value
from hlod.torch._nodes import example
from hlod.torch._ops.linalg import lapack, matrices
from hlod.torch._ops.linalg.errors import check_info
from hlod.torch._ops.linalg.matrices import absent, diagonal, is_diagonal, triangle
from hlod.torch._ops.table import lowers


def factor(a: Value, pivot: bool = True) -> list[Value]:
    """Gives L and U in one matrix, the pivots, and the info."""
    if not pivot:
        raise hlo.Unsupported("LU on a CPU always pivots")
    return lapack.call("getrf", [a], [(torch.int32, [min(a.shape[-2:])]), lapack.INFO])


@lowers("linalg_lu_factor_ex")
def lu_factor_ex(a: Value, *, pivot: bool, check_errors: bool) -> list[Value]:
    lu, pivots, info = factor(a, pivot)
    if check_errors:
        check_info(info, "linalg.lu_factor_ex")
    return [lu, pivots, info]


@lowers("linalg_lu")
def linalg_lu(a: Value, *, pivot: bool) -> list[Value]:
    lu, pivots, _ = factor(a, pivot)
    return [_permutation_matrix(pivots, a.shape[-2]), *_triangles(lu)]


@lowers("lu_unpack")
def lu_unpack(lu: Value, pivots: Value, unpack_data: bool, unpack_pivots: bool) -> list[Value]:
    if unpack_pivots:
        _check_pivots(pivots, lu.shape[-2], "lu_unpack")
    return [
        _permutation_matrix(pivots, lu.shape[-2]) if unpack_pivots else absent(lu.dtype),
        *(_triangles(lu) if unpack_data else [absent(lu.dtype)] * 2),
    ]


@lowers("linalg_lu_solve")
def lu_solve(lu: Value, pivots: Value, b: Value, *, left: bool, adjoint: bool) -> Value:
    _check_pivots(pivots, lu.shape[-2], "lu_solve")
    return _solve(lu, pivots, b, left, adjoint)


@lowers("_linalg_solve_ex")
def solve_ex(a: Value, b: Value, *, left: bool, check_errors: bool, node: fx.Node) -> list[Value]:
    is_transposed = _factors_transpose(node)
    lu, pivots, info = factor(a.transpose() if is_transposed else a)
    if check_errors:
        check_info(info, "linalg.solve_ex")
    is_vector = b.rank == 1 or b.shape == a.shape[:-1]
    x = _solve(lu, pivots, b.unsqueeze(-1) if is_vector else b, left, is_transposed)
    return [x.reshape(x.shape[:-1]) if is_vector else x, lu, pivots, info]


@lowers("linalg_inv_ex")
def inv_ex(a: Value, *, check_errors: bool) -> list[Value]:
    lu, pivots, info = factor(a)
    if check_errors:
        check_info(info, "linalg.inv_ex")
    permuted = _permutation_matrix(pivots, a.shape[-1]).transpose().to(a.dtype)
    return [_substitute(lu, permuted), info]


@lowers("_linalg_det")
def det(a: Value, *, node: fx.Node) -> list[Value]:
    lu, pivots, _ = factor(a.transpose() if _factors_transpose(node) else a)
    return [_parity(pivots).to(a.dtype) * diagonal(lu).prod([-1]), lu, pivots]


@lowers("_linalg_slogdet")
def slogdet(a: Value, *, node: fx.Node) -> list[Value]:
    lu, pivots, _ = factor(a.transpose() if _factors_transpose(node) else a)
    d = diagonal(lu)
    signs = hlo.apply("sign", d)
    if not a.dtype.is_complex:
        signs = hlo.where(d.eq(d), signs, 0)
    sign = _parity(pivots).to(a.dtype) * signs.prod([-1])
    return [sign, hlo.apply("log", abs(d)).sum([-1]), lu, pivots]


def _factors_transpose(node: fx.Node) -> bool:
    """Some ops save a copy by factoring the transpose of a contiguous real matrix. Their gradients
    take the factors, and so expect the same of a rule.
    """
    a = example(node.args[0])
    return not a.is_complex() and _strides.is_contiguous(a) and _may_transpose(node.target)


@cache
def _may_transpose(op: Any) -> bool:
    """It differs between PyTorch's releases, so this tries the op."""
    with _disable_current_modes():
        a = torch.tensor([[1, 2], [0, 1]], dtype=torch.float64, device="cpu")
        results = op(a, a) if op is torch.ops.aten._linalg_solve_ex.default else op(a)
        pivots = next(x for x in results if x.dtype == torch.int32)
        return bool(pivots[0] == 2)


def _parity(pivots: Value) -> Value:
    swaps = pivots.ne(hlo.iota(pivots.shape, -1, torch.int32) + 1).to(torch.int32).sum([-1])
    return 1 - 2 * (swaps & 1)


def _solve(lu: Value, pivots: Value, b: Value, left: bool, adjoint: bool) -> Value:
    if not left:
        return matrices.adjoint(_solve(lu, pivots, matrices.adjoint(b), True, not adjoint))
    lu, b = matrices.common_batch(lu, b)
    order = _permutation(pivots, lu.shape[-1], inverse=adjoint)
    if not adjoint:
        return _substitute(lu, _take_rows(b, order))
    b = lapack.solve_triangular(lu, b, upper=True, how="ADJOINT")
    return _take_rows(lapack.solve_triangular(lu, b, upper=False, unit=True, how="ADJOINT"), order)


def _substitute(lu: Value, b: Value) -> Value:
    b = lapack.solve_triangular(lu, b, upper=False, unit=True)
    return lapack.solve_triangular(lu, b, upper=True)


def _triangles(lu: Value) -> list[Value]:
    k = min(lu.shape[-2:])
    lower, upper = lu.slice(-1, 0, k), lu.slice(-2, 0, k)
    return [hlo.where(is_diagonal(lower.shape), 1, triangle(lower, False)), triangle(upper, True)]


def _permutation(pivots: Value, rows: int, inverse: bool = False) -> Value:
    """Says which row of A each row of LU came from, or with `inverse` where each row of A went.

    Following every row through the swaps at once needs no indexing.
    """
    steps = pivots.shape[-1]

    def swap(step: Value, places: Value, pivots: Value) -> list[Value]:
        one = step if inverse else steps - 1 - step
        other = hlo.dynamic_select(pivots, -1, one).unsqueeze(-1) - 1
        return [hlo.where(places.eq(one), other, hlo.where(places.eq(other), one, places))]

    places = hlo.iota([*pivots.shape[:-1], rows], -1, torch.int32)
    return hlo.loop(steps, swap, [places], [pivots])[0]


def _permutation_matrix(pivots: Value, rows: int) -> Value:
    return _permutation(pivots, rows).unsqueeze(-2).eq(hlo.iota([rows, 1], 0, torch.int32))


def _take_rows(b: Value, order: Value) -> Value:
    shape = b.shape[:-1]
    batch = [hlo.iota(shape, d, torch.int32) for d in range(b.rank - 2)]
    return hlo.gather(b, [*batch, order.expand(shape)], range(b.rank - 1))


def _check_pivots(pivots: Value, rows: int, function: str) -> None:
    message = f"{function}: each pivot must be between 1 and {rows}, as those of lu_factor are"
    hlo.check((pivots >= 1) & (pivots <= rows), RuntimeError, message)
