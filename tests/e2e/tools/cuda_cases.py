"""Small programs that between them reach every kind of GPU kernel.

A case is a function and the types of its arguments. Those hold small whole numbers, so that sums
are exact in any order and results can be compared bit for bit.
"""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

DTYPES = {
    "pred": bool,
    "s8": np.int8,
    "s32": np.int32,
    "s64": np.int64,
    "f16": np.float16,
    "bf16": jnp.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "c64": np.complex64,
}


def arguments(types):
    """Reads "f32[2,3] s32[4]<9", where the second array's elements are from 0 to 8."""
    random = np.random.default_rng(0)
    arrays = []
    for name, dims, limit in re.findall(r"(\w+)\[([\d,]*)\](?:<(\d+))?", types):
        shape = [int(size) for size in dims.split(",") if size]
        low, high = (0, int(limit)) if limit else (-3, 4)
        arrays.append(random.integers(low, high, shape).astype(DTYPES[name]))
    return arrays


def module_of(function, arrays):
    with jax.enable_x64():
        traced = jax.jit(function, keep_unused=True).trace(*arrays)
        lowered = traced.lower(lowering_platforms=("hlod",))
        return lowered.compiler_ir("hlo").as_serialized_hlo_module_proto()


def centred(x):
    shifted = x - x.max(-1, keepdims=True)
    return shifted * shifted.sum(-1, keepdims=True)


def convolve(strides=(1, 1), padding="SAME", **options):
    layout = ("NHWC", "HWIO", "NHWC")
    return lambda x, w: lax.conv_general_dilated(
        x, w, strides, padding, dimension_numbers=layout, **options
    )


def gradients(function):
    return lambda *x: jax.grad(lambda x: (function(*x) ** 2).sum())(x)


def pool(x):
    return lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")


def add_windows(x, starts, updates):
    return lax.scatter_add(x, starts, updates, lax.ScatterDimensionNumbers((1,), (), (0,)))


def collatz(x):
    def step(state):
        return jnp.where(state[0] % 2, 3 * state[0] + 1, state[0] // 2), state[1] + 1

    return lax.while_loop(lambda state: state[0].min() > 1, step, (x + 27, 0))


def turns(count):
    return lambda x: lax.fori_loop(0, count, lambda i, x: (jnp.roll(x, 1) + i) % 7, x)


def choose(which, x):
    return lax.switch(which, [jnp.negative, jnp.flip, lambda x: x * x.sum()], x)


CASES = {
    "vectors": (lambda x, y: x * y + 2, "f32[256,516] f32[516]"),
    "ragged": (lambda x: x[1:, 3:] - x[:-1, :-3], "f32[301,333]"),
    "narrow": (
        lambda p, a, h, b: (jnp.where(p, a, -a), h * h, b + b, ~p),
        "pred[133120]<2 s8[133120] f16[133120] bf16[133120]",
    ),
    "wide": (lambda x, n: (x * 0.5, n << 33), "f64[133120] s64[133120]"),
    "complex": (lambda z: (z.T * z.conj().T + 1j, z.sum(0), z.real), "c64[70,90]"),
    "short rows": (lambda x: x.sum(1), "f32[1000,12]"),
    "long rows": (lambda x: (x.sum(1), x.min(1)), "f32[3,9001]"),
    "columns": (lambda x: x.sum(0), "f64[700,130]"),
    "middle": (lambda x: x.max((0, 2)), "s8[9,40,33]"),
    "all of it": (lambda x: (x.max(), (x > 2).any()), "f32[210000]"),
    "argmax": (lambda x: x.argmax(1), "f32[70,300]"),
    "row kernel": (centred, "f32[130,1024]"),
    "narrow row kernel": (centred, "f32[3000,10]"),
    "transpose": (lambda x, y: x.T + y, "f32[256,288] f32[288,256]"),
    "ragged transpose": (lambda x: x.transpose(0, 2, 1), "bf16[3,150,170]"),
    "gather": (lambda table, rows: table[rows], "f32[50,64] s32[600]<50"),
    "cumsum": (lambda x: x.cumsum(1), "s32[5,700]"),
    "product": (jnp.matmul, "f32[70,50] f32[50,90]"),
    "transposed product": (lambda a, b: a.T[1:] @ b.T, "f64[50,71] f64[90,50]"),
    "heads": (lambda q, k: jnp.einsum("bqhd,bkhd->bhqk", q, k), "f32[2,40,3,16] f32[2,50,3,16]"),
    "reversed product": (lambda a, b: a[:, ::-1] @ b[:, ::2], "f32[70,50] f32[50,180]"),
    "shared factor": (jnp.matmul, "bf16[3,40,50] bf16[1,50,30]"),
    "long batch": (jnp.matmul, "f32[65600,2,2] f32[65600,2,2]"),
    "half product": (lambda a, b: a.T @ b[:, 1:], "f16[50,71] f16[50,90]"),
    "wide sums": (
        partial(jnp.matmul, preferred_element_type=jnp.float32),
        "bf16[70,51] bf16[51,90]",
    ),
    "small narrow product": (jnp.matmul, "bf16[7,5] bf16[5,9]"),
    "bias": (lambda x, w, b: x @ w + b, "f32[2,35,50] f32[50,90] f32[90]"),
    "narrow bias": (lambda x, w, b: x @ w + b, "bf16[70,20] bf16[20,96] bf16[96]"),
    "bias of rows": (lambda x, w, b: x @ w + b, "f32[70,50] f32[50,70] f32[70,1]"),
    "product in place": (
        lambda x, w: lax.fori_loop(0, 2, lambda _, x: x @ w + w[0], x),
        "f32[70,64] f32[64,64]",
    ),
    "matvec": (lambda v, m: (v @ m, m.T @ v), "f32[300] f32[300,500]"),
    "convolution": (convolve((2, 1)), "f32[2,13,12,8] f32[3,3,8,16]"),
    "convolution's gradients": (gradients(convolve((2, 2))), "f32[4,12,12,8]<2 f32[3,3,8,16]<2"),
    "convolution along a line": (
        lambda x, w: lax.conv(x, w, (2,), "VALID"),
        "f64[4,8,201] f64[16,8,5]",
    ),
    "padded convolution": (convolve(rhs_dilation=(1, 2)), "bf16[2,13,12,8] bf16[3,3,8,16]"),
    "groups": (convolve(feature_group_count=2), "f32[2,12,12,8] f32[3,3,4,16]"),
    "depthwise": (
        convolve(feature_group_count=8, rhs_dilation=(2, 2)),
        "f32[2,9,9,8] f32[3,3,1,8]",
    ),
    "pointwise convolution": (convolve(), "f32[2,16,16,16] f32[1,1,16,24]"),
    "pooling's gradient": (gradients(pool), "f32[2,9,10,3]"),
    "stable sort": (lambda x: jnp.argsort(x, 0), "f32[37,6]"),
    "long sort": (lambda x: jnp.argsort(x), "s32[4500]<500"),
    "top k": (lambda x, n: (lax.top_k(x, 5), lax.top_k(n, 3)), "f32[4,300] s64[50]"),
    "segment sum": (lambda x, to: jax.ops.segment_sum(x, to, 20), "f32[500,8] s32[500]<23"),
    "histogram": (lambda to: jnp.bincount(to, length=9), "s32[3000]<10"),
    "last write wins": (lambda x, to, y: x.at[to].set(y), "f32[9,4] s32[60]<9 f32[60,4]"),
    "overlapping windows": (add_windows, "f32[30] s32[40,1]<30 f32[40,5]"),
    "small loop": (turns(100), "s32[50]"),
    "large loop": (turns(4), "s32[70000]"),
    "open loop": (collatz, "s32[3]<1"),
    "large open loop": (lambda x: collatz(x - 19), "s32[40000]<1"),
    "branch": (choose, "s32[]<3 f32[20]"),
    "large branch": (choose, "s32[]<3 f32[90000]"),
    "random bits": (lambda seed: jax.random.bits(jax.random.key(seed), (300,)), "s32[]"),
}
