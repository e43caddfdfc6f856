"""log2 and exp2. JAX sends them as ops of their own from 0.12 on."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

pytestmark = pytest.mark.skipif(not hasattr(jax.lax, "log2_p"), reason="JAX has no such ops yet")
log2, exp2 = jnp.log2, jnp.exp2
REAL = [np.float16, jnp.bfloat16, np.float32, np.float64]


@pytest.fixture(autouse=True)
def doubles():
    with jax.enable_x64():
        yield


@pytest.mark.parametrize("dtype", [*REAL, np.complex64, np.complex128])
def test_powers_of_two_are_exact(dtype):
    info = jnp.finfo(dtype)
    exponents = np.arange(info.minexp, info.maxexp)
    powers = np.ldexp(1.0, exponents).astype(dtype)
    np.testing.assert_array_equal(log2(powers), exponents.astype(dtype), strict=True)
    np.testing.assert_array_equal(exp2(exponents.astype(dtype)), powers, strict=True)


@pytest.mark.parametrize("dtype", REAL)
def test_log2_is_accurate_elsewhere(dtype):
    info = jnp.finfo(dtype)
    random = np.random.default_rng(0)
    exponents = random.uniform(info.minexp, info.maxexp - 1, 2000), random.uniform(-1, 1, 2000)
    special = [0, -0.0, -1, np.inf, -np.inf, np.nan, float(info.max)]
    x = np.concatenate([special, *np.exp2(exponents)]).astype(dtype)
    with np.errstate(all="ignore"):
        exact = np.log2(x.astype(float))
    np.testing.assert_allclose(np.asarray(log2(x), float), exact, 2 * float(info.eps))


def test_complex_arguments_follow_log_and_exp():
    z = np.array([3 - 4j, -8, 2j, 0, np.inf, -np.inf, complex(1, np.nan)])
    with np.errstate(all="ignore"):
        for ours, theirs in (log2, np.log2), (exp2, np.exp2):
            np.testing.assert_allclose(
                np.asarray(ours(z)).view(float), theirs(z).view(float), 1e-15
            )
