"""hlod as a JAX backend. JAX finds this package through an entry point: see docs/jax.md."""


def initialize() -> None:
    """Registers the backend, but only for a user who has asked for it."""
    import jax

    platforms = (jax.config.values["jax_platforms"] or "").split(",")
    if "hlod" not in platforms:
        return
    # JAX gives a callback its arguments on the CPU backend. The first platform stays the default.
    if "cpu" not in platforms:
        jax.config.update("jax_platforms", ",".join([*platforms, "cpu"]))

    from hlod_jax import _backend

    _backend.register()
