import warnings
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from peer import assert_close, normal

X, W = normal(8, 4), normal(4, 4, seed=1)


def mesh_of(platform, order):
    return Mesh(np.array(jax.devices(platform))[order].reshape(2, 2), ("x", "y"))


def plain(mesh):
    def step(x, w):
        return w - jax.grad(lambda w: jnp.tanh(x @ w).sum())(w), x * 2, x.sum(0), x > 0

    shardings = [NamedSharding(mesh, spec) for spec in (P(), P("y", "x"), P("x"), P(("y", "x")))]
    return jax.jit(step, out_shardings=tuple(shardings))


def collectives(mesh):
    def body(x, w):
        return (
            lax.psum(x, "y") + lax.axis_index("x"),
            lax.ppermute(w, "x", [(0, 1), (1, 0)]),
            lax.all_gather(x, "x", tiled=True),
            lax.psum_scatter(x, "y", tiled=True),
            lax.all_to_all(x, ("y", "x"), 0, 1, tiled=True),
        )

    both = P("x", "y")
    mapped = jax.shard_map(
        body,
        mesh=mesh,
        in_specs=(both, P(("y", "x"))),
        out_specs=(P("x"), P(("y", "x")), both, both, both),
    )
    return jax.jit(lambda x, w: [y + 1 for y in mapped(x @ w, w)])


def gradient_in_a_loop(mesh):
    @jax.shard_map(mesh=mesh, in_specs=(P(), P(("x", "y"))), out_specs=P())
    def loss(w, x):
        return lax.pmean(jnp.tanh(x @ w).sum(), ("x", "y"))

    return jax.jit(lambda x, w: lax.fori_loop(0, 3, lambda _, w: w - jax.grad(loss)(w, x) / 9, w))


def nested(mesh):
    def inner(x):
        return x * lax.pmax(x.max(), "y")

    @jax.shard_map(mesh=mesh, in_specs=P("x"), out_specs=P("x"), axis_names={"x"})
    def outer(x):
        columns = P(None, "y")
        x = jax.shard_map(inner, in_specs=columns, out_specs=columns, axis_names={"y"})(x)
        return x - lax.psum(x.sum(), "x")

    return jax.jit(lambda x, w: outer(x))


@pytest.mark.parametrize("program", [plain, collectives, gradient_in_a_loop, nested])
def test_every_device_of_a_permuted_mesh_holds_what_it_does_on_the_cpu(program):
    def results(platform):
        mesh = mesh_of(platform, [2, 0, 3, 1])
        x = jax.device_put(X, NamedSharding(mesh, P("x", "y")))
        return jax.tree.leaves(program(mesh)(x, W))

    for ours, theirs in zip(results("hlod"), results("cpu"), strict=True):
        assert len(ours.addressable_shards) == 4
        for shard in ours.addressable_shards:
            assert_close(shard.data, np.asarray(theirs)[shard.index], 1e-4)


def test_pmap_trains_in_step():
    @partial(jax.pmap, axis_name="i", donate_argnums=0)
    def step(w, x):
        return w - lax.pmean(x.T @ (x @ w), "i") / 10

    expected, w = W, np.stack([W] * 4)
    for _ in range(3):
        w, expected = step(w, X.reshape(4, 2, 4)), expected - X.T @ (X @ expected) / 40
    assert [shard.device for shard in w.addressable_shards] == jax.devices()
    assert_close(w, np.stack([expected] * 4))


def test_a_result_is_sharded_as_its_operand():
    sharding = NamedSharding(mesh_of("hlod", [0, 1, 2, 3]), P("y"))
    x = jax.device_put(X, sharding)
    doubled, total = jax.jit(lambda x: (x * 2, x.sum()))(x)
    assert doubled.sharding.is_equivalent_to(sharding, 2)
    assert total.sharding.is_fully_replicated
    assert_close((doubled, total, x[1:3] @ W), (X * 2, X.sum(), X[1:3] @ W))


def test_open_results_are_sharded_as_on_the_cpu():
    def step(x, rows, columns):
        return (
            x.T,
            x.sum(0),
            rows @ columns,
            x @ x.T,
            rows + columns[0],
            jnp.broadcast_to(x, (3, 8, 4)),
            rows.reshape(2, 4, 4),
            rows.reshape(32),
            jnp.take(W, rows.astype(int), axis=0),
            x.argmax(1),
        )

    def results(platform):
        mesh = mesh_of(platform, [0, 1, 2, 3])
        given = [(X, P("x", "y")), (X, P("x")), (W, P(None, "y"))]
        return jax.jit(step)(*(jax.device_put(x, NamedSharding(mesh, spec)) for x, spec in given))

    ours, theirs = results("hlod"), results("cpu")
    assert [y.sharding.spec for y in ours] == [y.sharding.spec for y in theirs]
    assert_close(ours, theirs)


def test_a_donation_that_fits_no_result_deletes_its_argument_only_if_the_cpu_does():
    def deleted(platform):
        x, w = jax.device_put((X, W), NamedSharding(mesh_of(platform, [0, 1, 2, 3]), P("x")))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Some donated buffers were not usable")
            jax.jit(lambda x, w: w * x.sum(), donate_argnums=(0, 1))(x, w)
        return x.is_deleted(), w.is_deleted()

    assert deleted("hlod") == deleted("cpu")


def test_explicit_axes_work():
    with jax.set_mesh(jax.make_mesh((2, 2), ("x", "y"))):
        y = jax.device_put(X, P("x", None)) @ jax.device_put(W, P(None, "y"))
        assert y.sharding.spec == P("x", "y")
        assert_close(jax.reshard(y, P("y")), X @ W)


def test_a_computation_follows_its_data_to_any_device():
    x = jax.device_put(X, jax.devices()[2])
    moved = jax.device_put(x, jax.devices()[3])
    doubled = jax.jit(lambda x: x * 2, donate_argnums=0)(x)
    assert doubled.devices() == {jax.devices()[2]}
    assert_close((doubled, moved), (X * 2, X))


def test_callbacks_run_once_on_whole_arrays_and_on_each_device_in_a_body():
    mesh, seen = mesh_of("hlod", [3, 2, 1, 0]), []

    def note(x):
        seen.append(x.shape)
        return np.negative(x)

    def negate(x):
        return jax.pure_callback(note, x, x)

    rows = P(("x", "y"))
    each = jax.shard_map(negate, mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False)
    y = jax.jit(lambda x: each(negate(x) + 1))(jax.device_put(X, NamedSharding(mesh, rows)))
    assert_close(y, X - 1)
    assert seen == [(8, 4)] + [(2, 4)] * 4


def test_a_partitioned_callback_gets_each_devices_tile():
    seen = []

    def step(x):
        jax.debug.callback(lambda tile: seen.append(tile.tolist()), x[3] * 2, partitioned=True)

    jax.jit(step)(jax.device_put(X, NamedSharding(mesh_of("hlod", [0, 1, 2, 3]), P(None, "y"))))
    jax.effects_barrier()
    assert sorted(seen) == sorted(2 * (X[3] * 2).reshape(2, 2).tolist())


def test_the_partitioners_callbacks_hear_what_they_do_on_the_cpu():
    @custom_partitioning
    def negate(x):  # Placements cannot pass through a callback, so only the rule carries them.
        return jax.pure_callback(np.negative, x, x).T

    def partition(mesh, arguments, result):
        def on_tile(x):
            heard.append(x.shape)
            return -x.T

        heard.append((arguments[0].sharding.spec, result.sharding.spec))
        return mesh, on_tile, result.sharding, (arguments[0].sharding,)

    negate.def_partition(partition, sharding_rule="i j -> j i")

    def step(_, x):
        jax.debug.inspect_array_sharding(x + 1, callback=lambda found: heard.append(found.spec))
        return negate(2 * x).T

    def run(platform):
        x = jax.device_put(X, NamedSharding(mesh_of(platform, [2, 0, 3, 1]), P("x")))
        y = jax.jit(lambda x: lax.fori_loop(0, 3, step, x))(x)
        assert_close(y, -8 * X)
        return set(heard), y.sharding.spec

    heard = []
    ours = run("hlod")
    heard = []
    assert ours == run("cpu")
    assert (4, 4) in ours[0]


@pytest.mark.parametrize("second_axis", [AxisType.Auto, AxisType.Explicit])
def test_custom_partitioning_takes_explicit_axes_and_keys(second_axis):
    def jitter(x, key):
        return x + jax.random.uniform(key)

    def partition(mesh, arguments, result):
        return mesh, jitter, arguments[0].sharding, tuple(each.sharding for each in arguments)

    custom = custom_partitioning(jitter)
    custom.def_partition(partition, sharding_rule="i j, k -> i j")
    expected = jitter(X, jax.random.key(0))
    for first_axis in AxisType.Auto, AxisType.Explicit:
        with jax.set_mesh(jax.make_mesh((2, 2), ("x", "y"), (first_axis, second_axis))):
            x = jax.device_put(X, P("x", "y"))
            assert_close(jax.jit(custom)(x, jax.random.key(0)), expected)


@pytest.mark.parametrize("shardy", [True, False])
def test_a_region_ends_where_no_array_leaves_it(shardy):
    mesh, heard = mesh_of("hlod", [0, 1, 2, 3]), []
    in_blocks = jax.shard_map(mesh=mesh, in_specs=P("x", "y"), out_specs=P("x", "y"))

    @jax.jit
    def report():
        jax.debug.callback(heard.append, in_blocks(jnp.negative)(jnp.ones((4, 4))).sum())

    @in_blocks
    def step(x):
        io_callback(heard.append, None, 1.0, ordered=True)
        return x + 1

    @jax.jit
    def run(x):
        report()
        return lax.fori_loop(0, 2, lambda _, x: step(x), step(x))

    before = jax.config.jax_use_shardy_partitioner
    jax.config.update("jax_use_shardy_partitioner", shardy)
    try:
        assert_close(run(jax.device_put(X, NamedSharding(mesh, P("x", "y")))), X + 3)
    finally:
        jax.config.update("jax_use_shardy_partitioner", before)
    jax.effects_barrier()
    assert sorted(heard) == [-16] + 12 * [1]


def test_an_unreduced_array_holds_each_devices_term():
    with jax.set_mesh(jax.make_mesh((4,), ("x",))):
        x, w = jax.device_put(X, P(None, "x")), jax.device_put(W, P("x"))
        parts = jax.jit(lambda x, w: jnp.dot(x, w, out_sharding=P(unreduced={"x"})))(x, w)
        terms = [shard.data for shard in (parts + parts).addressable_shards]
        assert_close(terms, [2 * np.outer(X[:, i], W[i]) for i in range(4)])
        assert_close(jax.sharding.reshard(parts, P()), X @ W)


def test_a_region_that_is_partly_manual_is_partitioned_along_its_other_axes():
    mesh = Mesh(np.array(jax.devices()).reshape(2, 2), ("x", "y"))

    @jax.jit
    @jax.shard_map(mesh=mesh, in_specs=P("x"), out_specs=P("x"), axis_names={"x"})
    def centre(x):
        return x * x - lax.pmean(x.sum(1, keepdims=True), "x")

    y = centre(jax.device_put(X, NamedSharding(mesh, P("x", "y"))))
    assert y.sharding.spec == P("x", "y")
    assert_close(y, X * X - np.tile(X.sum(1).reshape(2, 4).mean(0), 2)[:, None])


@pytest.mark.parametrize("generator", ["threefry2x32", "rbg"])
def test_random_bits_are_those_of_one_device(generator):
    def draw():
        return jax.random.bits(jax.random.key(1, impl=generator), (8, 6))

    for spec in (P("x", "y"), P(("y", "x")), P(None, "y")):
        sharding = NamedSharding(mesh_of("hlod", [2, 0, 3, 1]), spec)
        np.testing.assert_array_equal(jax.jit(draw, out_shardings=sharding)(), draw())


@pytest.mark.parametrize("beside", ["shard_map", "callback"])
def test_stateful_rng_is_the_same_on_all_devices_only_outside_a_shard_map(beside):
    mesh, rows = mesh_of("hlod", [0, 1, 2, 3]), P(("x", "y"))

    def draw():
        return lax.rng_uniform(0.0, 1.0, (8,))

    def step(x):
        if beside == "shard_map":
            x = jax.shard_map(draw, mesh=mesh, in_specs=(), out_specs=rows, check_vma=False)()
        else:
            x = jax.pure_callback(np.negative, x, x)
        return x, draw(), lax.fori_loop(0, 3, lambda _, total: total + draw(), jnp.zeros(8))

    cut, whole = NamedSharding(mesh, rows), NamedSharding(mesh, P())
    results = jax.jit(step, out_shardings=(cut, whole, whole))(jax.device_put(X, cut))
    distinct = [len({np.asarray(s.data).tobytes() for s in y.addressable_shards}) for y in results]
    assert distinct == [4, 1, 1]
    assert len(set(results[1].tolist())) > 1
