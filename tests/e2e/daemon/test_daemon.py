"""The daemon's life, and who may talk to it."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from daemon_tools import (
    NOBODY,
    PATIENCE,
    background,
    compile_text,
    connect,
    counter,
    eventually,
    foreground_daemon,
    has_ended,
    needs_root,
    result_of,
    scaling,
    status,
    workers,
)


@pytest.fixture
def private(sandbox):
    """A sandbox with no endpoint set: its daemon's name derives from its own cache folder."""
    del sandbox.env["HLOD_ENDPOINT"]
    return sandbox


def copy_programs(sandbox, *names):
    folder = sandbox.folder / "bin"
    folder.mkdir(exist_ok=True)
    for name in names:
        shutil.copy(sandbox.bin / name, folder / f"{name}.new")
        (folder / f"{name}.new").rename(folder / name)
    return folder


def test_32_cold_clients_get_one_daemon_and_one_compile(sandbox, compiling):
    results = [result_of(client) for client in [compiling(scaling()) for _ in range(32)]]
    assert [result["cache"] for result in results].count("miss") == 1
    assert (counter(sandbox, "requests"), counter(sandbox, "compiles")) == (32, 1)
    assert (sandbox.cache_dir / "hlod.log").read_text().count("listens at") == 1


def test_a_started_daemon_inherits_nothing(sandbox):
    with sandbox.write("lock", "").open() as lock:
        module = sandbox.write("m.hlo", scaling())
        sandbox.run("hloc", "compile", module, pass_fds=[lock.fileno()])
    pid = status(sandbox)["pid"]
    held = [os.path.realpath(fd) for fd in Path(f"/proc/{pid}/fd").iterdir()]
    assert not [target for target in held if target == lock.name or "pipe:" in target]
    assert os.readlink(f"/proc/{pid}/cwd") == "/"
    assert os.getsid(pid) != os.getsid(0)


def test_an_idle_daemon_exits(sandbox):
    sandbox.run("hlod", "--on-demand", "--idle-exit", "0.2")
    eventually(lambda: "stopping: idle" in (sandbox.cache_dir / "hlod.log").read_text())
    eventually(lambda: sandbox.run("hloc", "status", code=None).returncode == 3)


def test_a_daemon_is_not_idle_while_it_compiles_and_keeps_its_log_short(sandbox, compiling):
    def open_gate():
        with contextlib.suppress(OSError):  # Until the compiler has opened its end.
            return os.open(gate, os.O_WRONLY | os.O_NONBLOCK)

    gate, log = sandbox.folder / "gate", sandbox.cache_dir / "hlod.log"
    os.mkfifo(gate)
    slow = {"command": ["cp", str(gate), "{output}"], "version_command": ["echo", "1"]}
    config = {"idle_exit": 0.5, "drain_seconds": 0, "targets": {"slow": slow}}
    sandbox.env["HLOD_CONFIG"] = str(sandbox.write("hlod.json", json.dumps(config)))
    client = compiling(scaling(), "--target", "slow")
    with open(eventually(open_gate), "w") as output:
        pid = status(sandbox)["pid"]
        for _ in range(2):  # The daemon looks at its log whenever it looks whether it is idle.
            os.truncate(log, 5 << 20)
            eventually(lambda: log.exists() and log.stat().st_size < 1000)
        assert log.with_suffix(".log.old").stat().st_size >= 5 << 20
        assert status(sandbox)["pid"] == pid
        output.write("compiled")
    assert result_of(client)["cache"] == "miss"


def test_a_second_daemon_on_one_endpoint_says_so(sandbox):
    with foreground_daemon(sandbox):
        assert f"{sandbox.endpoint} is in use" in sandbox.run("hlod", code=3).stderr


@pytest.mark.parametrize("flags", ["--workers 0", "--endpoint host:1", "--config none", "--what"])
def test_wrong_usage_exits_with_2(sandbox, flags):
    assert flags.split()[-1] in sandbox.run("hlod", *flags.split(), code=2).stderr


def test_a_broken_installation_is_reported_to_the_client(sandbox):
    hloc = copy_programs(sandbox, "hloc", "hlod") / "hloc"
    done = sandbox.run(hloc, "compile", sandbox.write("m.hlo", scaling()), code=3)
    assert "hlod-worker: No such file" in done.stderr


def test_a_rebuilt_hlod_gets_a_daemon_of_its_own(private):
    hloc = copy_programs(private, "hloc", "hlod", "hlod-worker") / "hloc"
    module = private.write("m.hlo", scaling())
    daemons = []
    try:
        for _ in range(2):
            private.run(hloc, "compile", module)
            daemons.append(private.json(hloc, "status"))
            copy_programs(private, "hlod-worker")
        assert daemons[0]["pid"] != daemons[1]["pid"]
    finally:
        for daemon in daemons:
            private.run("hloc", "stop", env=private.env | {"HLOD_ENDPOINT": daemon["endpoint"]})


def test_hloc_finds_a_daemon_that_was_started_by_hand(private):
    with background(private, "hlod") as daemon:
        assert "listens at" in daemon.stderr.readline()
        assert private.json("hloc", "status")["pid"] == daemon.pid


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_workers_end_with_their_daemon(sandbox, frozen, ending):
    daemon, worker = frozen
    with connect(sandbox.endpoint):  # A silent connection does not hold the daemon up.
        daemon.send_signal(ending)
        assert daemon.wait(PATIENCE) == (-ending if ending == signal.SIGKILL else 0)
    eventually(lambda: has_ended(worker))


def test_a_stopping_daemon_finishes_what_it_has_begun(sandbox, compiling, frozen):
    daemon, worker = frozen
    client = compiling(scaling())
    eventually(lambda: workers(sandbox, busy=True))
    daemon.terminate()
    eventually(lambda: sandbox.run("hloc", "status", code=None).returncode == 3)
    os.kill(worker, signal.SIGCONT)
    assert result_of(client)["cache"] == "miss"
    assert daemon.wait(PATIENCE) == 0
    assert compile_text(sandbox, scaling())["cache"] == "hit"


def test_a_call_outlives_its_daemon(sandbox, compiling, frozen):
    client = compiling(scaling())
    eventually(lambda: workers(sandbox, busy=True))
    frozen[0].kill()
    assert result_of(client)["cache"] == "miss"


@contextlib.contextmanager
def other_user_at(sandbox, endpoint):
    """Another user's socket, which prints what its first visitor sends."""
    script = f"""
import os, socket, sys
os.setuid({NOBODY})
listener = socket.socket(socket.AF_UNIX)
listener.bind("\\0{endpoint[1:]}")
listener.listen()
print("listening", flush=True)
print(listener.accept()[0].recv(100), flush=True)
sys.stdin.read()
"""
    with background(sandbox, sys.executable, "-c", script, stdin=subprocess.PIPE) as other:
        assert other.stdout.readline() == "listening\n"
        yield other


@needs_root
def test_another_users_daemon_is_told_nothing(sandbox):
    with other_user_at(sandbox, sandbox.endpoint) as other:
        done = sandbox.run("hloc", "compile", sandbox.write("m.hlo", scaling()), code=3)
        assert f"held by uid {NOBODY}" in done.stderr
        assert other.stdout.readline() == "b''\n"


@needs_root
def test_another_user_on_the_private_name_is_passed_over(private):
    name = re.search(r"@\S+", private.run("hloc", "status", code=3).stderr)[0]
    with other_user_at(private, name):
        try:
            assert compile_text(private, scaling())["cache"] == "miss"
            assert private.json("hloc", "status")["endpoint"] == f"{name}-1"
        finally:
            private.stop()
