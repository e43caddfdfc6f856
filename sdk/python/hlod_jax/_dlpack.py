"""Makes DLPack's "CPU" mean hlod's devices, where JAX takes it to mean XLA's.

XLA still imports each tensor, since jaxlib can neither copy nor realign one for a plugin. The
result then moves to hlod with no copy. JAX has no hook for this, so three of its private functions
are wrapped. The public ones would not do: a program may hold them before the backend starts.
"""

import sys
from typing import Any

import jax
import numpy as np

from hlod_jax._lowering import is_hlod
from hlod_jax._private import private


def _is_hlods(device: Any) -> bool:
    return device is not None and is_hlod(device.client)


def _is_xlas_cpu(device: Any) -> bool:
    return device is not None and device.platform == "cpu" and not _is_hlods(device)


def _home_of(source: Any) -> Any:
    """A JAX array stays where it is, and any other goes to the default device."""
    if isinstance(source, jax.Array):
        return source.device
    default = jax.default_device.value
    return default if isinstance(default, jax.Device) else jax.local_devices(backend=default)[0]


def register() -> None:
    check_device = private("dlpack", "_check_device")
    place_array = private("dlpack", "_place_array")
    to_dlpack = private("dlpack", "_to_dlpack")
    # jax.device_put would take longer than all the rest of from_dlpack.
    put = private("interpreters.pxla", "batched_device_put")

    def check(device: Any, dlpack_device: Any, copy: bool | None) -> None:
        if not (_is_hlods(device) and _is_xlas_cpu(dlpack_device)):
            check_device(device, dlpack_device, copy)

    def place(array: Any, device: Any, dlpack_device: Any, *rest: Any) -> Any:
        # The caller is from_dlpack, which does not pass its argument on.
        home = device or _home_of(sys._getframe(1).f_locals.get("external_array"))
        if (
            _is_hlods(home)
            and _is_xlas_cpu(dlpack_device)
            and not isinstance(array, jax.core.Tracer)
        ):
            sharding = jax.sharding.make_single_device_sharding(home)
            array, dlpack_device = put(array.aval, sharding, [np.asarray(array)], [home]), home
        return place_array(array, device, dlpack_device, *rest)

    def export(x: Any, *, src_device: Any, device: Any, **rest: Any) -> Any:
        is_there = _is_hlods(src_device or x.device) and _is_xlas_cpu(device)
        return to_dlpack(x, src_device=src_device, device=None if is_there else device, **rest)

    vars(sys.modules[place_array.__module__]).update(
        _check_device=check, _place_array=place, _to_dlpack=export
    )
