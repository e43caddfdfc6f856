"""Factorizations and solves. Small ones run on hlod's kernels, and larger ones on OpenBLAS, in a
process that holds PyTorch's own LAPACK too.
"""

import math

import pytest
import torch
from against_eager import check, compiled
from torch import linalg

slow = pytest.mark.slow


def definite(a):
    return a @ a.mH + torch.eye(a.shape[-1])


def lu(a, b):
    factors, pivots = linalg.lu_factor(a)
    return (
        linalg.lu(b),
        linalg.lu(b.mT),
        torch.lu_unpack(factors, pivots),
        linalg.lu_solve(factors, pivots, b[0], adjoint=True),
        linalg.lu_solve(factors[0], pivots[0], b.mT, left=False),
        linalg.solve(a, b),
        linalg.solve(a.mT, b[..., 0]),
        linalg.inv(a),
        linalg.slogdet(a),
        linalg.slogdet(a.mT),
        linalg.det(a),
    )


def cholesky(a, b):
    lower, upper = (linalg.cholesky(definite(a), upper=upper) for upper in (False, True))
    return (
        lower,
        torch.cholesky_solve(b[0], upper, upper=True),
        torch.cholesky_inverse(lower),
        linalg.solve_triangular(lower[0], b.mT, upper=False, left=False),
        linalg.solve_triangular(a / 9, b, upper=True, unitriangular=True),
        torch.triangular_solve(b, upper[:1], transpose=True)[0],
    )


def qr(a, b):
    return linalg.qr(a), linalg.qr(b), linalg.qr(b.mT)


def reflectors(a, b):
    packed, scales = torch.geqrf(b)
    return (
        linalg.qr(b, "complete"),
        linalg.qr(b, "r"),
        linalg.householder_product(packed, scales[..., :2]),
        torch.ormqr(packed, scales, a, left=False),
        torch.ormqr(packed, scales, a, transpose=True),
    )


def spectral(a, b):
    """Vectors have no one right sign, so only their sizes are compared."""
    values, vectors = linalg.eigh(a + a.mH, "U")
    u, s, vh = linalg.svd(b, full_matrices=False)
    return (
        (values, vectors.abs(), u.abs(), s, vh.abs()),
        linalg.eigvalsh(definite(a)),
        linalg.svdvals(a),
        linalg.matrix_rank(b @ b.mH),
        linalg.pinv(b),
        linalg.pinv(a + a.mH, hermitian=True),
    )


def exponential(a, b):
    return linalg.matrix_exp(torch.stack([a[0] / 99, a[1] - a[1].mH])), linalg.matrix_exp(
        b[:, :1, :1]
    )


FAMILIES = [lu, cholesky, qr, reflectors, spectral, exponential]


def matrices(n, dtype, requires_grad=False):
    return [torch.randn(2, n, k, dtype=dtype, requires_grad=requires_grad) for k in (n, n - 1)]


def values_of(*families):
    """PyTorch's tracer gets the strides of some of these results wrong, for any backend."""

    def values(a, b):
        results = torch.utils._pytree.tree_leaves([family(a, b) for family in families])
        return [x.contiguous() for x in results]

    return values


def test_openblas_runs_beside_pytorchs_lapack():
    def several(a, b):
        factors = linalg.cholesky(definite(a)), linalg.qr(b)
        return factors, linalg.solve(a, b), linalg.pinv(b), linalg.eigvalsh(a)

    check(values_of(several), *matrices(30, torch.complex128))


@slow
@pytest.mark.parametrize("n", [4, 40])
def test_every_family_in_single_precision(n):
    a, b = matrices(n, torch.float32)
    check(values_of(*FAMILIES), a / n + torch.eye(n).flip(0), b, atol=2e-3, rtol=2e-3)


@slow
@pytest.mark.parametrize(
    ("family", "dtype"),
    [(spectral, torch.float64), (lu, torch.float64)]
    + [(each, torch.complex128) for each in (lu, cholesky, qr, exponential)],
)
def test_gradients(family, dtype):
    check(values_of(family), *matrices(4, dtype, requires_grad=True))


@slow
def test_empty_matrices_and_batches():
    def empty(a, b):
        return (
            lu(a[:, :0, :0], b[:, :0]),
            linalg.inv(a[:0]),
            linalg.svd(b[..., :0]),
            linalg.qr(b[..., :0], "complete"),
            linalg.cholesky_ex(a[:, :0, :0]),
            linalg.eigh(a[:, :0, :0]),
            linalg.pinv(b[..., :0]),
            linalg.solve(a, b[..., :0]),
        )

    check(values_of(empty), *matrices(3, torch.float32))


def test_results_are_column_major_and_info_says_which_matrix_failed():
    a = torch.tensor(
        [[[2, 1], [1, 3]], [[1, 2], [2, 4]], [[0, 0], [0, 1]], [[1, 0], [math.nan, 1]]]
    )

    def infos(a):
        solved = linalg.solve_ex(a[:3], a[:3]).info, linalg.inv_ex(a[:3]).info
        return linalg.cholesky_ex(a).info, linalg.lu_factor_ex(a[:3]), solved, linalg.qr(a[0])

    check(infos, a)


@slow
def test_pinv_drops_the_singular_values_below_its_tolerances():
    a = torch.diag(torch.tensor([4, -1, 0.1, 1e-9]))
    check(
        lambda a, each: (
            linalg.pinv(a).contiguous(),
            linalg.pinv(a, atol=0.5, hermitian=True).contiguous(),
            linalg.pinv(a, atol=1e-12).contiguous(),
            linalg.pinv(a.expand(2, 4, 4), rtol=each).contiguous(),
        ),
        *(a, torch.tensor([0.01, 0.3])),
    )


ZERO, NAN = torch.zeros(3, 3), torch.full((3, 3), math.nan)


@pytest.mark.parametrize(
    ("function", "bad", "message"),
    [
        (linalg.inv, ZERO, "singular"),
        pytest.param(linalg.cholesky, NAN, "not positive-definite", marks=slow),
        pytest.param(lambda a: linalg.solve(a, a), ZERO, "singular", marks=slow),
        pytest.param(linalg.lu_factor, ZERO, "singular", marks=slow),
        pytest.param(lambda a: linalg.inv_ex(a, check_errors=True), ZERO, "singular", marks=slow),
        pytest.param(torch.cholesky_inverse, ZERO, "singular", marks=slow),
        pytest.param(linalg.svdvals, NAN, "holds NaN", marks=slow),
        pytest.param(linalg.eigvalsh, NAN, "holds NaN", marks=slow),
        pytest.param(lambda a: torch.lu_unpack(a, a.sum(0).int()), ZERO, "pivot", marks=slow),
    ],
)
def test_a_bad_matrix_raises_eagers_error(function, bad, message):
    fast = compiled(lambda a: function(a))
    with pytest.raises(RuntimeError) as eager:
        function(bad)
    with pytest.raises(eager.type, match=message):
        fast(bad)
    torch.testing.assert_close(fast(torch.eye(3)), function(torch.eye(3)))
