"""Compiles HLO and StableHLO modules through the hlod daemon, and runs them on NumPy arrays.

executable = hlod.compile(Path("model.hlo"))
outputs = executable.run(*arrays)
"""

import importlib
from types import ModuleType

from hlod import _native
from hlod._error import Error, RecompileWarning
from hlod._executable import Executable, compile, load
from hlod._ffi import register_ffi_target, register_ffi_type
from hlod._gpu import GpuArray, to_gpu
from hlod._options import Progress, Retry
from hlod._paths import plugin_path
from hlod._types import ArrayType

__all__ = [
    "ArrayType",
    "Error",
    "Executable",
    "GpuArray",
    "Progress",
    "RecompileWarning",
    "Retry",
    "compile",
    "load",
    "plugin_path",
    "register_ffi_target",
    "register_ffi_type",
    "to_gpu",
]
__version__: str = _native.version


def __getattr__(name: str) -> ModuleType:
    """hlod.torch is imported at its first use, since it imports PyTorch."""
    if name == "torch":
        return importlib.import_module("hlod.torch")
    raise AttributeError(f"module 'hlod' has no attribute {name!r}")
