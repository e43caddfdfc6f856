"""Arrays that share memory with NumPy, and the statistics of memory. It needs two devices."""

import gc
import gzip
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gates import SIZE, Gate
from numpy.testing import assert_array_equal

X = np.arange(SIZE, dtype=np.float32)


def placed(array, offset=0):
    """Gives a copy that starts `offset` bytes after a multiple of 64."""
    room = np.empty(array.nbytes + 128, np.uint8)
    start = -room.ctypes.data % 64 + offset
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def shares(x, array):
    return x.unsafe_buffer_pointer() == array.ctypes.data


@pytest.mark.parametrize(
    "array",
    [
        *(placed(X, offset) for offset in (0, 4, 16, 32)),
        placed(X[:1]),
        placed(X)[::2],
        placed(X.reshape(64, -1)).T,
        placed(X.astype(jnp.bfloat16)),
        placed(X.astype(np.int32).astype(jnp.int4)),
    ],
)
def test_an_array_is_borrowed_where_xla_borrows_it(array):
    ours, theirs = jax.device_put(array), jax.device_put(array, jax.devices("cpu")[0])
    assert shares(ours, array) == shares(theirs, array)
    assert_array_equal(ours, array)


def test_a_borrowed_array_is_never_written_and_its_copies_are_its_own():
    array = placed(X)
    x = jax.device_put(array)
    assert shares(x, array)
    copies = jax.device_put(x, may_alias=False), jnp.array(array)
    assert_array_equal(jax.jit(lambda x: x + 1, donate_argnums=0)(x), X + 1)
    assert_array_equal(array, X)
    jax.block_until_ready(copies)
    array[:] = 0
    assert_array_equal(copies, [X, X])


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize(
    "copy", [jnp.array, jnp.copy, jnp.transpose, lambda x: jnp.concatenate([x, x])]
)
def test_a_large_array_may_be_changed_as_soon_as_it_has_been_copied(copy, dtype):
    gate = Gate()
    y = gate(X)  # A queued copy would wait behind this.
    array = placed(np.ones((2048, 2048), dtype))
    copied = copy(array)
    array[:] = 0
    gate.open()
    assert np.asarray(copied).all()
    y.block_until_ready()


def test_a_small_array_may_be_changed_as_soon_as_its_call_has_returned():
    gate, array = Gate(), placed(X[:1000])
    y = jax.jit(lambda x, small: x[:1000] + small)(gate(X), array)
    array[:] = 0
    gate.open()
    assert_array_equal(y, 2 * X[:1000])


@pytest.mark.parametrize("borrow", [jax.device_put, jnp.from_dlpack])
def test_a_borrowed_array_lives_until_the_last_run_has_read_it(borrow):
    def is_alive():
        for _ in range(2):  # jaxlib drops its references at a collection, and there are two layers.
            gc.collect()
        return watched() is not None

    gate, array = Gate(), placed(X)
    watched = weakref.ref(array.base)
    y = gate(borrow(array))
    del array
    assert is_alive()
    gate.open()
    assert_array_equal(y, X)
    assert not is_alive()


@pytest.mark.parametrize("device", [None, *jax.devices(), jax.devices("cpu")[0]])
@pytest.mark.parametrize("copy", [None, False, True])
def test_dlpack_imports_to_the_default_device_or_the_one_given(device, copy):
    array = placed(X)
    x = jnp.from_dlpack(array, device=device, copy=copy)
    assert x.device == (device or jax.devices()[0])
    assert shares(x, array) or copy
    assert_array_equal(x + 1, X + 1)


@pytest.mark.parametrize("array", [placed(X, 4), X.reshape(64, -1).T, X[:0], np.arange(3)])
def test_dlpack_copies_what_it_cannot_share(array):
    x = jnp.from_dlpack(array)
    assert x.device == jax.devices()[0]
    assert_array_equal(x, array)


def test_dlpack_refuses_a_copy_that_is_forbidden():
    with pytest.raises(ValueError, match="requires a copy"):
        jnp.from_dlpack(placed(X, 4), copy=False)


@pytest.mark.parametrize("device", [*jax.devices(), jax.devices("cpu")[0]])
def test_dlpack_leaves_a_jax_array_where_it_is(device):
    x = jax.device_put(X.astype(jnp.bfloat16), device) * 2
    y = jnp.from_dlpack(x)
    assert (y.device, y.unsafe_buffer_pointer()) == (device, x.unsafe_buffer_pointer())


@pytest.mark.parametrize(
    "export",
    [
        np.from_dlpack,
        lambda x: np.from_dlpack(x, device="cpu", copy=False),
        lambda x: np.asarray(memoryview(x)),
    ],
)
def test_an_export_waits_for_its_run_shares_its_memory_and_keeps_it(export):
    x = Gate().open()(X)
    view = export(x)
    assert shares(x, view)
    jax.jit(lambda x: x + 1, donate_argnums=0)(x).block_until_ready()
    assert_array_equal(view, X)


def test_memory_statistics_follow_each_devices_buffers():
    first, second = jax.devices()
    gc.collect()
    others, before = first.memory_stats(), second.memory_stats()
    x = jax.device_put(np.zeros(1 << 22, np.float32), second)
    y = jax.jit(jnp.negative, donate_argnums=0)(x)
    assert y.on_device_size_in_bytes() == y.nbytes
    assert any(array is y for array in jax.live_arrays())
    assert b"buffer" in gzip.decompress(jax.profiler.device_memory_profile())
    during = second.memory_stats()
    assert during["bytes_in_use"] == before["bytes_in_use"] + y.nbytes
    assert during["num_allocs"] == before["num_allocs"] + 2
    assert during["largest_alloc_size"] == y.nbytes
    assert during["bytes_in_use"] <= during["peak_bytes_in_use"] < 2 * y.nbytes
    assert during["peak_bytes_in_use"] < during["bytes_limit"]
    y.delete()
    assert second.memory_stats() == during | {"bytes_in_use": before["bytes_in_use"]}
    assert first.memory_stats() == others


def test_the_peak_counts_a_runs_scratch_memory():
    device = jax.devices()[0]
    x = np.ones((2048, 1), np.float32)
    compiled = jax.jit(lambda x: jnp.sort(x * x.T).sum(0)).lower(x).compile()
    compiled(x).block_until_ready()
    scratch = compiled.memory_analysis().temp_size_in_bytes
    assert device.memory_stats()["peak_bytes_in_use"] > scratch >= 1 << 24
