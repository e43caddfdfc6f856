"""Tells the plugin when JAX compiles, so that Ctrl-C can end a compile here and in the daemon.

Python runs its signal handlers only between its own instructions, and so not while the main thread
waits for the plugin. sdk/pjrt/jax/interrupts.h explains how the plugin notices the signal instead.
"""

import ctypes
import signal
import sys
import threading
from typing import Any

from jax import monitoring

# JAX reports this event on the thread that compiles: as a scalar before, and as a duration after.
_COMPILE = "/jax/core/compile/backend_compile_duration"


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def register(plugin: ctypes.CDLL) -> None:
    def before(event: str, *_: Any, **__: Any) -> None:
        if event == _COMPILE:
            # A handler of the user's own may want the compile to go on.
            raises = signal.getsignal(signal.SIGINT) is signal.default_int_handler
            plugin.hlod_pjrt_compile_begins(_is_main_thread(), raises)

    def after(event: str, *_: Any, **__: Any) -> None:
        if event == _COMPILE:
            plugin.hlod_pjrt_compile_ends(_is_main_thread(), sys.exception() is not None)

    monitoring.register_scalar_listener(before)
    monitoring.register_event_duration_secs_listener(after)
