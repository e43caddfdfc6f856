"""The GPU target, under the simulator. With HLOD_TEST_GPU=1 the same tests use a real GPU."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import pytest

from cuda_cases import CASES, arguments, centred, module_of, turns
from cuda_tools import (
    GPU,
    IS_REAL,
    PTXAS,
    kernels_of,
    needs_ptxas,
    on_gpu,
    simulated,
    work_of,
    write_case,
)
from small_modules import ADD, counting

ALL_REDUCE = """HloModule m
sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
ENTRY e {
  x = f32[6] parameter(0)
  square = f32[6] multiply(x, x)
  ROOT all = f32[6] all-reduce(square), replica_groups={}, to_apply=sum
}"""


@pytest.fixture
def hlod(hlod, monkeypatch):
    for name, value in GPU.items():
        monkeypatch.setenv(name, value)
    return hlod


@pytest.mark.parametrize("name", CASES)
def test_results_have_the_bits_of_the_cpus(hlod, name):
    function, types = CASES[name]
    arrays = arguments(types)
    module = module_of(function, arrays)
    expected = hlod.compile(module, level="eager").run(*arrays)
    # A GPU has time for more, and for the runs that capture and replay graphs.
    others = [("eager", "cuda"), ("2", "cuda:sm_80"), ("2", "cuda:fast")] if IS_REAL else []
    for level, target in [("2", "cuda"), *others]:
        executable = hlod.compile(module, level=level, target=target)
        for _ in range(3 if IS_REAL else 1):
            for got, wanted in zip(executable.run(*arrays), expected, strict=True):
                np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("level", ["eager", "2"])
def test_functions_agree_with_the_cpus_over_their_whole_range(hlod, level):
    def functions(x, y):
        shared = [jnp.exp, jnp.log, jnp.tanh, jnp.log1p, jnp.round, jnp.sqrt]
        return [f(z) for f in shared for z in (x, y)], jnp.sin(x), jnp.cos(x), jnp.tan(x), x**1.5

    bits = np.random.default_rng(0).integers(2**32, size=1000, dtype=np.uint32)
    edges = np.array([0, -0.0, np.inf, -np.inf, np.nan, 1, 2.5, 1e-40], np.float32)
    x = np.concatenate([bits.view(np.float32), edges, np.linspace(-9, 9, 200, dtype=np.float32)])
    with np.errstate(invalid="ignore"):
        arrays = [x, x.astype(np.float64)]
    module = module_of(functions, arrays)
    expected = hlod.compile(module, level="eager").run(*arrays)
    actual = hlod.compile(module, level=level, target="cuda").run(*arrays)
    for got, wanted in zip(actual, expected, strict=True):
        limits = np.finfo(got.dtype)
        np.testing.assert_allclose(got, wanted, rtol=4 * limits.eps, atol=limits.tiny)


def test_narrow_types_and_ragged_dots_stay_on_the_gpu(hlod, box):
    module = """HloModule m ENTRY e {
      x = f32[2,9,5] parameter(0)  w = f32[4,2,5,9] parameter(1)  sizes = s32[2,4] parameter(2)
      rows = f32[2,9,9] ragged-dot(x, w, sizes), lhs_batch_dims={0}, rhs_batch_dims={1},
        lhs_contracting_dims={2}, rhs_contracting_dims={2}, lhs_ragged_dims={1}, rhs_group_dims={0}
      terms = f32[4,2,5,9] ragged-dot(x, rows, sizes), lhs_batch_dims={0}, rhs_batch_dims={0},
        lhs_contracting_dims={1}, rhs_contracting_dims={1}, lhs_ragged_dims={1}
      f4 = f4e2m1fn[2,9,9] convert(rows)  f8 = f8e8m0fnu[2,9,9] convert(f4)
      s2 = s2[2,9,9] convert(f8)
      ROOT all = (f32[2,9,9], f32[4,2,5,9], f4e2m1fn[2,9,9], f8e8m0fnu[2,9,9], s2[2,9,9])
        tuple(rows, terms, f4, f8, s2) }"""
    arrays = arguments("f32[2,9,5] f32[4,2,5,9] s32[2,4]<4")
    actual = hlod.compile(module, target="cuda").run(*arrays)
    for got, wanted in zip(actual, hlod.compile(module).run(*arrays), strict=True):
        np.testing.assert_array_equal(got.astype("f4"), wanted.astype("f4"))
    assert "on the host" not in {
        each["kind"] for each in kernels_of(box, box.write("m.hlo", module))
    }


def test_a_sum_by_scatter_has_the_order_of_the_cpus(hlod):
    function, types = CASES["segment sum"]
    x, to = arguments(types)
    x = np.random.default_rng(0).standard_normal(x.shape, np.float32)
    module = module_of(function, [x, to])
    [actual] = hlod.compile(module, target="cuda").run(x, to)
    assert actual.tobytes() == hlod.compile(module).run(x, to)[0].tobytes()


def test_an_op_with_no_device_version_runs_on_the_host_and_inspect_says_so(box):
    def factor(x):
        return jnp.linalg.cholesky(x @ x.T + jnp.eye(4)) + 1

    module = write_case(box, factor, "f32[4,4]")
    assert "on the host" in {kernel["kind"] for kernel in kernels_of(box, module)}
    flags = ["--target", "cuda", "--inputs", "case.npz", "--outputs", "out.npz"]
    box.run("hloc", "run", module, *flags, **on_gpu(box))
    [x] = arguments("f32[4,4]")
    expected = np.linalg.cholesky(x @ x.T + np.eye(4)) + 1
    np.testing.assert_allclose(np.load(box.folder / "out.npz")["arr_0"], expected, atol=1e-4)


def test_replicas_exchange(hlod):
    inputs = [[counting(6) + replica] for replica in range(3)]
    results = hlod.compile(ALL_REDUCE, target="cuda", replicas=3).run_replicas(inputs)
    for [result] in results:
        np.testing.assert_array_equal(result, sum(x * x for [x] in inputs))


def test_arrays_stay_on_the_gpu_and_can_be_donated(hlod):
    add = hlod.compile(ADD, target="cuda")
    x, one = counting(2, 3), hlod.to_gpu(np.ones((2, 3), np.float32))
    first = total = hlod.to_gpu(x)
    for _ in range(5):
        [total] = add.run_on_gpu(total, one, donate=[0])
    np.testing.assert_array_equal(np.asarray(total), x + 5)
    for wrong, complaint in [
        (first, "has been donated"),
        (x, "argument 0 is not on the GPU"),
        (hlod.to_gpu(x.T), r"argument 0 is f32\[3,2\], but the module takes f32\[2,3\]"),
    ]:
        with pytest.raises(hlod.Error, match=complaint):
            add.run_on_gpu(wrong, one)
    with pytest.raises(hlod.Error, match="on the GPU, but the executable is for cpu"):
        hlod.compile(ADD).run_on_gpu(one, one)


def test_threads_share_an_executable(hlod):
    function, types = CASES["heads"]
    q, k = arguments(types)
    executable = hlod.compile(module_of(function, [q, k]), target="cuda")
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda scale: executable.run(q * scale, k)[0], range(12)))
    for scale, result in enumerate(results):
        np.testing.assert_array_equal(result, np.einsum("bqhd,bkhd->bhqk", q * scale, k))


def test_jax_trains_on_the_gpu(box):
    script = """
import jax, jax.numpy as jnp, numpy as np
from functools import partial

@partial(jax.jit, donate_argnums=0)
def step(w, x):
    loss, gradient = jax.value_and_grad(lambda w: ((jnp.tanh(x @ w) - 0.5) ** 2).mean())(w)
    return w - gradient, loss

def train(device):
    with jax.default_device(device):
        w = jnp.zeros((64, 48))
        x = jax.random.uniform(jax.random.key(0), (64, 64))
        for _ in range(4):
            w, loss = step(w, x)
        return np.asarray(w.block_until_ready().T), float(loss)

assert jax.default_backend() == "hlod"
for ours, theirs in zip(train(jax.devices()[0]), train(jax.devices("cpu")[0])):
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)
strided = np.arange(12).reshape(3, 4).T
np.testing.assert_array_equal(jax.device_put(strided) + 1, strided + 1)
"""
    log = box.folder / "work.log"
    options = on_gpu(box, TARGET="cuda", SIMULATOR_LOG=log)
    box.python(script, env=options["env"] | {"JAX_PLATFORMS": "hlod"})
    assert IS_REAL or "product" in log.read_text().split()


def test_compiling_and_saving_need_no_gpu(box):
    script = "import hlod, pathlib\n"
    script += "hlod.compile(pathlib.Path('add.hlo'), target='cuda:sm_80').save('add.hlox')"
    box.python(script, env=box.env | {"CUDA_VISIBLE_DEVICES": ""})
    assert box.json("hloc", "compile", "add.hlo", "--target", "cuda:sm_80")["cache"] == "hit"
    box.run("hloc", "run", "add.hlox", "--inputs", "in.npz", "--outputs", "out.npz", **on_gpu(box))
    np.testing.assert_array_equal(np.load(box.folder / "out.npz")["arr_0"], counting(2, 3) * 1.5)

    done = box.run(
        "hloc",
        "run",
        "add.hlox",
        "--inputs",
        "in.npz",
        code=3,
        env=box.env | {"CUDA_VISIBLE_DEVICES": ""},
    )
    assert re.search("cannot load NVIDIA's driver|driver finds no GPU", done.stderr)


def test_without_ptxas_the_driver_compiles_the_ptx(sandbox):
    sandbox.env["HLOD_PTXAS"] = "none"
    np.savez(sandbox.folder / "in.npz", counting(2, 3), counting(2, 3))
    sandbox.run(
        "hloc", "compile", sandbox.write("add.hlo", ADD), "--target", "cuda:sm_80", "-o", "add.hlox"
    )
    assert b"\x7fELF" not in (sandbox.folder / "add.hlox").read_bytes()
    sandbox.run(
        "hloc", "run", "add.hlox", "--inputs", "in.npz", "--outputs", "out.npz", **on_gpu(sandbox)
    )
    np.testing.assert_array_equal(np.load(sandbox.folder / "out.npz")["arr_0"], counting(2, 3) * 2)


def test_a_dump_shows_the_loop_of_a_sort_which_has_no_flag(box):
    module = write_case(box, lambda x: x.sort(), "f32[4,100]")
    box.run("hloc", "compile", module, "--target", "cuda:sm_90", "--dump", "dump", "-o", "x.hlox")
    [plan] = (box.folder / "dump").glob("*-lower.plan")
    assert "loop of 28 trips" in plan.read_text()


@needs_ptxas
def test_a_softmax_is_one_cubin_with_vector_loads_and_no_spills(box):
    module = write_case(box, centred, "f32[512,1024]")
    box.run("hloc", "compile", module, "--target", "cuda:sm_90", "--dump", "dump", "-o", "x.hlox")
    assert (box.folder / "x.hlox").read_bytes().count(b"\x7fELF") == 1
    [ptx] = (box.folder / "dump").glob("*.ptx")
    assert "ld.global.v4.f32" in ptx.read_text()
    assert "shfl.sync" in ptx.read_text()
    command = [PTXAS, "-arch=sm_90", "-v", ptx, "-o", box.folder / "x.cubin"]
    assert (
        " 0 bytes spill stores"
        in subprocess.run(command, capture_output=True, text=True, check=True).stderr
    )


@simulated
@pytest.mark.parametrize(
    ("target", "settings", "code", "complaint"),
    [
        ("cuda", {"SIMULATED_GPUS": 0}, 3, "NVIDIA's driver finds no GPU"),
        ("cuda", {"SIMULATED_ARCHITECTURE": 75}, 3, "is sm_75, and hlod needs sm_80 or later"),
        ("cuda:sm_90", {"SIMULATED_ARCHITECTURE": 86}, 1, "for cuda:sm_90, but GPU 0 .* is sm_86"),
        (
            "cuda",
            {"SIMULATED_BYTES": 1024},
            3,
            "out of memory on GPU 0 .* 512 B more .* of its 1.0 KiB",
        ),
        ("cuda", {"CUDA_DEVICE": 2}, 2, "HLOD_CUDA_DEVICE is 2, but the GPUs are 0 to 0"),
        ("cuda", {"CUDA_DEVICE": "x"}, 2, "HLOD_CUDA_DEVICE is 'x'"),
        ("cuda:sm_70", {}, 2, "there is no target 'cuda:sm_70'.*cuda:sm_80"),
    ],
)
def test_a_machine_that_cannot_run_it_says_why(box, target, settings, code, complaint):
    command = ["hloc", "run", "add.hlo", "--inputs", "in.npz", "--target", target]
    assert re.search(complaint, box.run(*command, code=code, **on_gpu(box, **settings)).stderr)


@simulated
def test_cuda_is_the_gpu_at_hand_and_local_rank_picks_it(box):
    for architecture, target in [(86, "cuda:sm_80"), (100, "cuda:sm_90")]:
        options = on_gpu(box, SIMULATED_ARCHITECTURE=architecture)
        assert (
            box.json("hloc", "compile", "add.hlo", "--target", "cuda", **options)["target"]
            == target
        )
    for name in (
        "SLURM_LOCALID",
        "LOCAL_RANK",
        "PJRT_LOCAL_PROCESS_RANK",
        "OMPI_COMM_WORLD_LOCAL_RANK",
    ):
        variables = {"SLURM_LOCALID": "0", name: "6"}
        script = f"import os, hlod; os.environ.update({variables}); hlod.to_gpu([1])"
        assert work_of(box, script, SIMULATED_GPUS=4)[0] == "open 2"


@simulated
def test_repeated_runs_are_one_graph_each_and_move_nothing(box):
    write_case(box, *CASES["heads"])
    script = """
import hlod, numpy, pathlib
executable = hlod.compile(pathlib.Path("case.pb"), target="cuda", level="eager")
arrays = [hlod.to_gpu(array) for array in numpy.load("case.npz").values()]
for _ in range(8):
    results = executable.run_on_gpu(*arrays)
"""
    work = work_of(box, script)
    assert work[work.index("graph") :].count("graph") == 6
    assert set(work[work.index("graph") :]) <= {"graph", "capture", "wait"}


@simulated
@pytest.mark.parametrize(
    ("function", "types", "level", "launches"),
    [
        (centred, "f32[130,64]", "2", 1),
        (centred, "f32[130,64]", "eager", 4),
        (turns(50), "s32[9]", "2", 1),
    ],
)
def test_launches(box, function, types, level, launches):
    command = ["hloc", "run", write_case(box, function, types), "--inputs", "case.npz"]
    assert work_of(box, None, *command, "--target", "cuda", "-O", level).count("launch") == launches


@simulated
def test_a_forked_child_is_told_to_spawn(box):
    script = """
import os, hlod
hlod.to_gpu([1])
if os.fork() == 0:
    hlod.to_gpu([1])
os.wait()
"""
    assert "CUDA does not survive a fork" in box.python(script, **on_gpu(box)).stderr
