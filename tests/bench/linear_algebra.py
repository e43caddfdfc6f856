"""Times JAX's factorisations and solves on hlod and on XLA, and prints XLA's time over hlod's.

    linear_algebra.py [--only cholesky,svd] [--type float32] [--sizes 3,1000x8,500]

A size such as 1000x8 is a batch. A small problem runs many times in a loop, so that the time is
not that of JAX's dispatch.
"""

import argparse
import os
import time

os.environ |= {"JAX_PLATFORMS": "hlod,cpu", "JAX_ENABLE_X64": "1"}

import fresh  # noqa: F401
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

PROBLEMS = {
    "cholesky": jnp.linalg.cholesky,
    "solve": lambda a: jnp.linalg.solve(a, a[..., :1]),
    "inv": jnp.linalg.inv,
    "tridiagonal": lambda a: lax.linalg.tridiagonal_solve(
        a[..., 0, :], a[..., 1, :] + 4, a[..., 0, :], a[..., :1]
    ),
    "qr": lambda a: sum(jnp.linalg.qr(a)),
    "eigh": lambda a: jnp.linalg.eigh(a).eigenvectors,
    "svd": lambda a: sum(jnp.linalg.svd(a)[::2]),
}


def best_time(function, a, clock):
    function(a).block_until_ready()
    times = []
    while len(times) < 4 or sum(times) < 0.25:
        start = clock()
        function(a).block_until_ready()
        times.append(clock() - start)
    return min(times)


def ratio(problem, dtype, size, clock):
    *batch, n = map(int, size.split("x"))
    real, imaginary = np.random.default_rng(0).standard_normal((2, *batch, n, n))
    a = real + 1j * imaginary if dtype.kind == "c" else real
    a = (a @ a.conj().mT / n + np.eye(n)).astype(dtype)
    steps = min(200, 3_000_000 // (a.size * (n + 20)))

    def repeated(a):
        return lax.fori_loop(0, steps, lambda _, a: a + 1e-9 * problem(a).ravel()[-1], a)

    function = jax.jit(repeated if steps > 1 else problem)
    ours, xlas = (
        best_time(function, jax.device_put(a, jax.devices(name)[0]), clock)
        for name in ("hlod", "cpu")
    )
    return xlas / ours


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(PROBLEMS))
    parser.add_argument("--type", type=np.dtype, default="float32")
    parser.add_argument("--sizes", default="3,8,24,1000x3,300x8,100,500,1500")
    parser.add_argument("--cpu-time", action="store_true", help="for one core of a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    sizes = options.sizes.split(",")
    print("| |", " | ".join(sizes), "|\n" + "|---" * (len(sizes) + 1) + "|")
    for name in options.only.split(","):
        ratios = (ratio(PROBLEMS[name], options.type, size, clock) for size in sizes)
        print(f"| {name} |", " | ".join(f"{r:.1f}" for r in ratios), "|", flush=True)


if __name__ == "__main__":
    main()
