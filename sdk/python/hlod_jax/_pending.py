"""Waits for queued runs before Python forks or exits. sdk/pjrt/jax/pending.cc is the other side.

A forked child lacks the threads that would finish them, and at exit their handlers may need Python.
"""

import atexit
import ctypes
import os
import signal
import threading

from hlod import plugin_path


def register() -> None:
    plugin = ctypes.CDLL(plugin_path())  # Its functions give up the GIL.

    def await_all() -> None:
        # Python could not act on Ctrl-C before the wait had ended.
        is_main = threading.current_thread() is threading.main_thread()
        if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            plugin.hlod_pjrt_await_all_runs()
            return
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        plugin.hlod_pjrt_await_all_runs()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    atexit.register(await_all)
    os.register_at_fork(before=plugin.hlod_pjrt_await_own_runs)
