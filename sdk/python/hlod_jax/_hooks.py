"""What the plugin asks of Python. sdk/pjrt/hooks.cc is the other side."""

import ctypes
import itertools
import traceback
import weakref
from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any, ClassVar

import numpy as np

from hlod import ArrayType

_Convert = CFUNCTYPE(c_bool, c_void_p, c_void_p, c_size_t)
_CallBack = CFUNCTYPE(c_bool, c_void_p, c_int64, c_int, POINTER(c_void_p))
_installed: list[object] = []


def _view(address: int | None, of: ArrayType) -> np.ndarray[Any, Any]:
    size = of.dtype.itemsize * int(np.prod(of.shape))
    if size == 0:
        return np.empty(of.shape, of.dtype)
    memory = (ctypes.c_char * size).from_address(address or 0)
    return np.ndarray(of.shape, of.dtype, memoryview(memory))


class Callback:
    """A function that a program calls by its number, for as long as something holds this."""

    _numbers = itertools.count()
    by_number: ClassVar["weakref.WeakValueDictionary[int, Callback]"] = (
        weakref.WeakValueDictionary()
    )

    def __init__(
        self,
        function: Callable[..., Sequence[Any]],
        operands: list[ArrayType],
        results: list[ArrayType],
        first_replica_only: bool,
    ) -> None:
        self.number = next(self._numbers)
        self._function = function
        self._operands = operands
        self._results = results
        self._first_replica_only = first_replica_only
        self.by_number[self.number] = self

    def __call__(self, replica: int, buffers: Any) -> None:
        if self._first_replica_only and replica != 0:
            return
        # The function may keep its arguments, and the run will reuse their memory.
        values = self._function(
            *(_view(buffers[i], operand).copy() for i, operand in enumerate(self._operands))
        )
        if len(values) != len(self._results):
            raise ValueError(f"it returned {len(values)} arrays, not {len(self._results)}")
        for i, (value, result) in enumerate(zip(values, self._results, strict=True)):
            if (value.shape, value.dtype) != (result.shape, result.dtype):
                raise ValueError(
                    f"its result {i} is {value.dtype}{list(value.shape)}, "
                    f"but was declared as {result.dtype}{list(result.shape)}"
                )
            _view(buffers[len(self._operands) + i], result)[...] = value


def install(
    plugin: ctypes.CDLL,
    version: str,
    to_text: Callable[[bytes], bytes],
    to_hlo: Callable[[bytes], bytes],
    to_elements: Callable[[bytes], bytes],
) -> None:
    """`version` must change whenever the same program could be converted differently."""
    plugin.hlod_pjrt_reply.argtypes = [c_void_p, c_char_p, c_size_t]

    def answer(reply: int, work: Callable[[], bytes | None]) -> bool:
        try:
            text, succeeded = work() or b"", True
        except BaseException:  # Nothing may unwind into C.
            text, succeeded = traceback.format_exc().encode(errors="replace"), False
        plugin.hlod_pjrt_reply(reply, text, len(text))
        return succeeded

    def converter(convert: Callable[[bytes], bytes]) -> object:
        def hook(reply: int, address: int, size: int) -> bool:
            return answer(reply, lambda: convert(ctypes.string_at(address, size)))

        return _Convert(hook)

    def call_back(reply: int, number: int, replica: int, buffers: Any) -> bool:
        return answer(reply, lambda: Callback.by_number[number](replica, buffers))

    converters = map(converter, (to_text, to_hlo, to_elements))
    _installed[:] = version.encode(), *converters, _CallBack(call_back)
    plugin.hlod_pjrt_set_hooks(*_installed)
