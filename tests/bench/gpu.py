"""Times the programs on a GPU, beside JAX's CUDA backend. A ratio above 1 means that hlod wins.

Each side runs in two modes. `exact` is hlod's `cuda` against JAX's highest precision, and `fast` is
`cuda:fast` against JAX's default, which both multiply in TF32. Arrays stay on the GPU.
"""

import argparse
import contextlib
import os
import re
import statistics
import sys

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import fresh  # noqa: F401
import jax
from peers import arrays, best_of_turns, disagreement, hlo_of, lowered, milliseconds
from programs import NEEDS_X64, PROGRAMS

import hlod

MODES = {"exact": ("cuda", "highest"), "fast": ("cuda:fast", "default")}


def measure(function, arguments, mode):
    """Gives JAX's and hlod's compile times, their run times, and how the results differ."""
    target, precision = MODES[mode]
    with jax.default_matmul_precision(precision):
        their_compile, theirs = milliseconds(lowered(function, arguments).compile)
    module = hlo_of(function, arguments)
    our_compile, ours = milliseconds(lambda: hlod.compile(module, target=target, cache=False))
    their_inputs = jax.device_put(arguments)
    our_inputs = [hlod.to_gpu(array) for array in arrays(arguments)]

    def run_theirs():
        results = theirs(*their_inputs)
        jax.tree.leaves(results)[-1].block_until_ready()
        return results

    def run_ours():
        results = ours.run_on_gpu(*our_inputs)
        results[-1].wait()
        return results

    # Two sides that round to TF32 in their own ways can differ by more than a test allows.
    wrong = disagreement(arrays(run_ours()), arrays(run_theirs()))
    times = best_of_turns(run_theirs, run_ours, seconds=0.05)
    return their_compile, our_compile, *times, wrong if mode == "exact" else None


def compare(programs, modes):
    """Prints a table for each mode, and says whether all results agree."""
    all_agree = True
    for mode in modes:
        measure(
            lambda x: jax.numpy.tanh(x @ x), (jax.numpy.eye(300),), mode
        )  # Loads the libraries.
        print(f"{mode + ', ms':26}compile JAX    hlod  ratio   run JAX     hlod  ratio")
        ratios = []
        for name, build in programs.items():
            with jax.enable_x64() if name in NEEDS_X64 else contextlib.nullcontext():
                *times, wrong = measure(*build(), mode)
            ratios.append((times[0] / times[1], times[2] / times[3]))
            compiles = f"{times[0]:11.0f}{times[1]:8.0f}{ratios[-1][0]:7.1f}"
            runs = f"{times[2]:10.3f}{times[3]:9.3f}{ratios[-1][1]:7.2f}"
            print(f"{name:26}{compiles}{runs}  {wrong or ''}", flush=True)
            all_agree &= not wrong
        compiles, runs = map(statistics.geometric_mean, zip(*ratios, strict=True))
        print(f"{'geometric mean':45}{compiles:7.1f}{runs:26.2f}\n")
    return all_agree


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the programs whose names match this")
    parser.add_argument("--mode", choices=MODES, help="both by default")
    options = parser.parse_args()
    if jax.default_backend() != "gpu":
        sys.exit("JAX has no GPU here; the peer needs `pip install 'jax[cuda13]'`")
    print(f"{jax.devices()[0].device_kind}, {os.cpu_count()} cores, JAX {jax.__version__}\n")
    chosen = {name: build for name, build in PROGRAMS.items() if re.search(options.only, name)}
    sys.exit(not compare(chosen, [options.mode] if options.mode else MODES))
