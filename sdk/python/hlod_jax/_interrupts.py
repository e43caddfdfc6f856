"""Makes Ctrl-C end a compile, both here and in the daemon.

Python handles signals only on the main thread, between its own instructions. So that thread waits
while another calls jaxlib. jaxlib in turn calls the plugin from a pool of its own, and the plugin
cannot tell by the thread whose compile it has. So each carries a ticket among its options.
"""

import _thread
import atexit
import ctypes
import itertools
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

_TICKET = "hlod_ticket"  # As in sdk/pjrt/compile.cc.
_SECONDS_TO_WIND_UP = 10
_tickets = itertools.count(1)


def interruptibly(plugin: ctypes.CDLL, options: Any, work: Callable[[], Any]) -> Any:
    """Returns what `work` does, which compiles a program with jaxlib's `options`."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    ticket = next(_tickets)
    options.env_option_overrides = [*options.env_option_overrides, (_TICKET, ticket)]
    outcomes: SimpleQueue[tuple[Any, Exception | None]] = SimpleQueue()
    running = threading.Lock()

    def run() -> None:
        with running:
            try:
                outcomes.put((work(), None))
            except Exception as error:
                outcomes.put((None, error))

    try:
        _thread.start_new_thread(run, ())  # A threading.Thread takes a tenth of a hit to start.
        result, error = outcomes.get()
    except BaseException:
        # The plugin then hangs up, and the daemon drops the job unless another client waits for it.
        plugin.hlod_pjrt_abandon(ctypes.c_int64(ticket))
        # A thread that comes back from jaxlib while Python shuts down would abort the process.
        atexit.register(running.acquire, timeout=_SECONDS_TO_WIND_UP)
        raise
    if error:
        raise error
    return result
