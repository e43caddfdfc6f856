"""Registers handlers of XLA's foreign function interface, in the forms that jax.ffi takes."""

import ctypes
from _ctypes import CFuncPtr
from collections.abc import Callable, Mapping

from hlod import _native
from hlod._error import Error

_STAGES = ("instantiate", "prepare", "initialize", "execute")
_GPU_STAGE = "record"

_Resolver = ctypes.CFUNCTYPE(None, ctypes.c_char_p)

# An executable may call these functions for as long as the process lives.
_kept: list[object] = []


def _address(pointer: object, what: str) -> int:
    if isinstance(pointer, (CFuncPtr, ctypes._Pointer, ctypes.c_void_p)):
        address = ctypes.cast(pointer, ctypes.c_void_p).value
    else:
        address = _native.capsule_address(pointer)
    if not address:
        raise Error(f"{what} must be a capsule or a ctypes pointer, but is {pointer!r}", "usage")
    _kept.append(pointer)
    return address


def _encoded(name: str | bytes) -> bytes:
    return name.encode() if isinstance(name, str) else name


def register_ffi_target(name: str | bytes, handler: object, *, api_version: int = 1) -> None:
    """Binds the custom calls to `name`, in the executables that are compiled or loaded afterwards.

    `handler` is a capsule or a ctypes function, or a dictionary of those by stage: "execute", and
    any of "instantiate", "prepare" and "initialize". With `api_version=0` it is a function of the
    untyped interface that XLA had before its FFI.
    """
    if api_version not in (0, 1):
        raise Error(f"api_version is {api_version!r}, but must be 0 or 1", "usage")
    if api_version == 0:
        _native.register_untyped_target(_encoded(name), _address(handler, "the function"))
        return
    handlers = handler if isinstance(handler, Mapping) else {"execute": handler}
    for stage in handlers:
        if stage not in (*_STAGES, _GPU_STAGE):
            raise Error(f"{stage!r} is no stage; the stages are {', '.join(_STAGES)}", "usage")
    addresses = [
        0 if handlers.get(stage) is None else _address(handlers[stage], f"the {stage} handler")
        for stage in _STAGES
    ]
    _native.register_ffi_target(_encoded(name), *addresses)


def register_ffi_type(name: str, registration: object) -> None:
    """Gives a type of handlers' state its number, and says how to destroy such state.

    `registration` has "type_id" and may have "type_info", which are capsules or ctypes pointers
    to an XLA_FFI_TypeId and an XLA_FFI_TypeInfo. It may also be the first of these alone.
    """
    parts = registration if isinstance(registration, Mapping) else {"type_id": registration}
    info = parts.get("type_info")
    _native.register_ffi_type(
        name.encode(),
        _address(parts.get("type_id"), "type_id"),
        0 if info is None else _address(info, "type_info"),
    )


def set_resolver(resolve: Callable[[str], object]) -> None:
    """Has `resolve` told of each target that an executable needs and nobody has registered.

    It may register the target. It is called on the thread that loads the executable.
    """

    def told(name: bytes) -> None:
        resolve(name.decode(errors="replace"))

    _native.set_ffi_resolver(_address(_Resolver(told), "the resolver"))
