"""A client that speaks the frames of proto/channel.h.

Clients and daemons of different releases meet there, so this spells out the bytes.
"""

import contextlib
import os
import socket
import struct
from typing import NamedTuple

from client_tools import message
from daemon_tools import connect

PREFACE = b"HLOD * FRAMES/2\r\n\r\n"
HELLO, COMPILE, DONE, FAILED, SEND_MODULE, MODULE, PROGRESS, IDENTIFY = range(8)
HEADER = struct.Struct("<QQQ")
REFUSED, USAGE, BUSY = 1, 2, 7


class Frame(NamedTuple):
    kind: int
    head: bytes
    body: bytes
    files: list


def frame(kind, head=b"", body=b""):
    return HEADER.pack(kind, len(head), len(body)) + head + body


def by_digest(digest):
    return frame(COMPILE, message({2: "eager", 23: digest}))


def read(connection, size):
    data = b""
    while len(data) < size:
        more = connection.recv(size - len(data))
        assert more, "the daemon hung up"
        data += more
    return data


def receive(connection, skipping=(PROGRESS,)):
    while True:
        header, files, _, _ = socket.recv_fds(connection, HEADER.size, 1)
        kind, *sizes = HEADER.unpack(header)
        found = Frame(kind, *(read(connection, size) for size in sizes), files)
        if kind not in skipping:
            return found


def failure_kind(connection):
    kind, head, _, _ = receive(connection)
    assert (kind, head[0]) == (FAILED, 1 << 3)
    return head[1]


def source_of(answer):
    assert answer.kind == DONE
    [source] = [name for name in ("miss", "hit", "joined") if message({3: name}) in answer.head]
    return source


def connect_as(sandbox, user):
    own = os.geteuid()
    os.seteuid(own if user is None else user)
    try:
        return connect(sandbox.endpoint)
    finally:
        os.seteuid(own)


@contextlib.contextmanager
def greeted(sandbox, user=None):
    with connect_as(sandbox, user) as connection:
        connection.sendall(PREFACE)
        hello = receive(connection)
        assert (hello.kind, len(hello.head), hello.body) == (HELLO, 192, b"")
        yield connection
