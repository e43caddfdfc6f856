"""JAX treats hlod as a CPU, and still tells it from XLA's."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from peer import assert_as_on_cpu, assert_close, normal

A = normal(5, 5) + 4 * np.eye(5, dtype=np.float32)


def test_both_backends_are_cpus():
    ours, theirs = jax.devices("hlod")[0], jax.devices("cpu")[0]
    assert jax.devices()[0] == ours != theirs
    assert jax.default_backend() == ours.platform == theirs.platform == "cpu"
    assert (ours.device_kind, theirs.device_kind) == ("hlod", "cpu")


def test_one_function_follows_its_argument_from_backend_to_backend():
    double, x = jax.jit(lambda x: x * 2), A
    for backend in ["hlod", "cpu", "hlod", "cpu"]:
        device = jax.devices(backend)[0]
        x = double(jax.device_put(x, device))
        assert x.device == device
    assert_close(x, A * 16)


def test_an_array_that_is_not_committed_to_xla_is_computed_on_by_hlod():
    with jax.default_device("cpu"):
        x = jnp.asarray(A) + 0
    assert x.device == jax.devices("cpu")[0]
    assert (x + 1).device == pickle.loads(pickle.dumps(x)).device == jax.devices("hlod")[0]


def test_a_function_that_was_exported_for_the_cpu_takes_the_cpus_branch():
    def solve(a):
        return lax.platform_dependent(a, cpu=jnp.linalg.inv, default=jnp.zeros_like)

    inverse = jax.export.export(jax.jit(solve), platforms=["cpu"])(A).call(A)
    assert inverse.device == jax.devices("hlod")[0]
    assert_close(inverse, np.linalg.inv(A))


FROM_JAXLIB = {
    "eig": jnp.linalg.eig,
    "schur": jax.scipy.linalg.schur,
    "hessenberg": lax.linalg.hessenberg,
    "tridiagonal": lax.linalg.tridiagonal,
    "pivoted qr": lambda a: jax.scipy.linalg.qr(a, pivoting=True),
}


@pytest.mark.parametrize("name", FROM_JAXLIB)
def test_the_handlers_of_jaxlib_run(name):
    assert_as_on_cpu(jax.jit(FROM_JAXLIB[name]), A, tolerance=1e-4)


def test_sparse_matrices_are_multiplied_and_solved():
    pytest.importorskip("scipy")
    from jax.experimental import sparse

    def both(a):
        matrix = sparse.BCSR.fromdense(a, nse=a.size)
        return matrix @ a, sparse.linalg.spsolve(matrix.data, matrix.indices, matrix.indptr, a[0])

    assert_as_on_cpu(jax.jit(both), A, tolerance=1e-4)
