"""The frames in which hlod's own clients send compiles: see proto/channel.h."""

import contextlib
import select

from client_tools import message
from daemon_tools import PATIENCE, compile_text, connect, foreground_daemon, scaling
from frame_tools import (
    BUSY,
    COMPILE,
    HEADER,
    IDENTIFY,
    MODULE,
    PREFACE,
    PROGRESS,
    REFUSED,
    SEND_MODULE,
    USAGE,
    by_digest,
    failure_kind,
    frame,
    greeted,
    receive,
    source_of,
)


def test_one_connection_serves_failures_and_compiles(sandbox):
    with foreground_daemon(sandbox, "--workers=1"), greeted(sandbox) as socket:
        socket.sendall(frame(COMPILE, b"\xff") + frame(COMPILE, body=b"not a module"))
        assert [failure_kind(socket), failure_kind(socket)] == [USAGE, REFUSED]
        socket.sendall(frame(COMPILE, message({2: "eager"}), scaling().encode()))
        answer = receive(socket)
    assert message({3: "miss", 4: "eager"}) in answer.head
    assert answer.body.startswith(b"\x89HLOX")


def test_a_request_that_waits_is_sent_its_progress(sandbox, frozen):
    with greeted(sandbox) as socket:
        socket.sendall(frame(COMPILE, message({12: "step"}), scaling().encode()))
        report = receive(socket, skipping=())
    assert report.kind == PROGRESS
    assert message({2: "step"}) in report.head


def test_a_module_is_asked_for_once_and_a_refusal_is_remembered_too(sandbox):
    with foreground_daemon(sandbox, "--workers=1"), greeted(sandbox) as socket:
        for digest, module in ("good", scaling().encode()), ("bad", b"not a module"):
            socket.sendall(by_digest(digest))
            assert receive(socket).kind == SEND_MODULE
            socket.sendall(frame(MODULE, body=module))
            receive(socket)
        socket.sendall(by_digest("good") + by_digest("bad"))
        assert source_of(receive(socket)) == "hit"
        assert failure_kind(socket) == REFUSED
        socket.sendall(frame(COMPILE, message({2: "1", 23: "good"})))
        assert receive(socket).kind == SEND_MODULE


def test_what_is_not_a_compile_ends_only_its_own_connection(sandbox):
    with foreground_daemon(sandbox, "--workers=1"):
        too_large = HEADER.pack(COMPILE, 0, 2**31 - 1)
        for wrong in frame(IDENTIFY), frame(MODULE), frame(999), too_large:
            with greeted(sandbox) as socket:
                socket.sendall(wrong)
                assert socket.recv(1) == b""
        with connect(sandbox.endpoint) as socket:
            socket.sendall(PREFACE.replace(b"/2", b"/3"))
            assert socket.recv(1) == b""
        assert compile_text(sandbox, scaling())["cache"] == "miss"


def test_a_user_with_too_many_requests_is_told_so_before_sending_a_module(sandbox):
    """128 descriptors allow 32 connections, and so 16 requests."""
    with (
        foreground_daemon(sandbox, "--workers=1", through=["prlimit", "--nofile=128"]),
        contextlib.ExitStack() as stack,
    ):
        sockets = [stack.enter_context(greeted(sandbox)) for _ in range(17)]
        for socket in sockets:
            socket.sendall(HEADER.pack(COMPILE, 0, 1 << 20))
        [answered], _, _ = select.select(sockets, [], [], PATIENCE)
        assert failure_kind(answered) == BUSY
