"""jax.ffi on hlod. test_ffi.py runs this file in a process of its own."""

import ctypes
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

LIBRARY = ctypes.CDLL(os.environ["HANDLERS"])
LIBRARY.counter_id.restype = LIBRARY.counter_info.restype = ctypes.c_void_p
NUMBER = jax.ShapeDtypeStruct((), np.int32)
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def capsule(name):
    return jax.ffi.pycapsule(LIBRARY[name])


# These are registered before the backend starts.
for target in ["Scale", "Describe", "Survey", "Chain"]:
    jax.ffi.register_ffi_target(target, capsule(target))
jax.ffi.register_ffi_type(
    "counter",
    {
        "type_id": jax.ffi.pycapsule(LIBRARY.counter_id()),
        "type_info": jax.ffi.pycapsule(LIBRARY.counter_info()),
    },
)
jax.ffi.register_ffi_target(
    "Count", {"instantiate": capsule("NewCounter"), "execute": capsule("Count")}
)


def scale(x, target="Scale", **options):
    result = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return jax.ffi.ffi_call(target, result, **options)(x, factor=np.float32(2))


def test_a_call_among_other_ops():
    assert "hlod" in jax.devices()[0].client.platform_version
    np.testing.assert_array_equal(jax.jit(lambda x: scale(x + 1).T)(X), 2 * (X + 1).T)
    mapped = jax.vmap(lambda x: scale(x, vmap_method="sequential"))
    np.testing.assert_array_equal(mapped(X), 2 * X)


def test_layouts_and_aliases():
    np.testing.assert_array_equal(scale(X, input_layouts=[(1, 0)]).ravel(), 2 * X.T.ravel())
    x = jnp.asarray(X)
    np.testing.assert_array_equal(scale(x, input_output_aliases={0: 0}), 2 * X)
    np.testing.assert_array_equal(x, X)


def test_attributes_reach_the_handler_and_its_error_comes_back_unchanged():
    attributes = {
        "code": np.int32(15),
        "text": "é",
        "real": 0.25,
        "list": np.array([1, 2], np.int64),
        "empty": np.zeros(0, np.float32),
        "inner": {"flag": False, "small": np.uint16(9)},
    }
    with pytest.raises(jax.errors.JaxRuntimeError) as failure:
        jax.ffi.ffi_call("Describe", NUMBER)(X, **attributes).block_until_ready()
    assert str(failure.value).startswith("DATA_LOSS: 11[2;3;] ->4[] 0 9 0.25 é 1 2 0")


def test_a_handler_may_be_registered_after_a_call_has_failed():
    with pytest.raises(jax.errors.JaxRuntimeError, match="NOT_FOUND: No FFI handler registered"):
        scale(X, "late")
    jax.ffi.register_ffi_target("late", capsule("Scale"))
    np.testing.assert_array_equal(scale(X, "late"), 2 * X)


def test_state_lasts_from_call_to_call():
    call = jax.ffi.ffi_call("Count", NUMBER, has_side_effect=True)
    count = jax.jit(lambda: call(start=np.int32(3)))
    assert [int(count()) for _ in range(3)] == [3, 4, 5]
    assert LIBRARY.living() == 1


def test_a_future():
    assert jax.ffi.ffi_call("Chain", NUMBER)(length=np.int32(1000)) == 1000


def test_a_handler_knows_its_device():
    survey = jax.ffi.ffi_call("Survey", jax.ShapeDtypeStruct((1, 5), np.int32))
    with jax.default_device(jax.devices()[1]):
        assert survey()[0, 1] == 1
    mesh = Mesh(np.array(jax.devices()[::-1]), ("x",))
    facts = np.asarray(jax.jit(jax.shard_map(survey, mesh=mesh, in_specs=(), out_specs=P("x")))())
    assert facts[:, 1].tolist() == [1, 0]
    assert facts[0, 0] == facts[1, 0]
