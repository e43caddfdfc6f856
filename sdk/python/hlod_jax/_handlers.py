"""Gives hlod the FFI handlers that the process has registered with JAX for the CPU.

jaxlib queues what is registered for a platform until a registrar comes, and the first registrar
stays. hlod's comes before XLA's, since JAX loads its plugins before it starts any backend. It
passes everything on to XLA, and keeps it until a program asks for it.
"""

from typing import Any

from hlod import _ffi
from hlod_jax._private import private


def register() -> None:
    client, xla = private("lib", "xla_client"), private("lib", "_jax")
    targets: dict[str, tuple[Any, int]] = {}

    def add_target(name: Any, handler: Any, platform: str, api_version: int, traits: int) -> None:
        xla.register_custom_call_target(name, handler, platform, api_version, traits)
        targets[name.decode() if isinstance(name, bytes) else name] = handler, api_version

    def add_type(name: str, registration: Any) -> None:
        xla.register_custom_type(name, registration)  # This gives the type its number.
        _ffi.register_ffi_type(name, registration)

    def resolve(name: str) -> None:
        if name.startswith("lapack_"):
            # JAX loads LAPACK when it lowers a call, but a saved program is not lowered again.
            private("lib", "lapack")._lapack.initialize()
        if name in targets:
            handler, api_version = targets[name]
        else:  # jaxlib registers a few from C++. XLA lists those, but without their first stage.
            handler = client.custom_call_targets("Host").get(name)
            api_version = 1 if isinstance(handler, dict) else 0
        if handler is not None:
            _ffi.register_ffi_target(name, handler, api_version=api_version)

    # XLA refuses a handler until it knows the type of its state.
    client.register_custom_type_handler("cpu", add_type)
    client.register_custom_call_handler("cpu", add_target)
    _ffi.set_resolver(resolve)
