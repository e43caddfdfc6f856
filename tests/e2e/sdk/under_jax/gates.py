"""An FFI handler that holds a run until the test lets it go, so that no test depends on timing."""

import ctypes
import itertools
import threading
import time
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_size_t, c_void_p

import jax

import hlod

PATIENCE = 30
# A program with a handler is queued on its first call, unless its arrays are much smaller.
SIZE = 4096

_names = (f"gate_{number}" for number in itertools.count())
_Words = POINTER(c_void_p)


class _ErrorCreate(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("next", c_void_p), ("message", c_char_p), ("code", c_int))


def _describe(frame):
    """Answers the FFI's query for a handler's version with that of the API."""
    metadata = ctypes.cast(ctypes.cast(frame[1], _Words)[3], _Words)
    metadata[3] = ctypes.cast(frame[2], _Words)[4]


def _error(frame, message):
    create = CFUNCTYPE(c_void_p, POINTER(_ErrorCreate))(ctypes.cast(frame[2], _Words)[6])
    return create(_ErrorCreate(ctypes.sizeof(_ErrorCreate), None, message.encode(), 3))


class Gate:
    """As a JAX function it is the identity. Once it is open, each run calls `action`."""

    def __init__(self, action=lambda: None, has_side_effect=False):
        self._name, self._action, self._has_side_effect = next(_names), action, has_side_effect
        self._reached, self._opened = threading.Event(), threading.Event()
        self.threads = []
        hlod.register_ffi_target(self._name, CFUNCTYPE(c_void_p, _Words)(self._handle))

    def _handle(self, frame):
        if frame[1]:
            return _describe(frame)
        self.threads.append(threading.get_ident())
        self._reached.set()
        try:
            assert self._opened.wait(PATIENCE), "the gate was never opened"
            time.sleep(0.006)  # The next call of a program that took this long is queued too.
            self._action()
        except Exception as error:
            return _error(frame, repr(error))
        return None

    def __call__(self, x):
        return jax.ffi.ffi_call(
            self._name, x, input_output_aliases={0: 0}, has_side_effect=self._has_side_effect
        )(x)

    def await_run(self):
        assert self._reached.wait(PATIENCE)

    def open(self):
        self._opened.set()
        return self
