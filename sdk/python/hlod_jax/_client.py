"""The options with which JAX creates the plugin's client."""

import os
import re

import jax

_DEVICE_COUNT_FLAG = re.compile(r"--xla_force_host_platform_device_count=[\"']?(\d+)")


def targets_cpu() -> bool:
    return not os.environ.get("HLOD_TARGET", "").startswith("cuda")


def _requested_cpu_devices() -> int | None:
    """JAX's setting comes before XLA's flag, and the last flag counts, as on JAX's own backend."""
    if (count := int(jax.config.jax_num_cpu_devices)) >= 0:
        return count
    counts = _DEVICE_COUNT_FLAG.findall(os.environ.get("XLA_FLAGS", ""))
    return int(counts[-1]) if counts else None


def options() -> dict[str, str | int]:
    """JAX asks when it starts its backends, so this sees what was set after `import jax`."""
    chosen: dict[str, str | int] = {
        "asynchronous": jax.config.values["jax_cpu_enable_async_dispatch"],
        "show_programs": True,
    }
    if targets_cpu():
        # JAX and its libraries choose their lowering rules and their handlers by this name.
        chosen["platform_name"] = "cpu"
        if (count := _requested_cpu_devices()) is not None:
            chosen["cpu_device_count"] = count
    return chosen
