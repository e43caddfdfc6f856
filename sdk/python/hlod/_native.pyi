from array import array
from collections.abc import Callable
from typing import Any, NewType, TypeAlias, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

Handle = NewType("Handle", object)
GpuMemory = NewType("GpuMemory", object)
Described: TypeAlias = tuple[str, tuple[int, ...]]  # A dtype's name, and a shape.
Listener: TypeAlias = Callable[[str, float, float, int], object] | bool | None

class Description(TypedDict):
    key: str
    cache: str | None
    level: str
    target: str
    replicas: int
    scratch_bytes: int
    parameters: list[Described]
    results: list[Described]
    fixed: tuple[int, ...]
    prepared_bytes: int

version: str

def compile(
    module: bytes,
    level: str,
    target: str,
    replicas: int,
    no_cache: bool,
    label: bytes,
    strict: int,
    retry: tuple[int, float, float],
    deadline: float,
    progress: Listener,
    fixed: array[int],
    /,
) -> Handle: ...
def promote(handle: Handle, deadline: float, progress: Listener, /) -> None: ...
def load(path: bytes, weights: bytes = ..., /) -> Handle: ...
def save(handle: Handle, path: bytes, /) -> None: ...
def save_model(handle: Handle, path: bytes, manifest: str, tensors: bytes, /) -> None: ...
def describe(handle: Handle, /) -> Description: ...
def arity(handle: Handle, /) -> tuple[int, int]:
    """How many replicas there are, and how many arguments each takes."""

def hlo_name(dtype_name: str, /) -> str | None: ...
def to_gpu(array: NDArray[Any], /) -> GpuMemory: ...
def from_gpu(memory: GpuMemory, to: NDArray[np.uint8], /) -> None: ...
def run_on_gpu(
    handle: Handle, memories: tuple[GpuMemory, ...], donated: bytes, seed: int | None, /
) -> list[GpuMemory]: ...
def run(
    handle: Handle,
    values: tuple[ArrayLike, ...],
    donated: bytes,
    seed: int | None,
    adapt: Callable[[int, ArrayLike], NDArray[Any]],
    /,
) -> list[NDArray[Any]]:
    """Each result lies in pooled memory, or in a donated array.

    `values` and the results are those of each replica in turn.
    `adapt` is called for each value that is not a contiguous, aligned ndarray of its dtype.
    """

def run_at(handle: Handle, arguments: list[int], results: list[int], threads: int, /) -> None: ...
def bind_at(handle: Handle, arguments: list[int], threads: int, /) -> Handle: ...
def capsule_address(capsule: object, /) -> int | None: ...
def register_ffi_target(name: bytes, /, *stages: int) -> None: ...
def register_untyped_target(name: bytes, function: int, /) -> None: ...
def register_ffi_type(name: bytes, type_id: int, type_info: int, /) -> None: ...
def set_ffi_resolver(function: int, /) -> None: ...
