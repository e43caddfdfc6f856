"""Small real models, from JAX through the daemon, against XLA's results."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

LEVELS = ["eager", "1", "2"]


def normal(*shapes):
    random = np.random.default_rng(0)
    return [(random.normal(size=s) / np.sqrt(s[0])).astype(np.float32) for s in shapes]


def labels(count, classes):
    return np.random.default_rng(1).integers(classes, size=count, dtype=np.int32)


def cross_entropy(logits, targets):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), targets[:, None], axis=1).mean()


def mlp_training_step():
    def loss(weights, x, targets):
        w1, b1, w2, b2 = weights
        return cross_entropy(jax.nn.gelu(x @ w1 + b1) @ w2 + b2, targets)

    def step(weights, momenta, x, targets):
        value, gradients = jax.value_and_grad(loss)(weights, x, targets)
        momenta = [0.9 * m + g for m, g in zip(momenta, gradients, strict=True)]
        return [w - 0.1 * m for w, m in zip(weights, momenta, strict=True)], momenta, value

    *weights, x = normal((50, 300), (300,), (300, 10), (10,), (96, 50))
    return step, (weights, [w / 100 for w in weights], 10 * x, labels(96, 10))


def cnn_gradient():
    def convolve(x, kernel, stride):
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(x, kernel, (stride, stride), "SAME", None, None, layout)

    def loss(weights, images, targets):
        first, second, dense = weights
        x = convolve(images, first, 1)
        x = jnp.tanh((x - x.mean((0, 1, 2))) * jax.lax.rsqrt(x.var((0, 1, 2)) + 1e-5))
        x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        x = jax.nn.silu(convolve(x, second, 2))
        return cross_entropy(x.reshape(len(x), -1) @ dense, targets)

    *weights, images = normal((3, 3, 3, 8), (3, 3, 8, 12), (300, 10), (8, 18, 18, 3))
    return jax.value_and_grad(loss), (weights, images, labels(8, 10))


def attention_gradient():
    def loss(weights, tokens):
        embedding, w_in, w_out = weights
        x = jax.nn.standardize(embedding[tokens])
        q, k, v = jnp.unstack((x @ w_in).reshape(*tokens.shape, 3, 4, 12), axis=2)
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(12)
        scores = jnp.where(jnp.tri(tokens.shape[1], dtype=bool), scores, -jnp.inf)
        mixed = jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v)
        logits = (x + mixed.reshape(x.shape) @ w_out) @ embedding.T
        return cross_entropy(logits[:, :-1].reshape(-1, len(embedding)), tokens[:, 1:].ravel())

    return jax.value_and_grad(loss), (normal((70, 48), (48, 144), (48, 48)), labels((4, 40), 70))


def recurrent_gradient():
    def loss(weights, sequence):
        def cell(state, x):
            gate, candidate = jnp.split(jnp.concatenate([state, x], axis=1) @ weights, 2, axis=1)
            state += jax.nn.sigmoid(gate) * (jnp.tanh(candidate) - state)
            return state, state.sum(axis=1)

        _, outputs = jax.lax.scan(cell, jnp.zeros((5, 20)), sequence)
        return jnp.square(jnp.cumsum(outputs, axis=0)).mean()

    return jax.value_and_grad(loss), normal((27, 40), (12, 5, 7))


def sampling_loop():
    def generate(table, key):
        def step(state):
            at, tokens, key = state
            key, own = jax.random.split(key)
            _, likeliest = jax.lax.top_k(table[tokens[at - 1]], 4)
            token = jax.lax.cond(
                at % 3 == 0,
                lambda: likeliest[0],
                lambda: likeliest[jax.random.randint(own, (), 0, 4)],
            )
            return at + 1, tokens.at[at].set(token), key

        start = (1, jnp.zeros(25, jnp.int32), key)
        _, tokens, _ = jax.lax.while_loop(lambda state: state[0] < 25, step, start)
        return tokens, jnp.argsort(tokens), jnp.bincount(tokens, length=len(table))

    return generate, (*normal((30, 30)), np.array([0, 7], np.uint32))


def lowered(model):
    """The module, its arguments, and what XLA makes of them."""
    function, arguments = model()
    jitted = jax.jit(function, keep_unused=True)
    module = jitted.lower(*arguments).compiler_ir("hlo").as_serialized_hlo_module_proto()
    expected = [np.asarray(result) for result in jax.tree.leaves(jitted(*arguments))]
    return module, jax.tree.leaves(arguments), expected


@pytest.fixture(
    scope="module",
    params=[mlp_training_step, cnn_gradient, attention_gradient, recurrent_gradient, sampling_loop],
    ids=lambda model: model.__name__,
)
def model(request):
    return lowered(request.param)


@pytest.mark.parametrize("level", LEVELS)
def test_results_match_xla(hlod, model, level):
    module, arguments, expected = model
    executable = hlod.compile(module, level=level)
    results = executable.run(*arguments)
    for result, wanted in zip(results, expected, strict=True):
        tolerance = 1e-4 * np.abs(wanted).max() if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(result, wanted, rtol=0, atol=tolerance)
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)

    donated = executable.run(*[a.copy() for a in arguments], donate=range(len(arguments)))
    assert [r.tobytes() for r in donated] == [r.tobytes() for r in results]


def large_sums():
    def sums(x, w, rows):
        y = jax.nn.softmax(x @ w)
        return y, x.sum(), x.sum(0), x.T @ y, x[0] @ w, jnp.zeros_like(w).at[rows].add(y)

    return sums, (*normal((1000, 700), (700, 300)), labels(1000, 700))


@pytest.mark.parametrize("level", LEVELS)
def test_bits_do_not_depend_on_the_number_of_threads(hlod, sandbox, level):
    module, arguments, _ = lowered(large_sums)
    hlod.compile(module, level=level).save(sandbox.folder / "sums.hlox")
    np.savez(sandbox.folder / "in.npz", *arguments)

    def bits(threads):
        command = ["run", "sums.hlox", "--inputs", "in.npz", "--outputs", "out.npz"]
        sandbox.run("hloc", *command, env=sandbox.env | {"HLOD_THREADS": str(threads)})
        with np.load(sandbox.folder / "out.npz") as results:
            return [array.tobytes() for array in results.values()]

    alone = bits(1)
    assert len(alone) == 6
    assert all(bits(threads) == alone for threads in (2, 3, 7))


def test_code_for_a_better_machine_is_refused(sandbox):
    module = "HloModule m ENTRY e { r = f32[4] iota(), iota_dimension=0 }"
    sandbox.write("m.hlo", module)
    sandbox.run("hloc", "compile", "m.hlo", "--target", "cpu:avx2", "-o", "m.hlox")
    capped = sandbox.env | {"HLOD_MAX_ISA": "portable"}
    done = sandbox.run("hloc", "run", "m.hlox", env=capped, code=1)
    assert "compiled for cpu:avx2, but this machine runs cpu:portable" in done.stderr
