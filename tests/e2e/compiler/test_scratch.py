"""The scratch memory of programs that would need far too much if they were taken as written."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

MIB = 1 << 20


def f32(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def module_of(function, *arguments):
    lowered = jax.jit(function).trace(*arguments).lower(lowering_platforms=("hlod",))
    return lowered.compiler_ir("hlo").as_serialized_hlo_module_proto()


def scratch(box, function, *arguments, level="2"):
    path = box.write("module.pb", module_of(function, *arguments))
    return box.json("hloc", "compile", path, "-O", level)["memory_bytes"]["scratch"]


def assert_agrees_with_xla(hlod, function, *shapes):
    random = np.random.default_rng(0)
    arguments = jax.tree.map(lambda x: random.normal(0, 0.1, x.shape).astype(x.dtype), shapes)
    results = hlod.compile(module_of(function, *arguments)).run(*jax.tree.leaves(arguments))
    for got, wanted in zip(results, jax.tree.leaves(jax.jit(function)(*arguments)), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-4 * np.abs(wanted).max())


def training_step(wrap):
    """The weights' gradients are all scaled together, so none of them is a result."""

    def layer(x, w, bias):
        return jnp.tanh(jnp.tanh(x @ w + bias) @ w.T) + x

    def loss(layers, x):
        for w, bias in layers:
            x = wrap(layer)(x, w, bias)
        return x.sum()

    def step(layers, x):
        gradients = jax.grad(loss)(layers, x)
        norm = jnp.sqrt(sum(jnp.sum(g * g) for g in jax.tree.leaves(gradients)))
        return jax.tree.map(lambda w, g: w - g / norm, layers, gradients)

    return step


@pytest.mark.parametrize("level", ["eager", "2"])
def test_checkpoints_trade_time_for_memory(box, level):
    arguments = [(f32(16, 512), f32(512))] * 24, f32(2048, 16)
    plain = scratch(box, training_step(lambda f: f), *arguments, level=level)
    assert scratch(box, training_step(jax.checkpoint), *arguments, level=level) < plain / 4


def test_checkpoints_keep_the_values(hlod):
    assert_agrees_with_xla(
        hlod, training_step(jax.checkpoint), [(f32(8, 256), f32(256))] * 4, f32(512, 8)
    )


@pytest.mark.parametrize("shape", [(70_000_027,), (10_007, 10_009), (3, 30_000_001)])
def test_a_sum_of_any_length_computes_its_own_terms(box, shape):
    def sums(x):
        return jnp.sum(jnp.sin(x) * x + 1), jnp.sum(
            jnp.exp(x), 0 if len(shape) < 2 else np.argmax(shape)
        )

    assert scratch(box, sums, f32(*shape)) < 2 * MIB


@pytest.mark.parametrize("axis", [0, 1, None])
def test_the_sum_of_an_outer_product_holds_a_few_rows(box, axis):
    x = f32(1_000_003)
    assert scratch(box, lambda a, b: (a[:, None] * b).sum(axis), x, x) < 128 * MIB


@pytest.mark.parametrize("length", [5000, 32_000, 50_257])
def test_a_softmax_of_long_rows_holds_a_few_of_them(box, length):
    assert scratch(box, jax.nn.softmax, f32(512, length)) < MIB


def test_a_softmax_of_long_columns_holds_a_few_of_the_batch(box):
    assert scratch(box, lambda x: jax.nn.softmax(x, 1), f32(128, 5003, 8)) < MIB


def test_a_vast_table_of_pairs_is_computed_again_for_each_reduction(box):
    def marginals(a, b):
        kernel = jnp.exp(-((a[:, None] - b) ** 2) / 3)
        return kernel.sum(0), kernel.sum(1)

    assert scratch(box, marginals, f32(100_000), f32(100_000)) < 32 * MIB


def gradient_of_slices(take):
    return jax.grad(lambda x: sum(jnp.sin(take(x, i) * (i + 1)).sum() for i in range(60)))


SLICES = {
    "rows": lambda x, i: x[i],
    "overlapping": lambda x, i: x[i // 2 : i // 2 + 90],
    "strided": lambda x, i: x[i % 7 :: 7, i:],
    "moving": lambda x, i: jax.lax.dynamic_slice_in_dim(x, jnp.argmax(x[0]) % 2 + i, 1),
}


@pytest.mark.parametrize("name", SLICES)
def test_the_gradient_of_many_slices_holds_few_arrays(box, hlod, name):
    x, gradient = f32(121, 512), gradient_of_slices(SLICES[name])
    assert scratch(box, gradient, x) < 20 * x.size * 4
    assert_agrees_with_xla(hlod, gradient, x)


@pytest.mark.parametrize("level", ["eager", "2"])
def test_a_sum_of_many_products_holds_few_of_them(box, level):
    def total(xs, w):
        result = xs[0] @ w
        for x in xs[1:]:
            result = jnp.tanh(x @ w) + result
        return result

    assert scratch(box, total, [f32(512, 16)] * 100, f32(16, 512), level=level) < 24 * MIB
