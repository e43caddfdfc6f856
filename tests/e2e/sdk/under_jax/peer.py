"""The files here run in a process whose JAX has hlod as its default backend: see ../test_jax.py."""

import jax
import numpy as np


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def assert_close(ours, theirs, tolerance=1e-5):
    def compare(a, b):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(
            np.asarray(a, np.complex128), np.asarray(b, np.complex128), tolerance, tolerance
        )

    jax.tree.map(compare, ours, theirs)


def assert_as_on_cpu(function, *arguments, tolerance=1e-5):
    ours = function(*arguments)
    assert {d.device_kind for leaf in jax.tree.leaves(ours) for d in leaf.devices()} == {"hlod"}
    with jax.default_device(jax.devices("cpu")[0]):
        assert_close(ours, function(*arguments), tolerance)
