"""Calls the Python functions of JAX's callbacks, with NumPy arrays in place of a run's buffers.

sdk/pjrt/jax/callbacks.cc is the other side.
"""

import ctypes
import math
import traceback
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64, c_void_p, py_object
from typing import Any

import numpy as np

from hlod._dtypes import dtype_named

_PACKED_BITS = (2, 4)  # The FFI puts several such elements in a byte, from its low bits up.


class _Buffer(ctypes.Structure):
    _fields_ = (
        ("dtype", c_char_p),  # It is None for a token.
        ("bits", c_int),
        ("data", c_void_p),
        ("rank", c_int64),
        ("dims", POINTER(c_int64)),
    )

    def _bytes(self, count: int) -> np.ndarray[Any, Any]:
        memory = (ctypes.c_char * count).from_address(self.data or 0)
        return np.frombuffer(memoryview(memory), np.uint8)

    def _shifts(self) -> np.ndarray[Any, Any]:
        return np.arange(0, 8, self.bits, dtype=np.uint8)

    def read(self) -> np.ndarray[Any, Any] | None:
        """Gives a copy, since the function may keep it and the run will reuse the memory."""
        if self.dtype is None:
            return None
        dtype, shape = dtype_named(self.dtype.decode()), self.dims[: self.rank]
        count = math.prod(shape)
        if count == 0:
            return np.empty(shape, dtype)
        if self.bits in _PACKED_BITS:
            packed = self._bytes((count * self.bits + 7) // 8)
            data = (packed[:, None] >> self._shifts()).ravel()[:count] & (2**self.bits - 1)
        else:
            data = self._bytes(count * dtype.itemsize).copy()
        array: np.ndarray[Any, Any] = data.view(dtype).reshape(shape)
        array.flags.writeable = False
        return array

    def write(self, array: Any) -> None:
        if self.dtype is None:
            return
        # JAX has checked the shape and the type. A float0 has no bytes, and stands for False.
        dtype = dtype_named(self.dtype.decode())
        array = array if array.itemsize else np.zeros(array.shape, dtype)
        data = np.asarray(array, dtype, order="C").reshape(math.prod(self.dims[: self.rank]))
        data = data.view(np.uint8)
        if self.bits in _PACKED_BITS:
            shifts = self._shifts()
            data = np.pad(data & (2**self.bits - 1), (0, -data.size % shifts.size))
            data = np.bitwise_or.reduce(data.reshape(-1, shifts.size) << shifts, axis=1)
        ctypes.memmove(self.data, data.ctypes.data, data.size)


_Failure = CFUNCTYPE(c_void_p, c_char_p)


@CFUNCTYPE(c_void_p, py_object, POINTER(_Buffer), c_int64, c_int64, _Failure)  # type: ignore[untyped-decorator]
def _call(function: Any, buffers: Any, operands: int, results: int, failure: Any) -> Any:
    try:
        values = function(*(buffer.read() for buffer in buffers[:operands]))
        for i in range(results):
            buffers[operands + i].write(values[i])
    except BaseException:  # No exception may unwind into C.
        message = f"CpuCallback error calling callback: {traceback.format_exc()}"
        return failure(message.encode(errors="replace"))
    return None


def register(plugin: ctypes.CDLL) -> None:
    plugin.hlod_pjrt_serve_python_callbacks(_call)
