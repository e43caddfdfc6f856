"""Ten times the module costs about ten times the compile work and the scratch memory.

Work is the processor's instructions, LLVM's too, as callgrind counts them. Unlike time, that is the
same on every run.
"""

import math
import re

import pytest

from conftest import BUILD
from graph_shapes import SHAPES

# The passes are cheap, and show their growth only on large modules. LLVM is neither.
SIZES = {"eager": (150, 1500), "2": (50, 500)}
MOST_GROWTH = 15


def measure(sandbox, level):
    """Gives the instructions and the scratch bytes, by shape and then size."""
    cases = [(name, size) for name in SHAPES for size in SIZES[level]]
    files = [sandbox.write(f"{name}-{size}.hlo", SHAPES[name](size)) for name, size in cases]
    flags = ["--zero-before=compile_one", "--dump-after=compile_one", "--callgrind-out-file=counts"]
    command = ["valgrind", "--tool=callgrind", *flags, BUILD / "tests/compile_each", level, *files]
    # One thread, since the others would spin for as long as they wait.
    done = sandbox.run("/usr/bin/env", "HLOD_THREADS=1", *command, timeout=900)
    costs = {name: [] for name in SHAPES}
    for number, ((name, _), scratch) in enumerate(zip(cases, done.stdout.split(), strict=True), 1):
        counts = (sandbox.folder / f"counts.{number}").read_text()
        costs[name].append((int(re.search(r"^totals: (\d+)", counts, re.M)[1]), int(scratch)))
    return costs


def largest_array_bytes(module):
    shapes = re.findall(r"(?:f32\[|tensor<)([\d,]+)", module)
    return max(4 * math.prod(map(int, dims.split(","))) for dims in shapes)


@pytest.mark.parametrize("level", SIZES)
def test_work_and_scratch_grow_as_the_module_does(sandbox, level):
    too_fast = {}
    for name, ((work, scratch), (more_work, more_scratch)) in measure(sandbox, level).items():
        # A small module may fit in one kernel and need no scratch, where a larger needs an array.
        one_array = largest_array_bytes(SHAPES[name](SIZES[level][0]))
        growth = more_work / work, more_scratch / max(scratch, one_array)
        print(f"{name}: work grows {growth[0]:.1f} times, and scratch {growth[1]:.1f}")
        if max(growth) > MOST_GROWTH:
            too_fast[name] = growth
    assert not too_fast
