"""The programs that the benchmarks time. Each entry of PROGRAMS gives (function, arguments).

Those in NEEDS_X64 have 64-bit arrays, so JAX must trace them with `jax_enable_x64`.
"""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

PROGRAMS = {}
NEEDS_X64 = {"pendulums_f64", "conjugate_gradients_f64"}
RANDOM = np.random.default_rng(0)


def program(build):
    def seeded():
        RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state
        return build()

    PROGRAMS[build.__name__] = seeded
    return build


def noise(*shape, scale=1.0):
    return (scale * RANDOM.standard_normal(shape)).astype(np.float32)


def dense(*shape):
    return noise(*shape, scale=np.prod(shape[:-1]) ** -0.5)


def ids(limit, *shape):
    return RANDOM.integers(limit, size=shape).astype(np.int32)


def momentum_step(loss, weights, *batch):
    def step(weights, velocity, *batch):
        value, gradient = jax.value_and_grad(loss)(weights, *batch)
        velocity = jax.tree.map(lambda v, g: 0.9 * v + g, velocity, gradient)
        return value, jax.tree.map(lambda w, v: w - 0.01 * v, weights, velocity), velocity

    return step, (weights, jax.tree.map(lambda w: (0.1 * w).astype(w.dtype), weights), *batch)


def class_loss(logits, labels):
    picked = (logits * jax.nn.one_hot(labels, logits.shape[-1], dtype=logits.dtype)).sum(-1)
    return (jax.nn.logsumexp(logits, -1) - picked).mean()


# Transformers


def rms_norm(x):
    wide = x.astype(jnp.float32)
    return (wide * lax.rsqrt(jnp.square(wide).mean(-1, keepdims=True) + 1e-6)).astype(x.dtype)


def rotary(x, positions):
    half = x.shape[-1] // 2
    angle = positions[:, None, None] * 10_000.0 ** (-jnp.arange(half, dtype=jnp.float32) / half)
    sin, cos = jnp.sin(angle).astype(x.dtype), jnp.cos(angle).astype(x.dtype)
    low, high = x[..., :half], x[..., half:]
    return jnp.concatenate([low * cos - high * sin, low * sin + high * cos], -1)


def llama_weights(layers, width, words):
    shapes = [(width, width)] * 4 + [(width, 3 * width)] * 2 + [(3 * width, width)]
    return noise(words, width, scale=0.1), [[dense(*s) for s in shapes] for _ in range(layers)]


def llama(weights, tokens):
    table, layers = weights
    x, positions = table[tokens], jnp.arange(tokens.shape[1], dtype=jnp.float32)
    for wq, wk, wv, wo, gate, up, down in layers:
        q, k, v = ((rms_norm(x) @ w).reshape(*tokens.shape, -1, 32) for w in (wq, wk, wv))
        q, k = rotary(q, positions), rotary(k, positions)
        x = x + jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape) @ wo
        x = x + (jax.nn.silu(rms_norm(x) @ gate) * (rms_norm(x) @ up)) @ down
    return rms_norm(x) @ table.T


@program
def rotary_train():
    def loss(weights, tokens):
        return class_loss(llama(weights, tokens[:, :-1]), tokens[:, 1:])

    return momentum_step(loss, llama_weights(3, 256, 1000), ids(1000, 4, 129))


@program
def rotary_forward_bf16():
    weights = jax.tree.map(lambda w: w.astype(jnp.bfloat16), llama_weights(4, 256, 1000))
    return llama, (weights, ids(1000, 2, 256))


@program
def matvec_bf16():
    """What decoding one token mostly does."""

    def layers(weights, x):
        for up, down in weights:
            x = x + jax.nn.silu(rms_norm(x) @ up) @ down
        return x

    weights = [(dense(768, 2048), dense(2048, 768)) for _ in range(4)]
    return layers, jax.tree.map(lambda w: w.astype(jnp.bfloat16), (weights, noise(1, 768)))


@program
def encoder_forward():
    """Heads first and an exact GELU, as PyTorch writes a BERT."""

    def encode(layers, x, mask):
        for packed, out, up, down, bias in layers:
            q, k, v = (x @ packed).reshape(*mask.shape, 3, 6, 64).transpose(2, 0, 3, 1, 4)
            weights = jax.nn.softmax(q @ k.swapaxes(-1, -2) / 8 + mask[:, None, None])
            x = jax.nn.standardize(x + (weights @ v).swapaxes(1, 2).reshape(x.shape) @ out)
            hidden = x @ up + bias
            x = jax.nn.standardize(x + (0.5 * hidden * (1 + lax.erf(hidden * 0.70710678))) @ down)
        return x

    shapes = [(384, 1152), (384, 384), (384, 1536), (1536, 384), (1536,)]
    layers = [[dense(*s) for s in shapes] for _ in range(4)]
    return encode, (layers, noise(4, 128, 384), np.minimum(noise(4, 128), 0))


@program
def expert_routing():
    def route(x, router, up, down):
        scores, experts = lax.top_k(x @ router, 2)
        order = jnp.argsort(experts.ravel())
        grouped = x[order // 2].reshape(len(up), -1, x.shape[1])
        out = (jax.nn.relu(grouped @ up) @ down).reshape(len(order), -1)
        gates = jax.nn.softmax(scores).ravel()[order, None]
        return jnp.zeros_like(x).at[order // 2].add(out * gates)

    # Whole numbers, so that rounding cannot change a choice.
    x, router = np.round(noise(2048, 128, scale=3)), np.round(noise(128, 16, scale=30))
    return route, (x, router, noise(16, 128, 256, scale=0.1), noise(16, 256, 128, scale=0.1))


# Convolutions


def convolve(x, kernel, stride=1, groups=1, layout=("NHWC", "HWIO", "NHWC")):
    return lax.conv_general_dilated(
        x, kernel, (stride, stride), "SAME", dimension_numbers=layout, feature_group_count=groups
    )


def separable(blocks, x):
    for i, (widen, depthwise, narrow) in enumerate(blocks):
        x = jnp.tanh(convolve(x, widen))
        x = convolve(jnp.tanh(convolve(x, depthwise, 1 + i % 2, x.shape[-1])), narrow)
    return x


def separable_blocks(*widths):
    pairs = pairwise(widths)
    return [(dense(1, 1, a, 4 * a), dense(3, 3, 1, 4 * a), dense(1, 1, 4 * a, b)) for a, b in pairs]


@program
def depthwise_forward():
    return separable, (separable_blocks(16, 24, 32, 48, 64, 96), noise(4, 56, 56, 16))


@program
def depthwise_train():
    def loss(blocks, x):
        return jnp.square(separable(blocks, x)).mean()

    return momentum_step(loss, separable_blocks(16, 24, 32), noise(8, 28, 28, 16))


@program
def transposed_conv_train():
    def loss(kernels, x, target):
        for kernel in kernels:
            x = jnp.tanh(lax.conv_transpose(x, kernel, (2, 2), "SAME"))
        return jnp.square(x - target).mean()

    kernels = [dense(4, 4, 128, 64), dense(4, 4, 64, 32), dense(4, 4, 32, 3)]
    return momentum_step(loss, kernels, noise(8, 8, 8, 128), noise(8, 64, 64, 3))


@program
def nchw_train():
    def loss(weights, x, labels):
        for kernel, gain in weights[0]:
            x = convolve(x, kernel, layout=("NCHW", "OIHW", "NCHW"))
            x = jnp.tanh(jax.nn.standardize(x, (0, 2, 3)) * gain[:, None, None])
            x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")
        return class_loss(x.reshape(len(x), -1) @ weights[1], labels)

    sizes = [(32, 3), (64, 32), (128, 64)]
    convolutions = [(noise(o, i, 3, 3, scale=0.1), noise(o)) for o, i in sizes]
    return momentum_step(loss, (convolutions, dense(2048, 10)), noise(16, 3, 32, 32), ids(10, 16))


@program
def image_filters():
    def edges(images, blur):
        grey = (images.astype(jnp.float32) / 255) ** 2.2 @ jnp.float32([0.3, 0.6, 0.1])
        smooth = convolve(grey[..., None], blur)[..., 0]
        dy, dx = jnp.gradient(smooth, axis=(1, 2))
        return jax.image.resize(jnp.hypot(dx, dy), (len(images), 128, 128), "linear")

    return edges, (ids(256, 4, 384, 384, 3).astype(np.uint8), dense(5, 5, 1, 1))


# Sorting and indexing


@program
def top_k_sampling():
    def nucleus(logits):
        values, words = lax.top_k(logits, 40)
        return words, jnp.cumsum(jax.nn.softmax(values), -1)

    return nucleus, (noise(64, 32_000),)


@program
def ranking():
    def rank(groups, scores, table):
        return jnp.lexsort((scores, groups)), jnp.median(table, -1)

    return rank, (ids(100, 50_000), noise(50_000), noise(512, 301))


@program
def graph_network_train():
    def loss(weights, x, senders, receivers, labels):
        for mix, attend in weights:
            x = x @ mix
            scores = jnp.exp(jnp.tanh((x[senders] + x[receivers]) @ attend))
            totals = jax.ops.segment_sum(scores, receivers, len(x))
            messages = x[senders] * (scores / totals[receivers])[:, None]
            x = jnp.tanh(jax.ops.segment_sum(messages, receivers, len(x)))
        return class_loss(x, labels)

    weights = [(dense(64, 64), noise(64, scale=0.1)) for _ in range(2)]
    edges = ids(5000, 40_000), ids(5000, 40_000)
    return momentum_step(loss, weights, noise(5000, 64), *edges, ids(64, 5000))


@program
def histograms():
    def count(x, weights):
        bins = jnp.searchsorted(jnp.arange(-128, 128, dtype=jnp.float32) / 32, x)
        return jnp.bincount(bins, length=257), jax.ops.segment_max(weights, bins, 257)

    return count, (noise(200_000), noise(200_000))


# Scans and loops


@program
def associative_scan():
    def recurrence(x, gate):
        def then(first, second):
            return first[0] * second[0], first[1] * second[0] + second[1]

        states = lax.associative_scan(then, (jax.nn.sigmoid(x @ gate), x), axis=1)[1]
        return states, jnp.cumsum(jnp.abs(x), 1)

    return recurrence, (noise(4, 2048, 64), dense(64, 64))


@program
def gru_train():
    def loss(weights, inputs):
        def cell(h, x):
            z, r = jnp.split(jax.nn.sigmoid(x @ weights[0] + h @ weights[1]), 2, -1)
            h = z * h + (1 - z) * jnp.tanh(x @ weights[2] + (r * h) @ weights[3])
            return h, h.mean()

        return jnp.square(lax.scan(cell, jnp.zeros((32, 96), jnp.float32), inputs)[1]).sum()

    weights = dense(32, 192), dense(96, 192), dense(32, 96), dense(96, 96)
    return momentum_step(loss, weights, noise(80, 32, 32))


@program
def kalman_filter():
    def track(motion, sensor, readings):
        def step(belief, reading):
            mean, spread = motion @ belief[0], motion @ belief[1] @ motion.T + 0.1 * eye(8)
            factor = jax.scipy.linalg.cho_factor(sensor @ spread @ sensor.T + eye(4), lower=True)
            gain = jax.scipy.linalg.cho_solve(factor, sensor @ spread).T
            mean = mean + gain @ (reading - sensor @ mean)
            return (mean, spread - gain @ sensor @ spread), mean

        return lax.scan(step, (jnp.zeros(8, jnp.float32), eye(8)), readings)[1]

    return track, (noise(8, 8, scale=0.2), noise(4, 8), noise(2000, 4))


def eye(size):
    return jnp.eye(size, dtype=jnp.float32)


@program
def newton_solves():
    def roots(matrix, targets):
        def solve(x, target):
            slope = matrix + jnp.diag(4 + jnp.cos(x))
            x = x - jnp.linalg.solve(slope, matrix @ x + 4 * x + jnp.sin(x) - target)
            return x, x

        return lax.scan(solve, targets[0], targets)[1]

    return roots, (noise(6, 6, scale=0.2), noise(500, 6))


@program
def gaussian_process():
    def predict(x, y):
        kernel = jnp.exp(-jnp.square(x[:, None] - x).sum(-1)) + eye(len(x))
        factor = jnp.linalg.cholesky(kernel)
        return jax.scipy.linalg.cho_solve((factor, True), y), jnp.log(jnp.diag(factor)).sum()

    return predict, (noise(768, 4), noise(768, 64))


@program
def viterbi():
    def decode(transitions, emissions):
        def step(scores, emission):
            paths = scores[:, :, None] + transitions
            return paths.max(1) + emission, paths.argmax(1)

        return lax.scan(step, emissions[0], emissions)

    return decode, (noise(48, 48), noise(200, 16, 48))


# Numerics


@program
def spectral_solver():
    def burgers(u, k):
        def step(_, u):
            spectrum = jnp.fft.rfft2(u - 0.01 * u * u) * jnp.exp(-k)
            return jnp.fft.irfft2(spectrum * jnp.exp(1j * k), u.shape)

        return lax.fori_loop(0, 8, step, u)

    return burgers, (noise(256, 256), np.abs(noise(256, 129, scale=0.1)))


@program
def spectrogram():
    def mel(audio, filters):
        frames = audio[:, jnp.arange(98)[:, None] * 160 + jnp.arange(400)]
        power = jnp.abs(jnp.fft.rfft(frames * jnp.hanning(400).astype(jnp.float32))) ** 2
        return jnp.log(power @ filters)

    return mel, (noise(32, 16_000), np.abs(dense(201, 80)))


@program
def pendulums_f64():
    def swing(state):
        def slope(s):
            return jnp.stack([s[1], -jnp.sin(s[0]) + 0.3 * jnp.cos(s[0] - jnp.roll(s[0], 1))])

        def step(_, s):
            a = slope(s)
            b = slope(s + 0.005 * a)
            c = slope(s + 0.005 * b)
            return s + 0.01 / 6 * (a + 2 * b + 2 * c + slope(s + 0.01 * c))

        return lax.fori_loop(0, 100, step, state)

    return swing, (noise(2, 2048).astype(np.float64),)


@program
def conjugate_gradients_f64():
    def solve(b):
        def laplacian(u):
            return 4.1 * u - sum(jnp.roll(u, by, axis) for by in (-1, 1) for axis in (0, 1))

        return jax.scipy.sparse.linalg.cg(laplacian, b, tol=0, maxiter=40)[0]

    return solve, (noise(256, 256).astype(np.float64),)


@program
def option_pricing():
    def price(seed, strikes):
        moves = 0.02 * jax.random.normal(jax.random.key(seed), (16_384, 64), jnp.float32)
        average = jnp.exp(jnp.cumsum(moves, 1)).mean(1)
        return jnp.maximum(average[:, None] - strikes, 0).mean(0)

    return price, (np.uint32(1), 1 + noise(16, scale=0.05))


@program
def sine_network_train():
    def loss(weights, x, seed):
        for w, key in zip(weights, jax.random.split(jax.random.key(seed), 4), strict=True):
            x = jnp.sin(2 * x @ w)
            x = jnp.where(jax.random.bernoulli(key, jnp.float32(0.9), x.shape), x, 0)
        return jnp.square(x).mean()

    weights = [dense(2, 128), dense(128, 128), dense(128, 128), dense(128, 3)]
    return momentum_step(loss, weights, noise(4096, 2), np.uint32(1))


# Single elements, complex numbers and factorisations


@program
def edit_distance():
    def distances(a, b):
        def row(above, x):
            def cell(left, rest):
                best = jnp.minimum(jnp.minimum(left, rest[0]) + 1, rest[1] + (rest[2] != x))
                return best, best

            cells = lax.scan(cell, above[0] + 1, (above[1:], above[:-1], b))[1]
            return jnp.concatenate([above[:1] + 1, cells]), None

        return lax.scan(row, jnp.arange(len(b) + 1, dtype=jnp.int32), a)[0]

    return distances, (ids(4, 700), ids(4, 700))


@program
def sparse_products():
    def iterate(values, rows, columns, x):
        def step(_, x):
            return jax.ops.segment_sum(values * x[columns], rows, len(x))

        return lax.fori_loop(0, 10, step, x)

    rows, columns = np.sort(ids(50_000, 400_000)), ids(50_000, 400_000)
    return iterate, (noise(400_000, scale=0.3), rows, columns, noise(50_000))


@program
def quantum_circuit():
    def probabilities(state, gates):
        for qubit, gate in enumerate(gates):
            state = jnp.moveaxis(jnp.tensordot(gate, state, (1, qubit)), 0, qubit)
        return jnp.abs(state) ** 2

    gates = noise(16, 2, 2, scale=0.5) + 1j * noise(16, 2, 2, scale=0.5)
    return probabilities, (noise(*[2] * 16).astype(np.complex64), gates)


@program
def dense_solve():
    return lambda a, b: jnp.linalg.solve(a + 3 * eye(400), b), (dense(400, 400), noise(400, 8))
