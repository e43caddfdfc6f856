"""Layouts and kinds of memory, on four devices."""

import ctypes
from itertools import permutations, product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.ad_checkpoint import checkpoint_name
from jax.experimental import compute_on, serialize_executable
from jax.experimental.layout import Format, Layout, with_layout_constraint
from jax.sharding import Mesh, NamedSharding, make_single_device_sharding
from jax.sharding import PartitionSpec as P
from jaxlib.xla_client import get_topology_for_devices
from numpy.testing import assert_array_equal
from peer import assert_close, normal

KINDS = "device", "pinned_host", "unpinned_host"
ONE = make_single_device_sharding(jax.devices()[0])
TILED = NamedSharding(Mesh(np.reshape(jax.devices(), (2, 2)), ("x", "y")), P("x", "y"))
AUTO = Format(Layout.AUTO)
X = np.arange(96, dtype=np.float32).reshape(4, 8, 3)
SQUARE = np.arange(16, dtype=np.float32).reshape(4, 4)


def ordered(*major_to_minor, on=ONE):
    return Format(Layout(major_to_minor), on)


def order_of(array):
    """Returns the order that an array reports, and checks that its bytes are in that order."""
    order = array.block_until_ready().format.layout.major_to_minor
    for shard in array.addressable_shards:
        stored = ctypes.string_at(shard.data.unsafe_buffer_pointer(), shard.data.nbytes)
        assert stored == np.asarray(shard.data).transpose(order).tobytes()
    return order


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_an_array_is_stored_and_read_in_any_order(order):
    array = jax.device_put(X, ordered(*order))
    assert order_of(array) == order
    assert_array_equal(array, X)
    assert_array_equal(np.from_dlpack(array), X)
    assert_array_equal(jax.device_put(array, jax.devices()[1]), X)
    assert_array_equal(jax.device_put(array, jax.devices("cpu")[0]), X)


@pytest.mark.parametrize("sharding", [ONE, TILED])
@pytest.mark.parametrize("donated", [(), 0])
def test_arguments_and_results_have_layouts_of_their_own(sharding, donated):
    given, wanted = ordered(1, 2, 0, on=sharding), ordered(2, 0, 1, on=sharding)
    step = jax.jit(
        lambda x, y: (x.sum(), x * y),
        in_shardings=(given, sharding),
        out_shardings=(None, wanted),
        donate_argnums=donated,
    )
    x = jax.device_put(X, given)
    total, scaled = step(x, X + 1)
    assert (total, order_of(scaled), x.is_deleted()) == (X.sum(), (2, 0, 1), donated == 0)
    assert_array_equal(scaled, X * (X + 1))


def test_a_result_in_the_layout_of_a_donated_argument_takes_its_memory():
    x = jax.device_put(SQUARE, ordered(1, 0))
    address = x.unsafe_buffer_pointer()
    y = jax.jit(lambda x: x * 2, out_shardings=x.format, donate_argnums=0)(x)
    assert (y.block_until_ready().unsafe_buffer_pointer(), order_of(y)) == (address, (1, 0))
    assert_array_equal(y, SQUARE * 2)


@pytest.mark.parametrize(
    ("function", "order"),
    [
        (lambda x: x + 1, (0, 1, 2)),
        (lambda x: x.transpose(1, 2, 0), (2, 0, 1)),
        (lambda x: -x.transpose(1, 2, 0).transpose(1, 0, 2), (2, 1, 0)),
        (lambda x: with_layout_constraint(x * 2, Layout((1, 0, 2))), (1, 0, 2)),
    ],
)
def test_an_open_layout_follows_transposes_and_constraints(function, order):
    result = jax.jit(function, out_shardings=AUTO).lower(X).compile()(X)
    assert order_of(result) == order
    assert_array_equal(result, function(jnp.asarray(X)))


def test_an_argument_in_another_layout_than_the_programs_is_converted():
    # JAX compiles for the layout of an argument only if that is committed to a device.
    x = jax.jit(lambda x: with_layout_constraint(x + 1, Layout((1, 0))))(SQUARE)
    assert order_of(x) == (1, 0)
    assert_array_equal(jax.jit(lambda x: x[0])(x), SQUARE[0] + 1)
    for kind in KINDS:
        moved = jax.device_put(x, ONE.with_memory_kind(kind))
        assert_array_equal(jax.jit(lambda x: x * 2)(moved), (SQUARE + 1) * 2)


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.complex64, jnp.int4])
def test_numpys_strided_arrays_arrive_whole(dtype):
    x = np.random.default_rng(0).integers(-8, 8, (3, 37, 1, 70)).astype(dtype)
    views = [x.transpose(order) for order in permutations(range(4))]
    views += [x[::-1, ::2], x[..., ::-3].T, np.broadcast_to(x[:, :1], (3, 5, 2, 70))]
    for view in views:
        assert_array_equal(jax.device_put(view), view)


def test_tiles_are_refused():
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"tiled layout '\{1,0:T\(2,2\)\}'"):
        jax.device_put(SQUARE, Format(Layout((0, 1), tiling=((2, 2),)), ONE))


@pytest.mark.parametrize("sharding", [ONE, TILED])
def test_arrays_move_between_the_kinds_of_memory(sharding):
    assert tuple(memory.kind for memory in jax.devices()[1].addressable_memories()) == KINDS
    for source, destination in product(map(sharding.with_memory_kind, KINDS), repeat=2):
        x = jax.device_put(X, source)
        for y in jax.device_put(x, destination), jax.jit(abs, out_shardings=destination)(x):
            kinds = {shard.data.sharding.memory_kind for shard in y.addressable_shards}
            assert (y.sharding, kinds) == (destination, {destination.memory_kind})
            assert_array_equal(y, X)


def test_offloading_changes_no_value():
    policy = jax.checkpoint_policies.save_and_offload_only_these_names(
        names_which_can_be_saved=[],
        names_which_can_be_offloaded=["hidden"],
        offload_src="device",
        offload_dst="pinned_host",
    )

    def loss(w):
        return jnp.sin(checkpoint_name(jnp.tanh(w @ w), "hidden")).sum()

    w = normal(4, 4)
    assert_close(jax.jit(jax.grad(jax.checkpoint(loss, policy=policy)))(w), jax.grad(loss)(w))
    annotate = getattr(compute_on, "compute_on2", compute_on.compute_on)  # JAX 0.12 renamed it.
    on_host = annotate(loss, compute_type="device_host", out_memory_spaces=jax.memory.Space.Device)
    assert_close(jax.jit(on_host)(w), loss(w))
    offloaded = jax.jit(lambda w: jax.device_put(w * 2, jax.memory.Space.Host))(w)
    assert offloaded.sharding.memory_kind == "pinned_host"


def test_a_saved_executable_keeps_its_layouts_and_kinds_of_memory():
    given, wanted = ordered(1, 0), ordered(1, 0, on=ONE.with_memory_kind("pinned_host"))
    function = jax.jit(lambda x: x + x[0], in_shardings=given, out_shardings=wanted)
    saved = serialize_executable.serialize(function.lower(SQUARE).compile())
    loaded = serialize_executable.deserialize_and_load(*saved, execution_devices=jax.devices()[:1])
    y = loaded(jax.device_put(SQUARE, given))
    assert (order_of(y), y.sharding.memory_kind) == ((1, 0), "pinned_host")
    assert_array_equal(y, SQUARE + SQUARE[0])


def test_xlas_options_are_checked_and_ignored():
    lowered = jax.jit(abs).lower(-1.0)
    assert lowered.compile({"xla_cpu_enable_fast_math": True, "xla_dump_to": ""})(-1.0) == 1
    with pytest.raises(jax.errors.JaxRuntimeError, match="No such compile option: 'fast'"):
        lowered.compile({"fast": True})
    with pytest.raises(jax.errors.JaxRuntimeError, match="'yes' is not a valid bool"):
        lowered.compile({"xla_cpu_enable_fast_math": "yes"})


def test_the_topology_describes_the_backend():
    client = jax.devices()[0].client
    topology = get_topology_for_devices(jax.devices())
    assert topology.platform_version == client.platform_version
    assert topology.fingerprint() != get_topology_for_devices(jax.devices("cpu")).fingerprint()
