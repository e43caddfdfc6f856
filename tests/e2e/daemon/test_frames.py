"""The frames in which hlod's own clients send compiles: see proto/channel.h.

Clients and daemons of different releases meet here, so these tests spell out the bytes.
"""

import contextlib
import select
import struct

from client_tools import message
from daemon_tools import PATIENCE, compile_text, connect, foreground_daemon, scaling

PREFACE = b"HLOD * FRAMES/1\r\n\r\n"
HELLO, COMPILE, DONE, FAILED, IDENTIFY = range(5)
HEADER = struct.Struct("<QQQ")
REFUSED, USAGE, BUSY = 1, 2, 7


def frame(kind, head=b"", body=b""):
    return HEADER.pack(kind, len(head), len(body)) + head + body


def receive(stream):
    kind, head_size, body_size = HEADER.unpack(stream.read(HEADER.size))
    return kind, stream.read(head_size), stream.read(body_size)


@contextlib.contextmanager
def greeted(sandbox):
    with connect(sandbox.endpoint) as socket, socket.makefile("rb") as stream:
        socket.sendall(PREFACE)
        assert receive(stream) == (HELLO, b"", b"")
        yield socket, stream


def failure_kind(stream):
    kind, head, _ = receive(stream)
    assert (kind, head[0]) == (FAILED, 1 << 3)
    return head[1]


def test_one_connection_serves_failures_and_compiles(sandbox):
    with foreground_daemon(sandbox, "--workers=1"), greeted(sandbox) as (socket, stream):
        socket.sendall(frame(COMPILE, b"\xff") + frame(COMPILE, body=b"not a module"))
        assert [failure_kind(stream), failure_kind(stream)] == [USAGE, REFUSED]
        socket.sendall(frame(COMPILE, message({2: "eager"}), scaling().encode()))
        kind, head, body = receive(stream)
    assert kind == DONE
    assert message({3: "miss", 4: "eager"}) in head
    assert body.startswith(b"\x89HLOX")


def test_what_is_not_a_compile_ends_only_its_own_connection(sandbox):
    with foreground_daemon(sandbox, "--workers=1"):
        for wrong in (frame(IDENTIFY), frame(999), HEADER.pack(COMPILE, 0, 2**31 - 1)):
            with greeted(sandbox) as (socket, stream):
                socket.sendall(wrong)
                assert stream.read() == b""
        with connect(sandbox.endpoint) as socket:
            socket.sendall(PREFACE.replace(b"/1", b"/2"))
            assert socket.recv(1) == b""
        assert compile_text(sandbox, scaling())["cache"] == "miss"


def test_a_user_with_too_many_requests_is_told_so_before_sending_a_module(sandbox):
    """96 descriptors allow 32 connections, and so 16 requests."""
    with (
        foreground_daemon(sandbox, "--workers=1", through=["prlimit", "--nofile=96"]),
        contextlib.ExitStack() as stack,
    ):
        streams = {}
        for _ in range(17):
            socket, stream = stack.enter_context(greeted(sandbox))
            socket.sendall(HEADER.pack(COMPILE, 0, 1 << 20))
            streams[socket] = stream
        [answered], _, _ = select.select(streams, [], [], PATIENCE)
        assert failure_kind(streams[answered]) == BUSY
