"""Sharded `jit` programs on four devices, beside XLA:CPU in the same process.

`memory` is one device's arguments, results and scratch, as a share of XLA's. The other two figures
are XLA's time over hlod's: above 1, hlod wins.
"""

import os
import statistics
import sys

import jax
import jax.numpy as jnp
import numpy as np
from fresh import fresh_hlod
from jax import P, lax
from peers import arrays, best_of_turns, disagreement, milliseconds
from programs import noise

ALL = P(("x", "y"))


def descend(loss):
    def step(x, *weights):
        gradients = jax.grad(loss)(weights, x)
        return [w - g for w, g in zip(weights, gradients, strict=True)]

    return step


def blocks(weights, x):
    for gate, down in zip(weights[::2], weights[1::2], strict=True):
        x += jax.nn.silu(jax.nn.standardize(x) @ gate) @ down
    return jnp.square(x).mean()


def blocks_cut(batch, gate, down):
    pair = [((384, 1536), gate), ((1536, 384), down)]
    return descend(blocks), [((1024, 384), batch), *pair * 3]


def image_network(weights, x):
    for w in weights:
        x = jnp.tanh(
            lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))
        )
    return jnp.square(x).mean()


def best_tokens(h, vocabulary):
    return lax.top_k(jax.nn.log_softmax(h @ vocabulary), 8)[0]


def table_loss(tables, x):
    rows = jnp.arange(x.size).reshape(x.shape) * 7919 % 200_000
    return jnp.square((tables[0][rows] * x[..., None]).sum(1)).sum()


def waves(u):
    def step(_, u):
        return 0.6 * u + 0.1 * sum(jnp.roll(u, by, axis) for by in (1, -1) for axis in (0, 1))

    return lax.fori_loop(0, 8, step, u)


PROGRAMS = {
    "data_parallel": blocks_cut(ALL, P(), P()),
    "fully_sharded": blocks_cut(ALL, ALL, ALL),
    "tensor_parallel": blocks_cut(P("x"), P(None, "y"), P("y")),
    "image_by_rows": (
        descend(image_network),
        [((2, 128, 128, 32), P(None, ("x", "y"))), *[((3, 3, 32, 32), P())] * 3],
    ),
    "cut_vocabulary": (best_tokens, [((64, 512), P()), ((512, 32768), P(None, ("x", "y")))]),
    "cut_table": (descend(table_loss), [((1024, 16), P()), ((200_000, 32), ALL)]),
    "waves": (waves, [((1536, 1536), P("x", "y"))]),
}


def on(platform, function, inputs):
    """The milliseconds of a compile, a device's bytes, and a function that runs it."""
    mesh = jax.sharding.Mesh(np.reshape(jax.devices(platform), (2, 2)), ("x", "y"))
    placed = [jax.device_put(x, jax.NamedSharding(mesh, spec)) for x, spec in inputs]
    compiling, compiled = milliseconds(jax.jit(function).lower(*placed).compile)
    sizes = compiled.memory_analysis()
    held = sizes.argument_size_in_bytes + sizes.output_size_in_bytes + sizes.temp_size_in_bytes
    return compiling, held, lambda: jax.block_until_ready(compiled(*placed))


def main():
    os.environ["JAX_PLATFORMS"] = "hlod"
    jax.config.update("jax_platforms", "hlod")
    jax.config.update("jax_num_cpu_devices", 4)
    print(f"{'':20}{'compile':>8}{'memory':>8}{'run':>8}")
    rows = []
    for name, (function, shapes) in PROGRAMS.items():
        inputs = [(noise(*shape, scale=0.05), spec) for shape, spec in shapes]
        theirs, ours = on("cpu", function, inputs), on("hlod", function, inputs)
        if wrong := disagreement(arrays(ours[2]()), arrays(theirs[2]())):
            sys.exit(f"{name}: {wrong}")
        times = best_of_turns(theirs[2], ours[2], seconds=0.3)
        rows.append((theirs[0] / ours[0], ours[1] / theirs[1], times[0] / times[1]))
        print(f"{name:20}" + "".join(f"{ratio:8.2f}" for ratio in rows[-1]), flush=True)
    means = map(statistics.geometric_mean, zip(*rows, strict=True))
    print(f"{'geometric mean':20}" + "".join(f"{ratio:8.2f}" for ratio in means))


if __name__ == "__main__":
    with fresh_hlod():
        main()
