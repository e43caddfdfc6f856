"""Spares jaxlib the work of rewriting a program for the plugin.

jaxlib turns every program into versioned StableHLO before a plugin sees it, which takes many times
as long as a hit in hlod's cache. A saved executable, though, it passes on as it is. So it is told
to load one, which is only a stand-in: the program's digest. The plugin looks that up as it would
any program. Only on a miss does it ask for the text or the bytecode, and then gets the original's.
"""

import hashlib
import threading
import weakref
from dataclasses import dataclass
from typing import Any

_PREFIX = b"hlod.StandIn."  # As in sdk/pjrt/compile.cc.
# Past this jaxlib converts the program faster than MLIR prints it.
_MOST_BYTES_TO_PRINT = 1 << 20


@dataclass(frozen=True)
class StandIn:
    """The plugin can get from `code` to the original for as long as something holds this."""

    code: bytes
    module: Any
    bytecode: bytes


_by_code: "weakref.WeakValueDictionary[bytes, StandIn]" = weakref.WeakValueDictionary()
_lock = threading.Lock()


def stand_in_for(module: Any, bytecode: bytes) -> StandIn:
    code = _PREFIX + hashlib.sha256(bytecode).digest()
    with _lock:
        return _by_code.setdefault(code, StandIn(code, module, bytecode))


def _original(code: bytes) -> StandIn | None:
    return _by_code[code] if code.startswith(_PREFIX) else None


def original_text(code: bytes) -> bytes:
    original = _original(code)
    if not original or len(original.bytecode) > _MOST_BYTES_TO_PRINT:
        return b""
    text: str = original.module.operation.get_asm(
        print_generic_op_form=True, enable_debug_info=True, assume_verified=True
    )
    return text.encode()


def original_bytecode(code: bytes) -> bytes:
    original = _original(code)
    return original.bytecode if original else code
