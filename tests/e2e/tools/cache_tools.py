"""Modules of a known size, a quick client, and ways to harm a cache."""

import base64
import contextlib
import json
import random
import re
import shutil
import sqlite3

from conftest import Sandbox
from daemon_tools import compile_request, http_call

# Lengths for `noise`. An executable holds the constant twice: to run, and in its module.
INLINE, IN_A_FILE = 100, 6000


def noise(length, seed=0):
    """Adds a constant of 8 * `length` bytes that do not compress."""
    generator = random.Random(seed)
    values = ",".join(str(generator.getrandbits(64)) for _ in range(length))
    return (
        f"HloModule noise\nENTRY main {{\n  x = u64[{length}] parameter(0)\n"
        f"  c = u64[{length}] constant({{{values}}})\n  ROOT y = u64[{length}] add(x, c)\n}}\n"
    )


def request(sandbox, module, level="eager", **options):
    """Asks a running daemon, without the cost of starting hloc."""
    body = compile_request(module, level=level, **options)
    code, answer = http_call(sandbox, "POST", "/v1/Compile", body)
    assert code == 200, answer
    answer = json.loads(answer)
    return answer | {"executable": base64.b64decode(answer["executable"])}


def stored_keys(sandbox, *flags):
    return [entry["key"] for entry in sandbox.json("hlocache", "ls", *flags)]


def bytes_in(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def run_sql(sandbox, script):
    with contextlib.closing(sqlite3.connect(sandbox.cache_dir / "index.db")) as index:
        index.executescript(script)


def flip_a_byte(file, offset=None):
    contents = bytearray(file.read_bytes())
    contents[len(contents) // 2 if offset is None else offset] ^= 1
    file.write_bytes(contents)


def sharing_the_cache(sandbox):
    """A sandbox with an endpoint of its own."""
    other = Sandbox(sandbox.folder)
    other.env = sandbox.env | other.settings
    return other


def damage_the_schema(sandbox):
    """Makes SQLite reject the whole index, though the rows of its entries are intact."""
    damage = "UPDATE sqlite_schema SET sql = sql || ' X' WHERE name = 'failures'"
    run_sql(sandbox, f"PRAGMA writable_schema = ON; {damage}")


def with_fault(sandbox, kind, step=0, folder=None):
    """An environment in which the cache's folder misbehaves: see tests/cache/fault_injection.h."""
    return sandbox.env | {
        "LD_PRELOAD": str(sandbox.bin.parent / "lib" / "libhlod_fault_injection.so"),
        "INJECT_FAULT": f"{kind} {step} {folder or sandbox.cache_dir}",
        "ASAN_OPTIONS": "verify_asan_link_order=0",
    }


def upgrade(sandbox):
    """Gives the sandbox programs whose compiler has another identity, and stops its daemon."""
    source = (sandbox.bin.parent / "generated" / "hlod_compiler_digest.cc").read_bytes()
    [digest] = re.findall(rb"[0-9a-f]{64}", source)
    sandbox.stop()
    folder = sandbox.folder / "upgraded"
    folder.mkdir()
    for program in ("hloc", "hlocache", "hlod", "hlod-worker"):
        shutil.copy(sandbox.bin / program, folder)
    worker = (folder / "hlod-worker").read_bytes()
    assert digest in worker
    (folder / "hlod-worker").write_bytes(worker.replace(digest, digest[::-1]))
    sandbox.bin = folder
