"""The types of 8 bits or fewer, against ml_dtypes and XLA's CPU backend."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax

COMPUTED = ["int2", "uint2", "int4", "uint4", "float4_e2m1fn", "float8_e8m0fnu"]
FLOATS = [name for name in ml_dtypes.__all__ if name.startswith("float") and hasattr(jnp, name)]
if jax.__version_info__ < (0, 11):  # Its jaxlib refuses these before any backend sees them.
    FLOATS = [name for name in FLOATS if not name.startswith("float6")]


def every_value(name):
    dtype = getattr(ml_dtypes, name)
    bits = (ml_dtypes.iinfo if "int" in name else ml_dtypes.finfo)(dtype).bits
    return np.arange(2**bits, dtype=np.uint8).view(dtype)


def assert_same(found, expected):
    """The sign of a NaN is left open."""
    assert found.dtype == expected.dtype
    found, expected = np.asarray(found).astype("f8"), np.asarray(expected).astype("f8")
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))


@pytest.mark.parametrize("name", ["int1", "uint1"])
def test_one_bit_integers_are_stored(name):
    assert_same(jax.device_put(every_value(name)), every_value(name))


@pytest.mark.parametrize("name", FLOATS)
def test_floats_convert_as_in_ml_dtypes(name):
    narrow = every_value(name)
    exact = narrow.astype("f4")
    steps = np.unique(np.abs(exact[np.isfinite(exact)])).astype("f8")
    steps = np.append(steps, [2 * steps[-1] - steps[-2], 2 * steps[-1]])
    with np.errstate(over="ignore", invalid="ignore"):
        marks = np.concatenate([steps, (steps[1:] + steps[:-1]) / 2, [0, np.inf]]).astype("f4")
        wide = np.concatenate([marks, np.nextafter(marks, 0), np.nextafter(marks, np.inf)])
        wide = np.concatenate([wide, -wide, np.float32([np.nan])])
        expected = wide.astype(narrow.dtype)
    convert = jax.jit(lambda x, y: (x.astype("f4"), y.astype(x.dtype)))
    decoded, encoded = convert(narrow, wide)
    assert_same(decoded, exact)
    assert_same(encoded, expected)


@pytest.mark.parametrize("name", COMPUTED)
def test_ops_give_what_they_do_on_xla(name):
    values = every_value(name)
    if name == "float8_e8m0fnu":  # XLA's releases differ on 2^-127, which is a denormal in f32.
        values = values[100:150]
    x, y = np.repeat(values, len(values)), np.tile(values, len(values))

    def ops(x, y):
        wide = x.astype("f4")
        return (
            [x + y, x * y, lax.max(x, y), x < y, x == y, (wide * 1.3).astype(x.dtype)],
            [lax.reduce_max(x, [0]), jnp.concatenate([x[::-1], values])],
            lax.bitcast_convert_type(wide, x.dtype),
        )

    with jax.default_device(jax.devices("cpu")[0]):
        expected = jax.jit(ops)(x, y)
    jax.tree.map(assert_same, jax.jit(ops)(x, y), expected)
    assert_same(lax.sort(y), y[np.argsort(y.astype("f4"), kind="stable")])  # XLA missorts int2.
