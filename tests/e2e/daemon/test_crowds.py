"""Many clients at once: what they send, what they share, and who may hold up whom."""

import contextlib
import fcntl
import os
import select
import signal
import struct
from pathlib import Path

import pytest

from client_tools import message
from daemon_tools import (
    PATIENCE,
    compile_text,
    counter,
    eventually,
    foreground_daemon,
    freeze,
    jobs,
    lookup_table,
    needs_root,
    scaling,
    workers,
)
from frame_tools import (
    COMPILE,
    MODULE,
    SEND_MODULE,
    by_digest,
    frame,
    greeted,
    receive,
    source_of,
)

ANN, BOB = 54321, 54322
TABLE = lookup_table(20_000).encode()
SMALL = frame(COMPILE, message({2: "eager"}), scaling().encode())


@pytest.fixture
def crowd(sandbox):
    """Opens so many connections."""
    with contextlib.ExitStack() as stack:
        yield lambda size, user=None: [
            stack.enter_context(greeted(sandbox, user)) for _ in range(size)
        ]


def send_module(connection, module):
    assert receive(connection).kind == SEND_MODULE
    connection.sendall(frame(MODULE, body=module))


def test_one_of_a_crowd_sends_the_module_and_all_get_one_sealed_file(sandbox, frozen, crowd):
    ranks = crowd(100)
    for rank in ranks:
        rank.sendall(by_digest("table"))
    [asked], _, _ = select.select(ranks, [], [], PATIENCE)
    send_module(asked, TABLE)
    eventually(lambda: [job["callers"] for job in jobs(sandbox)] == [100])
    os.kill(frozen[1], signal.SIGCONT)

    answers = [receive(rank) for rank in ranks]
    assert sorted(map(source_of, answers)) == 99 * ["joined"] + ["miss"]
    files = [file for answer in answers for file in answer.files]
    try:
        assert len(files) == 100
        assert len({os.fstat(file).st_ino for file in files}) == 1
        assert os.pread(files[0], 5, 0) == b"\x89HLOX"
        assert fcntl.fcntl(files[0], fcntl.F_GET_SEALS) & fcntl.F_SEAL_WRITE
    finally:
        list(map(os.close, files))
    assert counter(sandbox, "compiles") == 1


def test_processes_that_hit_run_from_the_same_pages(sandbox):
    compile_text(sandbox, TABLE)
    eventually(lambda: sandbox.json("hlocache", "ls"))
    script = """
import hlod, numpy as np
table = hlod.compile(open("module", "rb").read())
assert table.cache == "hit" and table.run(np.ones(20_000, np.int64))[0][-1] == 20_000
print(*[line.split()[4] for line in open("/proc/self/maps") if "memfd:hlod" in line])
"""
    [inode] = sandbox.python(script).stdout.split()
    assert sandbox.python(script).stdout.split() == [inode]


@pytest.mark.parametrize("leaves", [False, True])
def test_a_sender_that_stalls_or_leaves_is_replaced(sandbox, crowd, leaves):
    with foreground_daemon(sandbox, "--workers=1"):
        first, second = crowd(2)
        first.sendall(by_digest("x"))
        assert receive(first).kind == SEND_MODULE
        second.sendall(by_digest("x"))
        if leaves:
            first.close()
        send_module(second, scaling().encode())
        assert source_of(receive(second)) == "miss"


@needs_root
def test_a_digest_answers_only_the_user_who_sent_its_module(sandbox, crowd):
    with foreground_daemon(sandbox, "--workers=1", f"--users={ANN},{BOB}"):
        executables = set()
        for user, factor in (ANN, 2), (BOB, 3):
            [connection] = crowd(1, user)
            connection.sendall(by_digest("the same"))
            send_module(connection, scaling(factor).encode())
            executables.add(receive(connection).body)
    assert len(executables) == 2


def test_connections_that_hit_take_no_threads(sandbox, crowd):
    def threads():
        return len(list(Path(f"/proc/{daemon.pid}/task").iterdir()))

    with foreground_daemon(sandbox, "--workers=1") as daemon:
        before = threads()
        for rank in crowd(200):
            rank.sendall(SMALL)
            assert source_of(receive(rank)) in ("miss", "hit")
        eventually(lambda: threads() <= before)


def test_hits_go_on_beside_misses_half_sent_requests_and_unread_answers(sandbox, crowd):
    with foreground_daemon(sandbox, "--workers=1"):
        [hitter] = crowd(1)
        hitter.sendall(SMALL)
        receive(hitter)
        freeze(workers(sandbox))
        for factor, miss in enumerate(crowd(20), 3):
            miss.sendall(frame(COMPILE, body=scaling(factor).encode()))
        for length, slow in enumerate(crowd(20), 15):
            slow.sendall(SMALL[:length])
        for deaf in crowd(8):
            deaf.sendall(400 * SMALL)
        eventually(lambda: len(jobs(sandbox)) == 20)
        hitter.sendall(SMALL)
        assert source_of(receive(hitter)) == "hit"


@needs_root
def test_one_user_cannot_take_every_connection(sandbox, crowd):
    """128 descriptors allow 32 connections, and 24 for one user."""
    flags = "--workers=1", f"--users={ANN},{BOB}"
    with foreground_daemon(sandbox, *flags, through=["prlimit", "--nofile=128"]):
        with pytest.raises((ConnectionError, struct.error)):
            crowd(200, ANN)
        [other] = crowd(1, BOB)
        other.sendall(SMALL)
        assert source_of(receive(other)) == "miss"
