"""Ragged dots, against XLA's CPU backend."""

import jax
import numpy as np
import pytest
from jax import lax
from peer import assert_as_on_cpu, normal

SIZES = np.int32([3, 0, 5, 2])
OWN_SIZES = np.int32([[3, 0, 5, 3], [1, 1, 1, 4]])


def ragged(summed, batch, ragged_dim, group=()):
    numbers = lax.RaggedDotDimensionNumbers((summed, batch), [ragged_dim], group)
    return lambda x, y, sizes: lax.ragged_dot_general(x, y, sizes, numbers)


def with_gradients(product):
    def both(x, y, sizes):
        result, pullback = jax.vjp(lambda x, y: product(x, y, sizes), x, y)
        return result, pullback(result)

    return both


UNBATCHED = ([], [])
MODES = {
    "rows": (with_gradients(lax.ragged_dot), (11, 5), (4, 5, 7), SIZES),
    "terms": (ragged(([0], [0]), UNBATCHED, 0), (11, 5), (11, 7), SIZES),
    "batch": (ragged(([2], [1]), ([0], [0]), 0), (10, 3, 5), (10, 5, 7), SIZES),
    "mapped": (jax.vmap(lax.ragged_dot), (2, 11, 5), (2, 4, 5, 7), OWN_SIZES),
    "more rows": (ragged(([3], [1]), UNBATCHED, 1, [0]), (2, 11, 3, 5), (4, 5, 7), OWN_SIZES),
    "more terms": (
        ragged(([1, 2, 3], [0, 1, 2]), UNBATCHED, 2),
        (5, 2, 11, 3),
        (2, 11, 3, 7),
        OWN_SIZES,
    ),
}


@pytest.mark.parametrize("mode", MODES)
def test_ragged_dot(mode):
    product, lhs, rhs, sizes = MODES[mode]
    assert_as_on_cpu(product, normal(*lhs), normal(*rhs, seed=1), sizes)


def test_ragged_dot_makes_no_copy_for_each_group():
    x, y, sizes = normal(256, 32), normal(16, 32, 8), np.full(16, 16, np.int32)
    compiled = jax.jit(lax.ragged_dot).lower(x, y, sizes).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < x.nbytes
    assert 'custom_call_target="ragged-dot"' in compiled.as_text()


def test_xla_and_exports_keep_jaxs_own_ragged_dot():
    arguments = normal(11, 5), normal(4, 5, 7), SIZES
    exported = jax.export.export(jax.jit(lax.ragged_dot))(*arguments)
    assert "chlo.ragged_dot" not in exported.mlir_module()
    with jax.default_device(jax.devices("cpu")[0]):
        assert "chlo.ragged_dot" not in jax.jit(lax.ragged_dot).lower(*arguments).as_text()
