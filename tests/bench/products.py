"""Times large matrix products, as shares of the peak rate that the processor shows in the same run.

The peak is a loop of nothing but one instruction, on every core. A type that the target has no
instruction for is set against the peak of f32.
"""

import argparse
import ctypes
import os
import subprocess
import tempfile
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
from fresh import fresh_hlod

SIZE, STEPS, CHAINS = 1536, 2_000_000, 12
# Each row has the factors' type, the result's, the instruction, its flag, and its terms in 32 bits.
TYPES = {
    "f32": (np.float32, "f32", "vfmadd231ps", "fma", 1),
    "f64": (np.float64, "f64", "vfmadd231pd", "fma", 0.5),
    "bf16": (ml_dtypes.bfloat16, "f32", "vdpbf16ps", "avx512_bf16", 2),
    "s8": (np.int8, "s32", "vpdpbusd", "avx512_vnni", 4),
}


def peak_loop(instruction, register, folder):
    body = "".join(
        f"{instruction} %{register}15, %{register}15, %{register}{i};" for i in range(CHAINS)
    )
    text = f".globl spin; spin: vzeroall; 1: {body} dec %rdi; jnz 1b; vzeroupper; ret\n"
    path = Path(folder, f"{instruction}.so")
    command = ["cc", "-shared", "-xassembler", "-Wa,--noexecstack", "-", "-o", path]
    subprocess.run(command, input=text, text=True, check=True)
    return ctypes.CDLL(path).spin


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cpu")
    target = parser.parse_args().target
    flags, cores = Path("/proc/cpuinfo").read_text().split(), len(os.sched_getaffinity(0))
    print("type   billions of operations a second: peak   hlod  share")
    with (
        fresh_hlod() as hlod,
        tempfile.TemporaryDirectory() as folder,
        ThreadPoolExecutor() as pool,
    ):
        for name, (dtype, result, instruction, flag, terms) in TYPES.items():
            shape = f"[{SIZE},{SIZE}]"
            executable = hlod.compile(
                f"HloModule m ENTRY e {{ x = {name}{shape} parameter(0) "
                f"w = {name}{shape} parameter(1) y = {result}{shape} dot(x, w), "
                "lhs_contracting_dims={1}, rhs_contracting_dims={1} }",
                target=target,
                fixed=[1],
            )
            is_wide = executable.target == "cpu:avx512"
            if flag not in flags or (flag != "fma" and not is_wide):
                instruction, terms = "vfmadd231ps", 1
            spin = peak_loop(instruction, "zmm" if is_wide else "ymm", folder)
            x = np.random.default_rng(0).integers(-9, 9, (SIZE, SIZE)).astype(dtype)
            calls = (
                lambda spin=spin: list(pool.map(spin, [STEPS] * cores)),
                lambda bound=executable.bind(x), x=x: bound.run(x),  # noqa: B008
            )
            times = np.min(
                [[timeit.timeit(call, number=1) for call in calls] for _ in range(25)], 0
            )
            work = cores * STEPS * CHAINS * (16 if is_wide else 8) * terms, SIZE**3
            peak, ours = 2e-9 * np.array(work) / times
            print(f"{name:38}{peak:7.0f}{ours:7.0f}{ours / peak:7.2f}", flush=True)


if __name__ == "__main__":
    main()
