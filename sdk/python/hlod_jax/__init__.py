"""hlod as a JAX backend. JAX finds this package through an entry point: see docs/jax.md."""

import logging
import os


def initialize() -> None:
    """Registers the backend, but only for a user who has asked for it."""
    import jax

    from hlod_jax._client import targets_cpu

    platforms = (jax.config.values["jax_platforms"] or "").split(",")
    # Programs choose "cpu" to keep off the GPU, while the user says which CPU backend to run on.
    asked = os.environ.get("JAX_PLATFORMS", "").split(",")
    if platforms == ["cpu"] and asked[0] == "hlod" and targets_cpu():
        platforms = ["hlod"]
    if "hlod" not in platforms:
        return
    if platforms[0] == "hlod" and jax.config.values["jax_platform_name"] == "cpu":
        # The call that loads the plugins has already read this setting, so it cannot be undone.
        logging.getLogger(__name__).warning(
            "hlod: jax_platform_name is 'cpu', so JAX runs on XLA. Unset it to run on hlod."
        )
    # JAX gives a callback its arguments on XLA's CPU backend. The first platform stays the default.
    jax.config.update("jax_platforms", ",".join(dict.fromkeys([*platforms, "cpu"])))

    from hlod_jax import _backend

    _backend.register()
