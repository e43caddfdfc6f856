from typing import Literal

Fault = Literal["refused", "usage", "environment", "cancelled", "internal"]

_FAULTS: dict[int, Fault] = {1: "refused", 2: "usage", 3: "environment", 4: "cancelled"}
_FFI_CODES = (
    None, "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND",
    "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED",
    "OUT_OF_RANGE", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED",
)  # fmt: skip


class Error(Exception):
    """A failure of hlod's. `fault` says whose it is.

    "refused": the module or an input is wrong. "usage": the call is. "environment": the daemon,
    the disk or the machine failed. "cancelled": the compile was. "internal": a bug in hlod.

    `ffi_code` is the code with which an FFI handler failed, such as "INVALID_ARGUMENT", or
    "NOT_FOUND" if a call has no handler. It is None for any other failure.
    """

    __module__ = "hlod"

    def __init__(self, message: str, fault: Fault = "refused", ffi_code: str | None = None) -> None:
        super().__init__(message)
        self.fault = fault
        self.ffi_code = ffi_code


class RecompileWarning(UserWarning):
    """One program keeps being compiled again, for a reason that can be avoided."""

    __module__ = "hlod"


def from_fault(number: int, ffi_code: int, message: bytes) -> Error:
    """Translates an error of the C API, whose message may quote any bytes of a module."""
    text = message.decode(errors="backslashreplace")
    return Error(text, _FAULTS.get(number, "internal"), _FFI_CODES[ffi_code])
