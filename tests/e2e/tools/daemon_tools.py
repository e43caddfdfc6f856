"""Modules, clients and waits for the tests of the daemon and its cache."""

import base64
import contextlib
import http.client
import json
import os
import random
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

PATIENCE = 60
NOBODY = 65534

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")


def scaling(factor=2, names=("m", "x", "c", "y")):
    module, x, c, y = names
    return (
        f"HloModule {module}\nENTRY {module}_entry {{\n  {x} = f32[] parameter(0)\n"
        f"  {c} = f32[] constant({factor})\n  ROOT {y} = f32[] multiply({x}, {c})\n}}\n"
    )


def lookup_table(length):
    """Its executable holds a constant of 8 * `length` bytes."""
    values = ",".join(map(str, range(length)))
    return (
        f"HloModule table\nENTRY main {{\n  x = s64[{length}] parameter(0)\n"
        f"  c = s64[{length}] constant({{{values}}})\n  ROOT y = s64[{length}] add(x, c)\n}}\n"
    )


def chain(length, seed=0):
    """At a length of 100,000 it takes about a second to compile."""
    ops = ("add", "multiply", "maximum")
    lines = (f"  v{i + 1} = f32[64] {ops[i % 3]}(v{i}, v0)\n" for i in range(length))
    return (
        f"HloModule chain\nENTRY main {{\n  v0 = f32[64] parameter(0)\n{''.join(lines)}"
        f"  seed = s32[] constant({seed})\n"
        f"  ROOT all = (f32[64], s32[]) tuple(v{length}, seed)\n}}\n"
    )


def field(number, value, more=0):
    """One field of a protobuf message, but for `more` bytes at its end."""

    def varint(n):
        return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)

    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value) + more) + value


def write_constant(path, megabytes):
    """An HloModuleProto whose result is so many bytes."""
    size = megabytes * 10**6
    shape = field(2, 6) + field(3, size)
    literal = field(8, field(1, shape) + field(3, b"", size), size)
    root = field(1, b"c") + field(2, b"constant") + field(3, shape) + field(35, 1) + literal
    entry = field(1, b"main") + field(5, 1) + field(6, 1) + field(2, root, size)
    with path.open("wb") as file:
        file.write(field(1, b"large") + field(2, b"main") + field(6, 1) + field(3, entry, size))
        file.writelines([random.randbytes(1000) * 1000] * megabytes)


def compile_text(sandbox, module, *flags):
    return sandbox.json("hloc", "compile", sandbox.write("module", module), *flags)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)
    return value


def state_of(pid):
    """The kernel's letter for a process: T if it is stopped, Z or X if it has ended."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "X"


def has_ended(pid):
    return state_of(pid) in "ZX"


def daemons_working_in(folder):
    """Each hlod that has a file open under `folder`, with that file."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "comm").read_text() == "hlod\n":
                for file in map(Path.readlink, (process / "fd").iterdir()):
                    if file.is_relative_to(folder):
                        found[int(process.name)] = str(file)
    return found


def connect(endpoint):
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect("\0" + endpoint[1:])
    except OSError:
        connection.close()
        raise
    connection.settimeout(PATIENCE)
    return connection


def http_connection(endpoint):
    connection = http.client.HTTPConnection("localhost")
    connection.sock = connect(endpoint)
    return connection


def http_call(sandbox, method, path, body=None, headers=None):
    with contextlib.closing(http_connection(sandbox.endpoint)) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read()


def compile_request(module, **options):
    """It is verified, like every other request of a sandbox, so that it has the same key."""
    encoded = base64.b64encode(module.encode()).decode()
    return json.dumps({"module": encoded, "verify": True, **options})


def grpc_call(sandbox, method, request="{}", code=0):
    client = sandbox.bin.parent / "tests" / "grpc_call"
    target = f"unix-abstract:{sandbox.endpoint[1:]}"
    return sandbox.run(client, target, method, input=request, code=code).stdout


def status(sandbox):
    return json.loads(http_call(sandbox, "POST", "/v1/Status")[1])


def jobs(sandbox):
    return json.loads(http_call(sandbox, "POST", "/v1/Jobs")[1])["jobs"]


def counter(sandbox, name):
    return int(status(sandbox)["counters"][name])


def workers(sandbox, busy=None):
    return [w["pid"] for w in status(sandbox)["workers"] if busy in (None, w["busy"])]


@contextlib.contextmanager
def background(sandbox, program, *args, through=(), **options):
    """`through` is a command that sets the process up, and then becomes the program."""
    command = [*through, sandbox.bin / program, *args]
    defaults = {"env": sandbox.env, "cwd": sandbox.folder, "text": True}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **defaults | pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def foreground_daemon(sandbox, *flags, **options):
    def answers():
        assert process.poll() is None, process.communicate()
        with contextlib.suppress(ConnectionError):
            return status(sandbox)

    with background(sandbox, "hlod", *flags, **options) as process:
        eventually(answers)
        yield process


def freeze(pids):
    """Stops workers, so that a request stays in flight for as long as a test needs."""
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    eventually(lambda: all(state_of(pid) == "T" for pid in pids))


def result_of(process, code=0):
    output, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == code, errors
    return json.loads(output) if code == 0 else errors
