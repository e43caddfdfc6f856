"""Queued work, memory, and several GPUs, mostly through JAX."""

import socket
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cuda_cases import module_of
from cuda_tools import IS_REAL, kernels_of, on_gpu, run_case, simulated, work_of, write_case

SHARDED_STEP = """
from jax.sharding import NamedSharding, PartitionSpec as P
mesh = jax.sharding.Mesh(jax.devices(), "x")
random = np.random.default_rng(0)
w, x = random.standard_normal((2, 64, 64), np.float32) / 8

def step(w, x):
    return w - jax.grad(lambda w: (jnp.tanh(x @ w) ** 2).mean())(w)

def place(array, spec):
    return jax.make_array_from_callback(array.shape, NamedSharding(mesh, spec), array.__getitem__)

expected, cut = w, place(w, P("x"))
for _ in range(3):
    cut = jax.jit(step, donate_argnums=0, out_shardings=cut.sharding)(cut, place(x, P("x")))
    y = np.tanh(x @ expected)
    expected = expected - x.T @ (2 * y * (1 - y**2)) / y.size
for shard in cut.addressable_shards:
    np.testing.assert_allclose(shard.data, expected[shard.index], atol=1e-5)
"""


def under_jax(box, script, **settings):
    """Returns the simulator's work."""
    prelude = "import os; os.environ['JAX_PLATFORMS'] = 'hlod'\n"
    prelude += "import pathlib, jax, jax.numpy as jnp, numpy as np, pytest\n"
    return work_of(box, prelude + textwrap.dedent(script), TARGET="cuda", **settings)


@simulated
def test_an_upload_from_pinned_memory_has_read_it_when_it_returns(box):
    script = f"""
import ctypes, hlod, numpy
array = numpy.ones(1000)
driver = ctypes.CDLL("{box.bin.parent}/lib/libhlod_cuda_simulator.so")
driver.cuMemHostRegister_v2(ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes), 0)
uploaded = hlod.to_gpu(array)
array[:] = 0
assert numpy.asarray(uploaded).all()
"""
    box.python(script, **on_gpu(box))


@simulated
def test_a_ready_event_returns_at_once_and_carries_the_gpus_error(box):
    script = """
    x = jax.device_put(np.ones(8, np.float32))
    double = jax.jit(lambda x: x * 2)
    double(x).block_until_ready()
    pathlib.Path("pause").touch()
    y = double(x)
    assert not y.is_ready()
    pathlib.Path("fault").touch()
    pathlib.Path("pause").unlink()
    with pytest.raises(jax.errors.JaxRuntimeError, match="a simulated fault"):
        y.block_until_ready()
    """
    under_jax(box, script, SIMULATED_PAUSE="pause", SIMULATED_FAULT="fault")


@simulated
def test_a_want_of_memory_is_resource_exhausted_and_passes(box):
    script = """
    for make in (np.ones, jnp.ones):
        with pytest.raises(Exception, match="RESOURCE_EXHAUSTED.*out of memory on GPU 0"):
            jax.device_put(make(1 << 20, np.float32)).block_until_ready()
    assert jnp.ones(100).sum() == 100
    """
    under_jax(box, script, SIMULATED_BYTES=1 << 20)


@simulated
@pytest.mark.parametrize("need", ["hlod.to_gpu(numpy.zeros(700_000, bool))", "sort.run(x)"])
def test_idle_memory_is_given_back_before_anything_fails(box, need):
    write_case(box, lambda x: x.sort(), "f32[100]")
    script = f"""
import hlod, numpy, pathlib
[x] = numpy.load("case.npz").values()
sort = hlod.compile(pathlib.Path("case.pb"), target="cuda")
held = [hlod.to_gpu(x) for _ in range(2048)]  # They fill the GPU, with blocks that a run can use.
del held
{need}
"""
    assert work_of(box, script, SIMULATED_BYTES=1 << 20).count("free") >= 2040


@simulated
def test_one_process_shards_a_step_over_two_gpus(box):
    moves = """
first, second = jax.devices()
there = jax.device_put(jax.device_put(x, first) + 1, second) + 1
np.testing.assert_array_equal(there, x + 1 + 1)
"""
    work = under_jax(box, SHARDED_STEP + moves, DEVICES=2, SIMULATED_GPUS=2)
    assert {"open 0", "open 1", "peer copy"} <= set(work)
    assert work.count("download") == 3  # The two shards, and `there`.


@simulated
@pytest.mark.parametrize(("gpus", "library"), [(2, ""), (2, "none"), (1, "")])
def test_processes_use_nccl_if_each_has_it_and_a_gpu(box, gpus, library):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    log = box.folder / "work.log"
    log.write_text("")

    def rank(number):
        script = "import jax, jax.numpy as jnp, numpy as np\n"
        script += f"at = '{address}'\n"
        script += f"jax.distributed.initialize(at, 2, {number}, coordinator_bind_address=at)\n"
        options = on_gpu(box, TARGET="cuda", SIMULATED_GPUS=gpus, NCCL=library, SIMULATOR_LOG=log)
        env = options["env"] | {"JAX_PLATFORMS": "hlod", "LOCAL_RANK": str(number)}
        box.run(sys.executable, "-c", script + SHARDED_STEP, env=env)

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(rank, range(2)))
    work = log.read_text().splitlines()
    assert ("nccl" in work) == (work.count("download") == 2) == ((gpus, library) == (2, ""))


def transformer_step(weights, tokens):
    def norm(x):
        x = x.astype(jnp.float32)
        return (x * jax.lax.rsqrt((x**2).mean(-1, keepdims=True) + 1e-5)).astype(jnp.bfloat16)

    def loss(weights):
        table, into, out, up, down = (w.astype(jnp.bfloat16) for w in weights)
        x = table[tokens]
        q, k, v = (norm(x) @ into).reshape(*tokens.shape, 3, 2, 32).transpose(2, 0, 1, 3, 4)
        x += jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape) @ out
        x += jax.nn.gelu(norm(x) @ up) @ down
        logits = jax.nn.log_softmax((norm(x) @ table.T).astype(jnp.float32))
        return -jnp.take_along_axis(logits, jnp.roll(tokens, -1, 1)[..., None], -1).mean()

    value, gradients = jax.value_and_grad(loss)(weights)
    return value, [w - g for w, g in zip(weights, gradients, strict=True)]


def test_a_bf16_transformer_trains_with_no_kernel_on_the_host(box):
    random = np.random.default_rng(0)
    shapes = [(96, 64), (64, 192), (64, 64), (64, 128), (128, 64)]
    weights = [random.standard_normal(shape, np.float32) / 8 for shape in shapes]
    tokens = random.integers(96, size=(2, 32), dtype=np.int32)
    module = box.write("step.pb", module_of(transformer_step, [weights, tokens]))
    kernels = kernels_of(box, module)
    assert "on the host" not in {kernel["kind"] for kernel in kernels}
    products = [kernel["work"] for kernel in kernels if kernel["kind"] == "matmul"]
    # JAX keeps the gradient of the attention's scores in f32, and two products take that.
    assert sum("in bf16" not in work for work in products) == 2

    np.savez(box.folder / "case.npz", *weights, tokens)
    [loss, *expected], _ = run_case(box, module, "cpu")
    [actual_loss, *actual], work = run_case(box, module)
    assert IS_REAL or work.count("16-bit product") >= 15
    np.testing.assert_allclose(actual_loss, loss, rtol=1e-2)
    for before, got, wanted in zip(weights, actual, expected, strict=True):
        assert np.linalg.norm(got - wanted) < 0.03 * np.linalg.norm(wanted - before)


@simulated
@pytest.mark.parametrize(("barrier", "status"), [("bar.sync 0;", 0), ("", 719)])
def test_the_simulator_reports_a_race_on_shared_memory(box, barrier, status):
    ptx = f"""
.target sm_80
.visible .entry kernel()
.maxntid 32, 1, 1
{{
.shared .align 4 .b8 tile[128];
mov.u32 %r1, %tid.x;
shl.b32 %r2, %r1, 2;
st.shared.u32 [%r2], %r1;
{barrier}
ld.shared.u32 %r3, [tile];
ret;
}}"""
    script = f"""
from ctypes import CDLL, byref, c_void_p
driver = CDLL("{box.bin.parent}/lib/libhlod_cuda_simulator.so")
context, stream, kernel = c_void_p(), c_void_p(), c_void_p()
assert not any([
    driver.cuDevicePrimaryCtxRetain(byref(context), 0),
    driver.cuCtxPushCurrent_v2(context),
    driver.cuStreamCreate(byref(stream), 1),
    driver.cuModuleLoadData(byref(kernel), {ptx.encode()!r}),
    driver.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, stream, None, None),
])
assert driver.cuStreamSynchronize(stream) == {status}
"""
    box.python(script)
