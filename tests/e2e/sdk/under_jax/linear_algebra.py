"""Factorisations and solves of hard matrices, held to the backward errors that LAPACK keeps."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

DTYPES = [np.float32, np.float64, np.complex64, np.complex128]
every_dtype = pytest.mark.parametrize("dtype", DTYPES)


@pytest.fixture(autouse=True)
def doubles():
    with jax.enable_x64():
        yield


def noise(dtype, *shape, seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return real + 1j * imaginary if np.issubdtype(dtype, np.complexfloating) else real


def adjoint(a):
    return a.conj().mT


def hard_matrices(dtype, m, n):
    """A batch of matrices whose largest elements are near 1, and a scale for each."""
    info, k = np.finfo(dtype), min(m, n)
    a = noise(dtype, m, n)
    left, right = np.linalg.qr(a[:, :k])[0], adjoint(np.linalg.qr(adjoint(a[:k]))[0])
    rows, columns = np.linspace(0, 1, m)[:, None], np.linspace(0, 1, n)
    steep = float(info.eps) ** 2
    kinds = [
        a,
        left * np.geomspace(1, steep, k) @ right,
        left * (1 + info.eps * np.arange(k)) @ right,
        np.exp(-(((rows - columns) / 0.3) ** 2)),
        1 / (1 + np.arange(m)[:, None] + np.arange(n)),
        a[:, :2] @ a[:, : n // 2 + 1].T[:2, :1].repeat(n, 1),
        np.ones((m, n)),
        np.zeros((m, n)),
        np.eye(m, n, 1),
        np.eye(m, n) - np.triu(np.ones((m, n)), 1),
        a * steep**rows,
        a * steep ** (1 - columns),
        a * steep ** (2 - rows - columns),
        a * (np.arange(n) % 3 == 1),
    ]
    scales = [1.0] * len(kinds)
    for scale in (
        info.tiny / info.eps,
        np.sqrt(info.tiny),
        np.sqrt(info.max),
        info.max / 8 / (m + n),
    ):
        kinds += [kinds[0], kinds[3]]
        scales += [2.0 ** np.floor(np.log2(float(scale)))] * 2
    return wide(np.array(kinds).astype(dtype)), np.array(scales)[:, None, None]


def wide(x):
    return np.asarray(x).astype(np.result_type(x.dtype, np.float64))


def assert_small(error, size, dtype, terms=None):
    """For each matrix, within a few roundings of `size`, and more for longer sums."""
    terms = min(terms or max(error.shape[-2:]), 1024)
    allowed = (6 + 3 * np.sqrt(terms)) * np.finfo(dtype).eps * size
    assert (norm(error) <= allowed).all(), f"errors are {norm(error) / allowed} of those allowed"


def norm(a):
    return np.linalg.norm(a, axis=(-2, -1))


def assert_orthonormal(columns, dtype):
    rows, count = columns.shape[-2:]
    assert_small(adjoint(columns) @ columns - np.eye(count), np.sqrt(count), dtype, rows)


SHAPES = [(1, 1), (2, 2), (5, 3), (70, 70), (9, 40), (3000, 4)]


@every_dtype
@pytest.mark.parametrize("shape", SHAPES)
def test_svd(dtype, shape):
    a, scales = hard_matrices(dtype, *shape)
    given, k, is_full = (a * scales).astype(dtype), min(shape), max(shape) < 100
    u, s, vh = map(wide, jnp.linalg.svd(given, full_matrices=is_full))
    s = s[:, None] / scales
    assert_small(u[..., :k] * s @ vh[:, :k] - a, norm(a), dtype)
    assert_orthonormal(u, dtype)
    assert_orthonormal(adjoint(vh), dtype)
    assert (s >= 0).all() and (np.diff(s) <= 0).all()
    assert_small(wide(jnp.linalg.svdvals(given))[:, None] / scales - s, norm(a), dtype)


def test_the_small_singular_values_of_a_graded_matrix_keep_their_digits():
    a = noise(float, 12, 12) * np.geomspace(1, 1e-80, 12)
    product = np.log(np.asarray(jnp.linalg.svdvals(a))).sum()
    assert abs(product - np.linalg.slogdet(a).logabsdet) < 1e-11


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 2, 2)])
@pytest.mark.parametrize("full", [False, True])
def test_svd_of_nothing(shape, full):
    a = np.zeros(shape)
    for ours, theirs in zip(jnp.linalg.svd(a, full), np.linalg.svd(a, full), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@every_dtype
@pytest.mark.parametrize("n", [1, 2, 5, 70])
def test_eigh(dtype, n):
    a, scales = hard_matrices(dtype, n, n)
    a = (a + adjoint(a)) / 2
    values, vectors = map(wide, jnp.linalg.eigh((a * scales).astype(dtype)))
    values = values[:, None] / scales
    assert_small(vectors * values @ adjoint(vectors) - a, norm(a), dtype)
    assert_orthonormal(vectors, dtype)
    assert (np.diff(values) >= 0).all()


@every_dtype
@pytest.mark.parametrize("shape", SHAPES)
def test_qr(dtype, shape):
    a, scales = hard_matrices(dtype, *shape)
    if min(shape) > 16:  # LAPACK's QR does not reach the top of the range.
        scales = np.minimum(scales, 2.0 ** (np.finfo(dtype).maxexp - 16))
    q, r = map(wide, jnp.linalg.qr((a * scales).astype(dtype)))
    assert_small(q @ (r / scales) - a, norm(a), dtype)
    assert_orthonormal(q, dtype)


def test_the_error_of_qr_does_not_grow_with_height():
    a = np.float32([1, 0.1]) + np.float32([0, 1]) * (np.arange(1 << 20) % 2 == 0)[:, None]
    q, r = map(wide, jnp.linalg.qr(a))
    assert_small(q @ r - a, norm(wide(a)), np.float32)
    assert_orthonormal(q, np.float32)


@pytest.mark.parametrize("function", [jnp.linalg.eigh, jnp.linalg.svd])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("n", [3, 30])
def test_a_matrix_that_is_not_finite_spoils_only_itself(function, bad, n):
    a = noise(np.float64, 2, n, n)
    a[0, 1, 1] = bad
    for result in map(np.asarray, function(a)):
        assert np.isnan(result[0]).all() and np.isfinite(result[1]).all()


@every_dtype
@pytest.mark.parametrize("shape", [(5, 3), (9, 40), (140, 140)])
def test_lu(dtype, shape):
    a, scales = hard_matrices(dtype, *shape)
    p, low, up = map(wide, jax.vmap(jax.scipy.linalg.lu)((a * scales).astype(dtype)))
    up = up / scales
    assert_small(p @ low @ up - a, norm(abs(low) @ abs(up)), dtype)
    assert abs(low).max() < 1.5


@every_dtype
@pytest.mark.parametrize("n", [3, 130])
def test_cholesky_and_triangular_solve(dtype, n):
    info = np.finfo(dtype)
    q = np.linalg.qr(noise(dtype, n, n))[0]
    a = (q * np.geomspace(1, 100 * info.eps, n) @ adjoint(q)).astype(dtype)
    b = noise(dtype, n, 9).astype(dtype)
    for scale in 1, 2.0 ** (info.minexp + 2 * info.nmant), 2.0 ** (info.maxexp - 4):
        factor = jnp.linalg.cholesky(a * dtype(scale))
        x = wide(jax.scipy.linalg.solve_triangular(factor, b, lower=True)) * np.sqrt(scale)
        factor = wide(factor) / np.sqrt(scale)
        assert_small(factor @ adjoint(factor) - a, norm(a), dtype)
        assert_small(factor @ x - b, norm(abs(factor) @ abs(x)), dtype)


@every_dtype
@pytest.mark.parametrize("n", [2, 130])
def test_a_singular_cholesky_is_nan(dtype, n):
    a = np.stack([np.eye(n, dtype=dtype)] * 4)
    a[0, 0, 0] = a[1, -1, -1] = 0
    a[2, -2:, -2:] = 1
    factors = np.asarray(jnp.linalg.cholesky(a))
    assert np.isnan(factors[:3, *np.tril_indices(n)]).all()
    np.testing.assert_array_equal(factors[3], a[3])


@every_dtype
def test_least_squares_finds_the_rank_and_the_shortest_solution(dtype):
    a = (noise(dtype, 60, 4) @ noise(dtype, 4, 9, seed=1)).astype(dtype)
    b = noise(dtype, 60, 2, seed=2).astype(dtype)
    inverse = np.linalg.pinv(wide(a), 1e-5)
    x, _, rank, _ = jnp.linalg.lstsq(a, b)
    assert rank == 4
    assert_small(wide(x) - inverse @ b, 10 * norm(inverse) * norm(b), dtype)
    assert_small(wide(jnp.linalg.pinv(a)) - inverse, 10 * norm(inverse), dtype)


@every_dtype
@pytest.mark.parametrize("n", [1, 2, 50])
def test_a_tridiagonal_solve_pivots(dtype, n):
    lower, diagonal, upper = noise(dtype, 3, 4, n).astype(dtype)
    diagonal[0, :-1] = 0
    diagonal[1] *= 1e-12
    diagonal[3, 0] = lower[3, 1:2] = 0  # This system is singular.
    a = diagonal[..., None] * np.eye(n)
    a += lower[..., None] * np.eye(n, k=-1) + upper[..., None] * np.eye(n, k=1)
    lower[:, 0] = upper[:, -1] = np.nan
    b = noise(dtype, 4, n, 3).astype(dtype)
    x = wide(lax.linalg.tridiagonal_solve(lower, diagonal, upper, b))
    assert_small((a @ x - b)[:3], (norm(a) * norm(x))[:3], dtype)
    assert np.isnan(x[3]).all()
