"""Runs things on a GPU: the simulator, or with HLOD_TEST_GPU=1 a real one."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from cuda_cases import arguments, module_of

IS_REAL = os.environ.get("HLOD_TEST_GPU") == "1"
GPU = {} if IS_REAL else {"HLOD_CUDA_SIMULATE": "1"}
CUDA_HOME = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
PTXAS = shutil.which("ptxas", path=f"{os.environ['PATH']}:{CUDA_HOME}/bin")

simulated = pytest.mark.skipif(IS_REAL, reason="it sets up or watches the simulator")
needs_ptxas = pytest.mark.skipif(not PTXAS, reason="ptxas is not installed")


def on_gpu(box, **settings):
    return {"env": box.env | GPU | {f"HLOD_{name}": str(value) for name, value in settings.items()}}


def write_case(box, function, types):
    arrays = arguments(types)
    np.savez(box.folder / "case.npz", *arrays)
    return box.write("case.pb", module_of(function, arrays))


def kernels_of(box, module, *flags):
    return box.json("hloc", "inspect", module, "--target", "cuda:sm_90", *flags)["kernels"]


def work_of(box, script, *command, **settings):
    """What the simulator is asked to do, a line for each piece."""
    log = box.folder / "work.log"
    log.write_text("")
    box.run(
        *command or (sys.executable, "-c", script), **on_gpu(box, SIMULATOR_LOG=log, **settings)
    )
    return log.read_text().splitlines()


def run_case(box, module, target="cuda", **settings):
    """Runs a module on the case's arguments. Returns its results, and the simulator's work."""
    flags = ["--target", target, "--inputs", "case.npz", "--outputs", "out.npz"]
    work = work_of(box, None, "hloc", "run", module, *flags, **settings)
    return list(np.load(box.folder / "out.npz").values()), work
