"""Custom calls that JAX's CPU lowerings emit, on four devices, beside XLA:CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax._src.state.primitives import pin, unpin
from jax.experimental import io_callback
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from peer import assert_close, normal


def calls_made(platform, program):
    """What the callbacks of a sharded program see, in order, and its result."""
    seen = []

    def note(x):
        seen.append(np.asarray(x).tolist())
        return np.negative(x)

    mesh = Mesh(jax.devices(platform), "x")
    x = jax.device_put(np.arange(8, dtype=np.float32), NamedSharding(mesh, P("x")))
    result = np.asarray(jax.jit(lambda x: program(mesh, note, x))(x)).tolist()
    jax.effects_barrier()
    return seen, result


def ordered_in_a_loop(mesh, note, x):
    return lax.fori_loop(0, 3, lambda i, x: io_callback(note, x, x + i, ordered=True), x)


def on_the_third_device(mesh, note, x):
    third = jax.sharding.SingleDeviceSharding(mesh.devices[2])
    return io_callback(note, x, x, sharding=third) + 1


def in_a_region_without_tiles(mesh, note, x):
    jax.shard_map(lambda x: jax.debug.callback(note, x), mesh=mesh, in_specs=P(), out_specs=None)(x)
    return x


def without_results_beside_a_region(mesh, note, x):
    jax.debug.callback(note, x)
    return jax.shard_map(lambda x: lax.psum(x, "x"), mesh=mesh, in_specs=P("x"), out_specs=P())(x)


@pytest.mark.parametrize(
    "program",
    [
        ordered_in_a_loop,
        on_the_third_device,
        in_a_region_without_tiles,
        without_results_beside_a_region,
    ],
)
def test_callbacks_under_sharding_run_as_often_as_on_xla(program):
    seen, result = calls_made("hlod", program)
    assert seen
    assert (seen, result) == calls_made("cpu", program)


@pytest.mark.parametrize("dtype", [jnp.int4, jnp.uint2, jnp.float4_e2m1fn])
def test_narrow_elements_cross_a_callback(dtype):
    x = np.array([[0, 1, 3], [2, 1, 0], [3, 3, 2]]).astype(dtype)
    y = jax.jit(lambda x: jax.pure_callback(lambda x: np.asarray(x)[::-1].copy(), x, x))(x)
    assert np.asarray(y).tolist() == x[::-1].tolist()


@pytest.mark.parametrize("memory", [None, "vmem"])
def test_pinning_a_buffer_changes_no_value(memory):
    x = normal(2, 3)
    assert_close(jax.jit(lambda x: unpin(pin(x + 1, to=memory)) * 2)(x), (x + 1) * 2)


def test_an_export_for_several_platforms_needs_only_the_cpus_handlers():
    def powers(a):
        return lax.fori_loop(0, 2, lambda _, b: jnp.linalg.solve(a, b), a)

    a = normal(3, 3) + 4 * np.eye(3, dtype=np.float32)
    exported = jax.export.export(jax.jit(powers), platforms=("cuda", "cpu", "tpu"))(a)
    assert "cusolver" in exported.mlir_module()
    assert_close(jax.jit(exported.call)(a), np.linalg.inv(a))
