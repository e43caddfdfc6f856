"""How the GPU target finds NVIDIA's libraries, what it asks of them, and what it does without."""

import shutil
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cuda_cases import CASES, convolve, module_of
from cuda_tools import CUDA_HOME, IS_REAL, kernels_of, on_gpu, run_case, simulated, write_case

ROOT = Path(__file__).parents[3]

TRANSFORMS = {
    "complex": (lambda x: (jnp.fft.fft(x), jnp.fft.ifft(x, axis=0)), "c64[6,20]"),
    "middle": (lambda x: (jnp.fft.fft2(x), jnp.fft.ifftn(x)), "c64[3,14,5]"),
    "real": (lambda x: jnp.fft.rfft2(x), "f64[6,20]"),
    "real inverse": (lambda x: jnp.fft.irfft(x * (1 + 2j)), "c64[3,9]"),
    "odd": (lambda x: jnp.fft.irfft(jnp.fft.rfft(x), 15), "f32[2,15]"),
}


@simulated
@pytest.mark.skipif(not (CUDA_HOME / "include/cuda.h").exists(), reason="CUDA is not installed")
def test_declarations_agree_with_nvidias_headers():
    # Among NVIDIA's wheels, cuDNN and NCCL have folders of their own.
    folders = [CUDA_HOME, CUDA_HOME.parent / "cudnn", CUDA_HOME.parent / "nccl"]
    flags = [f"-isystem{folder}/include" for folder in folders]
    source = ROOT / "tests/cuda/headers_test.cc"
    command = ["c++", "-std=c++20", "-fsyntax-only", "-include", "cublasLt.h", f"-I{ROOT}"]
    subprocess.run([*command, *flags, source], check=True)


@pytest.mark.parametrize("library", ["", "none"])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_use_cufft_or_else_the_host(box, name, library):
    module = write_case(box, *TRANSFORMS[name])
    expected, _ = run_case(box, module, "cpu")
    actual, work = run_case(box, module, CUFFT=library)
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-4)
    if not IS_REAL:
        assert ("fft" in work) == (library != "none")
        assert (work.count("download") == len(actual)) == (library != "none")


@simulated
@pytest.mark.parametrize("name", ["padded convolution", "groups", "convolution along a line"])
def test_convolutions_use_cudnn_or_else_patches(box, name):
    function, types = CASES[name]
    module = write_case(box, function, types.replace("bf16", "f32"))
    [direct], work = run_case(box, module)
    assert (work.count("convolution"), work.count("product")) == (1, 0)
    [by_patches], work = run_case(box, module, CUDNN="none")
    assert (work.count("convolution"), work.count("product")) == (0, 1)
    np.testing.assert_array_equal(direct, by_patches)


@pytest.mark.parametrize(
    ("function", "types", "work"),
    [
        (*CASES["bias"], ["1 of [70,50] by [50,90] with a bias"]),
        (jnp.matmul, "f16[70,50] f16[50,90]", ["1 of [70,50] by [50,90] in f16"]),
    ],
)
def test_a_bias_or_a_narrowing_is_the_products_epilogue(box, function, types, work):
    assert [each["work"] for each in kernels_of(box, write_case(box, function, types))] == work


def test_a_product_that_is_rounded_anyway_is_stored_narrow(box):
    module = write_case(box, lambda x, w: jnp.tanh(x @ w), "bf16[128,64] bf16[64,128]")
    found = box.json("hloc", "inspect", module, "--target", "cuda:sm_90")
    assert found["memory_bytes"]["scratch"] == 2 * 128 * 128


def test_a_product_that_may_use_tf32_shares_nothing_with_one_that_may_not(box):
    def both(a, b, x, y, bias):
        return a.astype("f4") @ b.astype("f4") + bias, x @ y + bias

    module = write_case(box, both, "bf16[64,64] f16[64,64] f32[64,64] f32[64,64] f32[64]")
    narrow, x = np.zeros((64, 64), np.float16), np.full((64, 64), 1 + 2**-12, np.float32)
    arrays = narrow.astype(jnp.bfloat16), narrow, x, np.eye(64, dtype="f4"), np.zeros(64, "f4")
    np.savez(box.folder / "case.npz", *arrays)
    [_, result], _ = run_case(box, module)
    np.testing.assert_array_equal(result, x)


def test_a_large_image_gets_its_patches_a_few_rows_at_a_time(box):
    types = [jax.ShapeDtypeStruct(dims, "f4") for dims in [(1, 1024, 1024, 64), (3, 3, 64, 64)]]
    module = box.write("m.pb", module_of(convolve(), types))
    found = box.json("hloc", "inspect", module, "--target", "cuda:sm_90")
    assert found["memory_bytes"]["scratch"] < 300 << 20


@pytest.mark.parametrize("form", ["text", "proto", "mlir", "bytecode"])
def test_a_stated_precision_rules_out_tf32(box, form):
    x = np.full((64, 64), 1 + 2**-12, np.float32)
    np.savez(box.folder / "case.npz", x, np.eye(64, dtype=np.float32))
    for precision, is_exact in [(None, False), ("highest", True), ("F32_F32_F32", True)]:
        traced = jax.jit(lambda a, b, p=precision: jnp.matmul(a, b, precision=p)).trace(x, x)
        lowered = traced.lower(lowering_platforms=("cuda",))
        module = {
            "text": lowered.as_text("hlo"),
            "proto": lowered.compiler_ir("hlo").as_serialized_hlo_module_proto(),
            "mlir": lowered.as_text(),
            "bytecode": jax.export.export(
                jax.jit(lambda a, b, p=precision: jnp.matmul(a, b, precision=p)), platforms=["cuda"]
            )(x, x).mlir_module_serialized,
        }[form]
        [result], _ = run_case(box, box.write("module", module), "cuda:fast")
        if is_exact or not IS_REAL:  # A real library is free not to round.
            assert np.array_equal(result, x) == is_exact


@simulated
@pytest.mark.parametrize(("driver", "chosen"), [(12_080, "12"), (13_000, "13")])
def test_the_library_is_the_wheel_that_suits_the_driver(box, driver, chosen):
    site = box.folder / "site-packages"
    simulator = box.bin.parent / "lib/libhlod_cuda_simulator.so"
    for file in ("cu13/lib/libcublasLt.so.13", "cublas/lib/libcublasLt.so.12"):
        (site / "nvidia" / file).parent.mkdir(parents=True)
        wanted = file.endswith(chosen)
        # The other one loads too, and has none of the functions.
        (site / "nvidia" / file).symlink_to(
            simulator if wanted else box.bin.parent / "lib/libhlod.so"
        )
    shutil.copy(simulator, site / "framework.so")
    write_case(box, *CASES["product"])
    script = f"""
import ctypes, hlod, numpy, pathlib
ctypes.CDLL("{site}/framework.so")
a, b = numpy.load("case.npz").values()
[product] = hlod.compile(pathlib.Path("case.pb"), target="cuda").run(a, b)
numpy.testing.assert_array_equal(product, a @ b)
"""
    box.python(script, **on_gpu(box, CUDA_SIMULATE="driver", SIMULATED_DRIVER=driver))
