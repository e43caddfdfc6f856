"""Asynchronous dispatch. It needs two devices."""

import gc
import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gates import PATIENCE, SIZE, Gate
from jax import lax
from jax.experimental import io_callback
from numpy.testing import assert_array_equal

X = np.arange(SIZE, dtype=np.float32)
add_one = jax.jit(lambda x: x + 1)
add_one_in_place = jax.jit(lambda x: x + 1, donate_argnums=0)


def fresh(device=None):
    """Gives X in memory that is hlod's own."""
    return add_one(jax.device_put(X - 1, device)).block_until_ready()


def fail():
    raise ValueError("the handler failed")


def test_a_long_call_returns_at_once_and_so_do_those_that_depend_on_it():
    gate = Gate()
    y = gate(fresh())
    z = add_one(y)
    moved = jax.device_put(z, jax.devices()[1])
    narrow = z.astype(jnp.int32).astype(jnp.int4)
    narrow.copy_to_host_async()
    gate.await_run()
    assert not any(array.is_ready() for array in (y, z, moved, narrow))
    gate.open()
    assert_array_equal(moved, X + 1)
    assert_array_equal(narrow, (X + 1).astype(np.int32).astype(jnp.int4))


def test_a_short_call_runs_inline_and_overtakes_a_long_one():
    long, short = Gate(), Gate().open()
    y = long(fresh())
    assert short(np.float32(1)).is_ready()
    assert short.threads == [threading.get_ident()]
    long.open()
    y.block_until_ready()


def test_a_loop_is_queued_until_it_is_known_to_be_short():
    gate = Gate()
    y = jax.jit(lambda n: lax.fori_loop(0, n, lambda _, x: gate(x) + 1, np.float32(0)))(3)
    assert not y.is_ready()
    gate.open()
    assert y == 3


def test_a_loop_is_queued_again_when_its_bound_grows():
    gate = Gate()

    @jax.jit
    def count(n):
        total = lax.fori_loop(0, n, lambda i, total: total ^ i, 0)
        return lax.cond(n > 1, gate, lambda x: x, total)

    for _ in range(3):  # The loop is compiled into one kernel, which takes nanoseconds.
        count(1).block_until_ready()
    y = count(1 << 20)
    assert not y.is_ready()
    gate.open()
    assert y == 0


def test_an_error_arrives_with_the_result_and_with_all_that_depends_on_it():
    gate = Gate(fail)
    y = gate(fresh())
    before = add_one(y)
    gate.open()
    for wait in (jax.block_until_ready, np.asarray, lambda y: np.asarray(y.astype(jnp.int4))):
        with pytest.raises(jax.errors.JaxRuntimeError, match=r"INVALID_ARGUMENT.*handler failed"):
            wait(y)
    with_callback = jax.jit(lambda y: jax.pure_callback(lambda y: y, y, y))(y)
    for dependent in (before, add_one(y), jax.device_put(y, jax.devices()[1]), with_callback):
        with pytest.raises(jax.errors.JaxRuntimeError, match="handler failed"):
            np.asarray(dependent)
    assert_array_equal(add_one(fresh()), X + 1)


def test_a_chain_of_queued_steps_reuses_the_memory_that_it_donates():
    gate, x = Gate(), fresh()
    address = x.unsafe_buffer_pointer()
    y = jax.jit(gate, donate_argnums=0)(x)
    reader = add_one(y)
    for _ in range(10):
        y = add_one_in_place(y)
    assert x.is_deleted()
    gate.open()
    assert y.block_until_ready().unsafe_buffer_pointer() == address
    assert_array_equal(y, X + 10)
    assert_array_equal(reader, X + 1)


@pytest.mark.parametrize("destroy", [add_one_in_place, lambda x: x.delete()])
def test_a_queued_run_still_reads_what_is_then_donated_or_deleted(destroy):
    gate, x = Gate(), fresh()
    y = jax.jit(jnp.add)(gate(fresh()), x)
    with ThreadPoolExecutor() as other_thread:
        other_thread.submit(lambda: jax.block_until_ready(destroy(x))).result()
    assert x.is_deleted()
    gate.open()
    assert_array_equal(y, 2 * X)


@pytest.mark.parametrize("donated", [0, 1, (0, 1)])
def test_a_buffer_that_is_passed_twice_cannot_be_donated(donated):
    x = fresh()
    with pytest.raises(jax.errors.JaxRuntimeError, match="0 and 1 are the same buffer"):
        jax.jit(lambda a, b: (a + b, a - b), donate_argnums=donated)(x, x)
    assert_array_equal(x, X)


def test_a_queued_run_outlives_its_results_and_its_executable():
    ran = threading.Event()
    gate = Gate(ran.set)
    jax.jit(gate).lower(X).compile()(X).delete()
    jax.clear_caches()
    gc.collect()
    gate.open()
    assert ran.wait(PATIENCE)


def test_a_queued_run_does_not_overwrite_what_numpy_views():
    gate, x = Gate(), fresh()
    view = np.asarray(x)
    y = jax.jit(lambda x: gate(x) + 1, donate_argnums=0)(x)
    gate.open()
    assert_array_equal(y, X + 1)
    assert_array_equal(view, X)


def test_an_address_is_given_before_the_result_is_ready():
    gate = Gate()
    y = gate(fresh())
    assert not y.is_ready()
    address = y.unsafe_buffer_pointer()  # jaxlib holds the GIL, which the handler needs.
    gate.open()
    assert np.asarray(y).ctypes.data == address
    assert_array_equal(y, X)


def test_a_caller_gets_only_so_far_ahead():
    calls, leads = [], []
    gate = Gate(lambda: leads.append(len(calls) - len(leads)))
    step, y = jax.jit(gate), fresh()
    while len(calls) < 40:
        y = step(y)
        calls.append(None)
        if len(calls) == 32:
            gate.open()
    assert_array_equal(y, X)
    assert max(leads) == 32


def test_effects_stay_in_order_across_devices_and_threads():
    log, (first, second) = [], jax.devices()

    def effect(name):
        return Gate(lambda: log.append(name), has_side_effect=True)

    held = effect("long")
    held(fresh(first))
    effect("short").open()(jax.device_put(np.float32(1), second))
    with ThreadPoolExecutor() as other_thread:
        other_thread.submit(effect("other thread").open(), X).result()
    effect("last").open()(np.float32(1))
    assert log == []
    held.open()
    jax.effects_barrier()
    assert log == ["long", "short", "other thread", "last"]


@pytest.mark.parametrize("ordered", [False, True])
def test_a_python_callback_has_run_when_its_call_returns(ordered):
    log = []
    Gate(lambda: log.append("handler"), has_side_effect=True).open()(fresh())
    y = Gate().open()(fresh())
    jax.jit(lambda y: jax.debug.callback(lambda y: log.append(int(y[5])), y, ordered=ordered))(y)
    assert log == ["handler", 5]


def test_a_token_orders_effects_as_it_moves_between_sets_of_devices():
    log, devices = [], jax.devices()
    both = jax.NamedSharding(jax.make_mesh((2,), "i"), jax.P())

    @jax.jit
    def note(x):
        io_callback(lambda x: log.append(int(x)), None, x, ordered=True)

    for number, place in enumerate([devices[0], both, devices[1], both]):
        note(jax.device_put(number, place))
    jax.effects_barrier()
    assert log == [0, 1, 2, 3]


def test_effects_barrier_raises_what_an_effect_raised():
    Gate(fail, has_side_effect=True).open()(fresh())
    with pytest.raises(jax.errors.JaxRuntimeError, match="handler failed"):
        jax.effects_barrier()
    Gate(has_side_effect=True).open()(fresh())
    jax.effects_barrier()


def test_callbacks_and_handlers_may_call_hlod_and_wait():
    device = jax.devices()[0]

    def nested(*_):
        with jax.default_device(device):
            assert_array_equal(Gate(has_side_effect=True).open()(fresh(device)), X)

    Gate(nested, has_side_effect=True).open()(fresh()).block_until_ready()
    jax.pmap(lambda x: jax.debug.callback(nested, x))(np.stack([X, X]))
    jax.effects_barrier()


def test_runs_of_different_devices_and_threads_overlap():
    first, second = jax.devices()
    gates = [Gate() for _ in range(3)]
    results = [gates[0](fresh(first)), gates[1](fresh(second))]
    with ThreadPoolExecutor() as other_thread:
        results.append(other_thread.submit(gates[2], fresh(first)).result())
    for gate in gates:
        gate.await_run()
    for gate, result in zip(gates, results, strict=True):
        gate.open()
        assert_array_equal(result, X)


def test_a_queued_run_on_several_devices_has_its_collectives():
    gate = Gate()
    y = jax.pmap(lambda x: lax.psum(gate(x), "i"), "i")(np.stack([X, 2 * X]))
    assert not y.is_ready()
    gate.open()
    assert_array_equal(y, [3 * X, 3 * X])


def test_threads_share_queued_results():
    slow = jax.jit(Gate().open())

    def work(shared):
        y = slow(shared)
        for _ in range(50):
            y = add_one_in_place(y)
        return y

    with ThreadPoolExecutor(4) as threads:
        for y in threads.map(work, [slow(fresh())] * 8):
            assert_array_equal(y, X + 50)


def test_a_forked_child_has_its_threads_results_and_is_told_of_the_others():
    held, again = Gate(), jax.jit(Gate().open())
    with ThreadPoolExecutor() as other_thread:
        theirs = other_thread.submit(held, X).result()
    held.await_run()
    own = again(fresh())
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    if child == 0:
        try:
            assert_array_equal(again(own), X)
            with pytest.raises(jax.errors.JaxRuntimeError, match="forked"):
                theirs.block_until_ready()
            os._exit(0)
        finally:
            os._exit(1)
    held.open()
    assert os.waitpid(child, 0)[1] == 0
    assert_array_equal(theirs, X)
