"""The examples, and the shared library that the one in C links."""

import re
import shutil
import sys

import numpy as np

from conftest import BUILD, ROOT


def test_the_trained_classifier_tells_the_spirals_apart(sandbox):
    examples = ROOT / "examples"
    sandbox.run(sys.executable, examples / "train.py", "in.npz")
    report = sandbox.json("hloc", "run", examples / "predict.hlo", "--inputs", "in.npz")
    np.testing.assert_allclose(report["results"][0]["values"], np.eye(3), atol=0.05)


def test_a_c_program_compiles_and_runs_a_module(sandbox):
    assert sandbox.run(BUILD / "tests" / "saxpy").stdout == "12 24 36 48\n"


def test_the_library_exports_its_header_and_the_plugin_alone(sandbox):
    library = BUILD / "lib" / "libhlod.so"
    symbols = sandbox.run(shutil.which("nm"), "--dynamic", "--defined-only", library).stdout
    exported = set(re.findall(r" [^A] (\w+)", symbols))
    declared = set(
        re.findall(r"(?<!typedef void )(hlod_\w+)\(", (ROOT / "sdk" / "c" / "hlod.h").read_text())
    )
    assert exported == declared | {
        "GetPjrtApi",
        "hlod_pjrt_await_all_runs",
        "hlod_pjrt_await_own_runs",
        "hlod_pjrt_compile_begins",
        "hlod_pjrt_compile_ends",
        "hlod_pjrt_find_shardings",
        "hlod_pjrt_serve_python_callbacks",
        "hlod_pjrt_set_callback_hook",
    }

    needed = sandbox.run(shutil.which("ldd"), library).stdout
    assert not re.search("LLVM|grpc|sqlite", needed)
