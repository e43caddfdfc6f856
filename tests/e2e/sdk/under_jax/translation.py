"""The plugin's own translation of StableHLO gives the bits that jaxlib's conversion does."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from peer import normal

from hlod_jax import _stand_in

X, IMAGES, ROWS = normal(6, 5), normal(2, 7, 8, 4), np.array([4, 0, 4, 2], np.int32)
FLOATS = [0.1, -0.0, 1 / 3, 1e-40, 5e-324, 65504, 3e38, 1e300, np.inf, -np.inf, np.nan]


def elementwise(x):
    unary = "abs cbrt ceil cos erf exp expm1 floor is_finite log log1p logistic neg round rsqrt"
    binary = "add atan2 div eq ge gt le lt max min mul ne pow rem sub"
    return [
        *(getattr(lax, name)(x) for name in f"{unary} sign sin sqrt square tan tanh".split()),
        *(getattr(lax, name)(x, x[::-1]) for name in binary.split()),
        jnp.round(x * 9),
        lax.clamp(-0.5, x, 0.5),
        lax.select(x[0, 0] > 0, x, -x),
    ]


def integers(x):
    n = lax.bitcast_convert_type(x, jnp.int32)
    shifts = (lax.shift_left, lax.shift_right_arithmetic, lax.shift_right_logical)
    return [
        *(shift(n, n & 31) for shift in shifts),
        (~n | 5) ^ lax.clz(n) + lax.population_count(n),
        n.astype(jnp.uint32) < np.uint32(1 << 31),
        lax.bitcast_convert_type(x, jnp.uint8),
        x.astype(jnp.bfloat16).astype(bool),
    ]


def constants(_):
    with np.errstate(over="ignore"):
        floats = [np.array(FLOATS).astype(t) for t in (np.float16, jnp.bfloat16, "f4", "f8")]
    kinds = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
    extremes = [np.array([[np.iinfo(t).min, np.iinfo(t).max], [1, 0]], t) for t in kinds]
    others = [normal(20, 20), np.full((3, 200), 7, np.int16), np.zeros((0, 2)), X > 0, True]
    return [jnp.flip(jnp.asarray(each)) for each in floats + extremes + others]


def movement(x):
    return [
        lax.broadcast_in_dim(x[:1], (2, 6, 3, 5), (1, 3)),
        jnp.concatenate([x, lax.broadcasted_iota(x.dtype, (6, 2), 1)], 1).T.reshape(2, -1),
        lax.pad(x, np.float32(9), [(1, 2, 0), (0, -1, 1)]),
        lax.slice(x, (1, 0), (6, 4), (2, 3)),
        lax.dynamic_update_slice(x, lax.dynamic_slice(x, ROWS[:2], (2, 3)), ROWS[2:]),
        lax.optimization_barrier((x, -x)),
    ]


def indexing(x):
    each_row = np.array([[4, 1]] * 6, np.int32)
    return [
        x[ROWS],
        x[:, ROWS],
        x.at[ROWS].add(x[:4]),
        x.at[:, ROWS].max(0.5),
        jax.vmap(lambda row, at: row[at])(x, each_row),
        jax.vmap(lambda row, at: row.at[at].mul(3, unique_indices=True))(x, each_row),
    ]


def reductions(x):
    return [
        x.sum(1),
        x.argmax(0),
        jnp.cumsum(x, 0),
        jnp.argsort(x, 0),
        jnp.sort(x),
        lax.top_k(x, 2),
        jnp.einsum("bik,bjk->bij", IMAGES[0], IMAGES[1] * x[0, 0]),
        lax.reduce_window(x, -np.inf, lax.max, (2, 3), (2, 1), ((1, 0), (2, 1)), (1, 2), (2, 1)),
        lax.reduce_window(x, 0.0, lax.add, (3, 3), (1, 1), "SAME"),
    ]


def convolutions(x):
    def loss(images, kernel):
        layout = ("NWHC", "OHIW", "CNHW")
        padding = ((1, 2), (0, 1))
        y = lax.conv_general_dilated(images, kernel, (2, 1), padding, (1, 2), (2, 1), layout, 2)
        return lax.reduce_window(y, -np.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "SAME").sum()

    return jax.value_and_grad(loss, (0, 1))(IMAGES * x[0, 0], normal(6, 3, 2, 2))


def control_flow(x):
    low, high = lax.sort_key_val(x[0], x[1])

    def step(carry, row):
        branches = [lambda: carry + low, lambda: high * row, lambda: jnp.asarray(X[0])]
        return lax.switch((row[0] * 3).astype(int), branches), carry.max()

    grown = lax.while_loop(lambda y: abs(y).max() < 99, lambda y: y * 2 + x, x)
    return lax.scan(step, x[0], x), grown, jax.random.uniform(jax.random.key(x.argmax()), (3,))


def bits(function):
    # A new function each time, and a new name so that the daemon knows no alias for it.
    def named(x):
        return function(x)

    named.__name__ = f"program_{np.random.default_rng().integers(1 << 60)}"
    with jax.enable_x64(function is constants):
        return [(y.dtype, y.shape, y.tobytes()) for y in jax.tree.leaves(jax.jit(named)(X))]


@pytest.fixture
def conversions(monkeypatch):
    """The programs that have been left to jaxlib."""
    seen, bytecode = [], _stand_in.original_bytecode
    monkeypatch.setattr(_stand_in, "original_bytecode", lambda c: seen.append(c) or bytecode(c))
    monkeypatch.setenv("HLOD_LEVEL", "eager")
    return seen


@pytest.mark.parametrize(
    "function",
    [elementwise, integers, constants, movement, indexing, reductions, convolutions, control_flow],
)
def test_both_ways_give_the_same_bits(function, conversions, monkeypatch):
    ours = bits(function)
    assert not conversions
    monkeypatch.setattr(_stand_in, "_MOST_BYTES_TO_PRINT", 0)
    assert ours == bits(function)
    assert conversions


@pytest.mark.parametrize(
    "function",
    [
        lambda x: lax.zeta(x, x),
        lambda x: lax.complex(x, x),
        lambda x: lax.exp(x, accuracy=lax.AccuracyMode.HIGHEST),
        lambda x: jnp.logical_not(np.arange(300) % 3 == 0),
    ],
)
def test_an_op_a_type_or_an_attribute_that_it_does_not_know_is_left_to_jaxlib(
    function, conversions
):
    bits(function)
    assert conversions
