"""The error of a long sum does not grow with its length, whichever op does the summing.

Equal terms are the worst case, since every addition then rounds the same way.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

PRIME = 1_000_003


def tenths(*shape, dtype=np.float32):
    return np.full(shape, 0.1, dtype)


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def window(size, stride):
    return lambda x: lax.reduce_window(x, 0.0, lax.add, size, stride, "VALID")


def convolution(groups):
    layout = ("NWC", "WIO", "NWC")
    return lambda x, k: lax.conv_general_dilated(x, k, (1,), "VALID", None, None, layout, groups)


def two_sums(x, y):
    return lax.reduce((x, y), (0.0, 0.0), lambda a, b: (a[0] + b[0], a[1] + b[1]), (0,))


def segments(count):
    return lambda x: jax.ops.segment_sum(x, jnp.arange(len(x)) % 2 * (count - 1), count)[
        :: count - 1
    ]


def scaled_rows(x, scales):
    return (x * scales[:, None]).sum(1)


def subtracted(x):
    return -jnp.zeros(2).at[jnp.arange(len(x)) % 2].subtract(x)


def run(hlod, function, arguments, level):
    computation = jax.jit(function).trace(*arguments).lower(lowering_platforms=("hlod",))
    module = computation.compiler_ir("hlo").as_serialized_hlo_module_proto()
    return hlod.compile(module, level=level).run(*arguments)


# Each result is the sum of so many tenths.
SUMS = {
    "row": (jnp.sum, lambda: [tenths(PRIME)], PRIME),
    "column": (lambda x: x.sum(0), lambda: [tenths(PRIME, 5)], PRIME),
    "scaled rows": (scaled_rows, lambda: [tenths(40, 16_000), ones(40)], 16_000),
    "longer scaled rows": (scaled_rows, lambda: [tenths(40, 50_257), ones(40)], 50_257),
    "batch of columns": (lambda x: x.sum(1), lambda: [tenths(9, 20_011, 8)], 20_011),
    "both ends": (lambda x: x.sum((0, 2)), lambda: [tenths(100_003, 2, 7)], 700_021),
    "complex": (jnp.sum, lambda: [tenths(PRIME, dtype=np.complex64)], PRIME),
    "two at once": (two_sums, lambda: [tenths(PRIME), tenths(PRIME)], PRIME),
    "vector by matrix": (jnp.dot, lambda: [tenths(PRIME), ones(PRIME, 4)], PRIME),
    "matrix by vector": (jnp.dot, lambda: [tenths(3, 8 * PRIME), ones(8 * PRIME)], 8 * PRIME),
    "matrices": (jnp.dot, lambda: [tenths(3, 4 * PRIME), ones(4 * PRIME, 2)], 4 * PRIME),
    "few rows by many columns": (
        jnp.dot,
        lambda: [tenths(2, 100_003), ones(100_003, 300)],
        100_003,
    ),
    "complex matrices": (jnp.dot, lambda: [tenths(2, PRIME) + 0j, ones(PRIME, 2) + 0j], PRIME),
    "windows": (window((PRIME,), (PRIME,)), lambda: [tenths(2 * PRIME)], PRIME),
    "sliding windows": (window((PRIME,), (1,)), lambda: [tenths(PRIME + 20)], PRIME),
    "square windows": (window((999, 999), (5, 7)), lambda: [tenths(1010, 1010)], 999 * 999),
    "convolution": (
        convolution(1),
        lambda: [tenths(1, PRIME + 2, 3), ones(PRIME, 3, 2)],
        3 * PRIME,
    ),
    "depthwise": (convolution(3), lambda: [tenths(1, PRIME + 2, 3), ones(PRIME, 1, 3)], PRIME),
    "segments": (segments(1000), lambda: [tenths(2 * PRIME)], PRIME),
    "segments of rows": (segments(50), lambda: [tenths(200_006, 16)], 100_003),
    "two crowded segments of many": (segments(PRIME), lambda: [tenths(2 * PRIME)], PRIME),
    "two crowded rows of many": (segments(50_000), lambda: [tenths(40_006, 16)], 20_003),
    "complex segments": (segments(50), lambda: [tenths(200_006, 3) + 0j], 100_003),
    "subtracted segments": (subtracted, lambda: [tenths(200_006)], 100_003),
    "running total": (lambda x: jnp.cumsum(x)[-1], lambda: [tenths(PRIME)], PRIME),
}


@pytest.mark.parametrize("name", SUMS)
def test_equal_terms_do_not_drift(hlod, name):
    function, make_arguments, terms = SUMS[name]
    for level in "eager", "2":
        for result in run(hlod, function, make_arguments(), level):
            np.testing.assert_allclose(result, terms / 10, rtol=2e-5, err_msg=f"level {level}")


@pytest.mark.parametrize("name", SUMS)
def test_each_term_counts_once(hlod, name):
    """Small whole numbers sum exactly in any order, so XLA's result is the only right one."""
    function, make_arguments, _ = SUMS[name]
    random = np.random.default_rng(0)
    arguments = [random.integers(-2, 3, x.shape, np.int8).astype(x.dtype) for x in make_arguments()]
    expected = jax.tree.leaves(jax.jit(function)(*arguments))
    for result, wanted in zip(run(hlod, function, arguments, "2"), expected, strict=True):
        np.testing.assert_array_equal(result, wanted)


def test_narrow_segments_are_summed_wide(hlod):
    (sums,) = run(hlod, segments(4), [ones(2048, dtype=jnp.bfloat16)], "2")
    assert sums.tolist() == [1024, 1024]


def test_a_long_sum_keeps_its_initial_value_and_the_sign_of_zero(hlod):
    def total(x, initial):
        return lax.reduce(x, initial, lax.add, (0,))

    assert run(hlod, total, [ones(PRIME), np.float32(5)], "2") == [PRIME + 5]
    assert np.signbit(run(hlod, total, [-0.0 * ones(PRIME), np.float32(-0.0)], "2")[0])
