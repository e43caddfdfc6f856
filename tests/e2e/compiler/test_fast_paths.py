"""Forms that have a fast path of their own, on both sides of each threshold, against XLA."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def few_values(dtype, *shape):
    return RANDOM.integers(0, 9, shape).astype(dtype)


def check(hlod, function, *arguments, levels=("eager", "2"), tolerance=2e-5):
    traced = jax.jit(function).trace(*arguments)
    computation = traced.lower(lowering_platforms=("hlod",)).compiler_ir("hlo")
    expected = jax.tree.leaves(jax.jit(function)(*arguments))
    for level in levels:
        executable = hlod.compile(computation.as_serialized_hlo_module_proto(), level=level)
        for got, wanted in zip(executable.run(*arguments), expected, strict=True):
            got, wanted = (np.asarray(x).astype(np.complex128) for x in (got, wanted))
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(got, wanted, 0, tolerance * scale, err_msg=f"level {level}")


@pytest.mark.parametrize(
    "shape", [(1, 4), (3, 6), (21, 22), (17, 420), (5, 11, 74), (2, 16384), (19, 13, 15)]
)
def test_transforms(hlod, shape):
    def transforms(x, z):
        half = z[..., : shape[-1] // 2 + 1]
        return jnp.fft.rfft2(x), jnp.fft.irfft2(half, shape[-2:]), jnp.fft.ifft2(z), jnp.abs(z)

    check(hlod, transforms, normal(*shape), normal(*shape) + 1j * normal(*shape))


def test_a_nan_spoils_only_its_own_line_of_a_transform(hlod):
    x = normal(20, 32)
    x[7] = np.nan
    check(hlod, lambda x: jnp.isnan(jnp.fft.rfft(x)), x)


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, np.int32, np.uint8])
def test_top_k_takes_the_earlier_of_equals(hlod, dtype):
    x = few_values(dtype, 5, 700)
    x[0] = np.sort(x[0])
    check(hlod, lambda x: [lax.top_k(x, k) for k in (1, 16, 43, 44)], x, tolerance=0)


def test_sorts_on_several_keys(hlod):
    def sorts(a, b, c):
        return jnp.lexsort((a, b, c)), jnp.lexsort((a[:50], b[:50]))

    keys = few_values(np.float32, 900) - 4, few_values(np.int8, 900), few_values(np.uint32, 900)
    keys[0][::17] = np.nan
    check(hlod, sorts, *keys, tolerance=0)


@pytest.mark.parametrize("size", [96, 97, 230])
def test_large_triangles_and_one_that_fails(hlod, size):
    def solves(a, b):
        factor = jnp.linalg.cholesky(a)
        unit = lax.linalg.triangular_solve(factor[0] / 9, b.T, lower=True, unit_diagonal=True)
        return factor, jax.scipy.linalg.cho_solve((factor[0], True), b), unit

    root = normal(2, size, size) / size**0.5
    a = root @ root.swapaxes(1, 2) + np.eye(size, dtype=np.float32)
    a[1, 5, 5] = -1
    check(hlod, solves, a, normal(size, 37))


def test_scatters_of_rows_and_of_elements(hlod):
    def scatters(table, at, rows):
        counts = jnp.zeros(len(table), jnp.int32).at[at].add(1)
        return table.at[at].add(rows), table.at[at].max(rows), counts, counts.at[at].set(at)

    at = RANDOM.integers(0, 110, 3000, np.int32)
    check(hlod, scatters, normal(101, 40), at, normal(3000, 40))


@pytest.mark.parametrize("order", ["sorted", "reversed", "mostly sorted", "shuffled"])
def test_long_scatters_of_short_rows_keep_their_order(hlod, order):
    def scatters(at, rows):
        last = jnp.zeros(1001, np.float32).at[at].set(rows[:, 0])
        return last, *(jax.ops.segment_sum(x, at, 1001) for x in (rows, rows[:, 1]))

    at = RANDOM.integers(-1100, 1100, 40_001, np.int32)
    if order != "shuffled":
        at = np.sort(abs(at))[:: -1 if order == "reversed" else 1].copy()
    if order == "mostly sorted":
        at[::3001] = RANDOM.integers(-9, 1100, len(at[::3001]))
    check(hlod, scatters, at, normal(len(at), 3))


def test_a_loop_whose_indices_never_change(hlod):
    def power_iteration(rows, columns, values, x):
        def step(i, x):
            product = jnp.zeros_like(x).at[rows].add(values * x[columns])
            return product.at[rows + i].add(values) / 8

        return lax.fori_loop(0, 3, step, x)

    rows, columns = RANDOM.integers(-50, 50, (2, 2000), np.int32)
    check(hlod, power_iteration, rows, columns, normal(2000), normal(50))


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint32, jnp.bfloat16])
def test_segments_of_lists_with_indices_out_of_range(hlod, dtype):
    def folds(values, ids):
        kinds = jax.ops.segment_sum, jax.ops.segment_prod, jax.ops.segment_max, jax.ops.segment_min
        return [fold(values, ids, 90) for fold in kinds]

    values = (np.arange(3 * 150).reshape(3, 150) % 7 - 3).astype(dtype)
    ids = np.random.default_rng(0).integers(-5, 95, values.shape, np.int32)
    if dtype == np.float32:
        values[:, ::40] = np.nan
    check(hlod, lambda *both: (folds(*(x[0] for x in both)), jax.vmap(folds)(*both)), values, ids)


def test_gradients_of_a_network_with_features_first(hlod):
    def loss(first, second, gain, x):
        x = jax.nn.standardize(lax.conv(x, first, (1, 1), "SAME"), (0, 2, 3)) * gain[:, None, None]
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 3, 2), (1, 1, 2, 1), "SAME")
        x = jnp.pad(jnp.concatenate([x, jnp.tanh(x)], 1), [(0, 0), (0, 0), (1, 2), (0, 1)])
        x = lax.conv(x, second, (1, 1), "VALID")
        return jnp.square(x).mean(), (x.sum(2), x.max(0))

    arguments = normal(6, 3, 3, 3), normal(5, 12, 2, 3), normal(6), normal(4, 3, 9, 11)
    check(hlod, jax.grad(loss, (0, 1, 2, 3), has_aux=True), *arguments)


def test_corners_of_power_and_huge_angles(hlod):
    corners = np.float32([0, 0.5, 1, 2, 3, 2.5, 1e-30, 2**23 + 1, 2**24, 3e38, np.inf, np.nan])
    x, y = np.meshgrid(*[np.concatenate([corners, -corners])] * 2)

    def functions(x, y):
        power = x**y
        return (
            jnp.log(jnp.abs(power)),
            jnp.signbit(power) & (power == power),
            jnp.sin(x),
            jnp.cos(y),
        )

    check(hlod, functions, x, y, levels=("eager", "1", "2"), tolerance=1e-6)


def test_loops_of_short_steps(hlod):
    def collatz(n):
        def step(state):
            n, count = state
            return lax.switch(n % 2, [lambda: n // 2, lambda: 3 * n + 1]), count + 1

        return lax.while_loop(lambda state: state[0] > 1, step, (n, 0))[1]

    def distance(a, b):
        def row(above, x):
            def cell(left, rest):
                return (jnp.minimum(jnp.minimum(left, rest[0]) + 1, rest[1] + (rest[2] != x)),) * 2

            cells = lax.scan(cell, above[0] + 1, (above[1:], above[:-1], b))[1]
            return jnp.concatenate([above[:1] + 1, cells]), None

        return lax.scan(row, jnp.arange(len(b) + 1), a)[0]

    def loops(a, b, x, matrix):
        waves = lax.scan(lambda s, t: (jnp.sin(matrix @ s + t),) * 2, x[0], x)[1]
        never = lax.fori_loop(0, a[0] - 9, lambda _, s: s + 1, x[1])
        return collatz(a[1] + 27), distance(a, b), waves, never, jnp.linalg.inv(matrix + jnp.eye(5))

    arguments = few_values(np.int32, 30), few_values(np.int32, 75), normal(40, 5), normal(5, 5) / 4
    check(hlod, loops, *arguments, levels=("1", "2", "3"))


def test_a_loop_that_touches_little_of_a_small_array(hlod):
    def loop(x):
        return lax.fori_loop(0, 50, lambda _, s: s.at[0].add(s[1]), x)

    check(hlod, loop, normal(16), levels=("1", "2"))


def test_a_scatter_of_two_windows_whose_function_is_expanded(hlod):
    check(hlod, lambda x, at: x.at[at].apply(lambda v: jnp.dot(v, v)), normal(6), np.int32([1, 3]))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_arithmetic(hlod, dtype):
    def arithmetic(a, b):
        chosen = jnp.where(jnp.abs(a) < 1, a * b.conj(), -jnp.exp(a)) / (b + 9)
        return chosen, chosen.sum(0), (a.T - b[0, 0])[::2], a == b, a @ b.T, a[:3] @ b.T

    a, b = ((normal(21, 37) + 1j * normal(21, 37)).astype(dtype) for _ in range(2))
    b[3] = a[3]
    with jax.enable_x64(dtype == np.complex128):
        check(hlod, arithmetic, a, b, levels=("eager", "1", "2"))


def test_corners_of_complex_functions_are_alike_at_all_levels(hlod):
    corners = np.float32([0, 1, 3e-30, 88.9, 200, 1e38, np.inf, np.nan])
    x, y = np.meshgrid(*[np.concatenate([corners, -corners])] * 2)

    def functions(x, y):
        z = lax.complex(x, y).ravel()
        quotients = z[:, None] / z
        powers = jnp.exp(jnp.tile(z, 64))
        return jnp.abs(jnp.tile(z, 64)), powers.real, powers.imag, quotients.real, quotients.imag

    lowered = jax.jit(functions).trace(x, y).lower(lowering_platforms=("hlod",))
    module = lowered.compiler_ir("hlo").as_serialized_hlo_module_proto()
    eager, fused = (hlod.compile(module, level=level).run(x, y) for level in ("eager", "2"))
    for got, wanted in zip(fused, eager, strict=True):
        np.testing.assert_allclose(got, wanted, 1e-6, 1e-37)


@pytest.mark.parametrize(
    "dtype, length",
    [(np.int8, 1024), (np.int8, 1025), (np.uint8, 700), (np.int8, 17_000), (np.int16, 9)],
)
def test_integer_products_are_exact(hlod, dtype, length):
    def products(a, b):
        wide = lax.dot(a, b, preferred_element_type=jnp.int32)
        return wide, a @ b, a.astype(jnp.uint32) @ b.astype(jnp.uint32)

    limits = np.iinfo(dtype)
    a, b = RANDOM.integers(limits.min, limits.max, (2, 9, length), dtype, endpoint=True)
    a[0] = b[0] = limits.min or limits.max
    a[0, -1] = b[0, -1] = 1
    check(hlod, products, a, b.T.copy(), tolerance=0)


def test_scatters_at_points_and_of_windows(hlod):
    def scatters(grid, at, values):
        columns = grid.at[:, at[0, :9]].add(values[:9])
        blocks = grid.reshape(4, 5, 30).at[at[1, :40] % 5, 1:4, 3:9].min(-values[0])
        return grid.at[at[0], at[1]].add(values), columns, blocks, grid.at[at[0, :2]].set(values[1])

    check(hlod, scatters, normal(20, 30), RANDOM.integers(-3, 33, (2, 700), np.int32), normal(700))


@pytest.mark.parametrize("shape", [(2, 9, 11, 12), (5, 1, 8, 7), (1, 3, 8, 7)])
def test_gradient_of_a_pool_with_features_first(hlod, shape):
    def loss(x):
        pooled = lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 3, 3), (1, 1, 2, 2), "SAME")
        return jnp.square(pooled).sum()

    check(hlod, jax.grad(loss), few_values(np.float32, *shape))


def test_level_3(hlod):
    def cluster(points, centres, waves):
        distances = jnp.square(points[:, None] - centres).sum(-1)
        return distances.argmin(1), jax.nn.softmax(-distances), jnp.sin(waves[::3]).sum()

    check(hlod, cluster, normal(500, 6), normal(20, 6), normal(9000), levels=["3"])
