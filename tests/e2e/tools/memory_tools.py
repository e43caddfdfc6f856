"""Helpers for a process that watches or limits its own memory."""

import contextlib
import resource
from pathlib import Path

MIB = 1 << 20


def _status(field):
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) << 10


def resident():
    return _status("VmRSS")


def peak_growth(work):
    """How far `work` raises the resident memory, at its highest."""
    Path("/proc/self/clear_refs").write_text("5")
    before = resident()
    work()
    return _status("VmHWM") - before


@contextlib.contextmanager
def room_for(size, kind=resource.RLIMIT_AS):
    """Lets the process map this many bytes more than it has."""
    before = resource.getrlimit(kind)
    mapped = _status("VmSize" if kind == resource.RLIMIT_AS else "VmData")
    resource.setrlimit(kind, (mapped + size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, before)


def filler(mebibytes):
    """A module that makes a result of this size, and adds 1 to a small one that may be donated."""
    large = f"f32[{mebibytes * MIB // 4}]"
    return f"""HloModule filler
        ENTRY main {{
          x = f32[4] parameter(0)
          one = f32[] constant(1)
          ones = f32[4] broadcast(one), dimensions={{}}
          next = f32[4] add(x, ones)
          large = {large} broadcast(one), dimensions={{}}
          ROOT both = (f32[4], {large}) tuple(next, large)
        }}"""
