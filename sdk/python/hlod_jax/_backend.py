"""Registers the PJRT plugin with JAX, and then each feature that needs more than the plugin."""

import ctypes
import warnings
from collections.abc import Callable
from typing import NoReturn

from hlod import plugin_path
from hlod_jax import (
    _callbacks,
    _client,
    _costs,
    _dlpack,
    _gpu_callbacks,
    _handlers,
    _interrupts,
    _linalg,
    _partitioning,
    _pending,
    _ragged_dot,
)
from hlod_jax._lowering import PLATFORM
from hlod_jax._private import UnsupportedJaxError, private


def _register_plugin() -> None:
    private("xla_bridge", "_nonexperimental_plugins").add(PLATFORM)  # This silences a warning.
    private("xla_bridge", "register_plugin")(
        PLATFORM, library_path=plugin_path(), options=_client.options
    )


def _register_failure(error: Exception) -> None:
    """JAX would only log the error, and then say that it knows no such backend."""
    from jax.extend.backend import register_backend_factory

    def fail() -> NoReturn:
        raise error

    register_backend_factory(PLATFORM, fail)


def _allow_donation() -> None:
    private("interpreters.mlir", "_platforms_with_donation").append(PLATFORM)


def register() -> None:
    try:
        _register_plugin()
    except UnsupportedJaxError as error:
        _register_failure(error)
        return
    plugin = ctypes.PyDLL(plugin_path())  # Its functions never wait, so they keep the GIL.
    _linalg.register()
    _interrupts.register(plugin)
    features: dict[str, Callable[[], None]] = {
        "custom_partitioning": _partitioning.register,
        "the cost analysis of lowered functions": _costs.register,
    }
    if _client.targets_cpu():
        _callbacks.register(plugin)
        _pending.register()
        features["DLPack to its own devices"] = _dlpack.register
        features["JAX's FFI handlers"] = _handlers.register
        features["its own ragged_dot"] = _ragged_dot.register
    else:  # JAX does not know the platform, and so has no rules for these.
        features["donation"] = _allow_donation
        features["callbacks"] = lambda: _gpu_callbacks.register(plugin)
    for name, add in features.items():
        try:
            add()
        except UnsupportedJaxError as error:
            warnings.warn(f"{error}. It runs without {name}.", stacklevel=1)
