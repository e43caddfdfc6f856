"""The units in deploy/, and the daemon's side of systemd's protocols. No real systemd runs."""

import contextlib
import ctypes
import json
import os
import re
import resource
import select
import shutil
import signal
import socket
import sys

import pytest

from daemon_tools import (
    PATIENCE,
    background,
    compile_text,
    connect,
    eventually,
    foreground_daemon,
    freeze,
    http_call,
    http_connection,
    jobs,
    result_of,
    scaling,
    status,
    workers,
)
from service_tools import ROOT, tool

UNITS = ROOT / "deploy" / "systemd"


@pytest.mark.parametrize("manager", ["system", "user"])
def test_the_units_are_valid_and_hardened(sandbox, manager):
    analyze = tool("systemd-analyze")
    for unit in (UNITS / manager).iterdir():
        sandbox.write(unit.name, unit.read_text().replace("/usr/local/bin", str(sandbox.bin)))
    env = sandbox.env | {"XDG_RUNTIME_DIR": str(sandbox.folder), "SYSTEMD_COLORS": "0"}
    done = sandbox.run(
        analyze, "verify", f"--{manager}", "./hlod.socket", "./hlod.service", env=env
    )
    assert "hlod" not in done.stderr
    report = sandbox.run(analyze, "security", "--offline=true", "./hlod.service", env=env).stdout
    assert float(re.search(r"exposure level for hlod.service: (\S+)", report)[1]) < 2.5


def test_the_default_config_serves_the_group_that_sysusers_makes(sandbox):
    plan = sandbox.run(
        tool("systemd-sysusers"), "--dry-run", f"--root={sandbox.folder}", UNITS / "sysusers.conf"
    ).stderr
    config = json.loads((ROOT / "deploy" / "config.json").read_text())
    assert re.search(f"group '?{config['group']}", plan)
    sandbox.run(
        "hlod", "--check", "--config", sandbox.write("c", json.dumps(config | {"group": 0}))
    )


def test_below_level_3_the_daemon_makes_no_memory_executable(sandbox):
    """MemoryDenyWriteExecute=yes sets this, which workers inherit."""
    set_mdwe, get_mdwe = 65, 66
    if ctypes.CDLL(None).prctl(get_mdwe, *[ctypes.c_long(0)] * 4) < 0:
        pytest.skip("this kernel cannot deny executable memory")
    deny = f"""import ctypes, os, sys
assert ctypes.CDLL(None).prctl({set_mdwe}, *map(ctypes.c_long, (1, 0, 0, 0))) == 0
os.execv(sys.argv[1], sys.argv[1:])"""
    with foreground_daemon(sandbox, through=[sys.executable, "-c", deny]):
        assert compile_text(sandbox, scaling())["cache"] == "miss"


@pytest.fixture
def manager(sandbox):
    """The socket that notifications go to."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        receiver.bind(f"\0{sandbox.endpoint[1:]}-notify")
        receiver.settimeout(PATIENCE)
        sandbox.env["NOTIFY_SOCKET"] = f"{sandbox.endpoint}-notify"
        yield receiver


def await_notice(manager, line):
    eventually(lambda: line in manager.recv(1000).decode().splitlines())


def forget_notices(manager):
    manager.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        while manager.recv(1000):
            pass
    manager.settimeout(PATIENCE)


def test_the_first_client_activates_the_daemon(sandbox, manager):
    variables = ["-E", "HLOD_CACHE_DIR", "-E", "NOTIFY_SOCKET", "-E", "WATCHDOG_USEC=100000"]
    command = (
        "-l",
        sandbox.endpoint,
        *variables,
        sandbox.bin / "hlod",
        "--endpoint=@hlod-test-unused",
    )
    with background(sandbox, tool("systemd-socket-activate"), *command) as daemon:
        assert "Listening on" in daemon.stderr.readline()
        assert not sandbox.cache_dir.exists()
        with connect(sandbox.endpoint):
            assert manager.recv(1000).startswith(b"READY=1\n")
        await_notice(manager, "WATCHDOG=1")
        assert compile_text(sandbox, scaling())["cache"] == "miss"
        assert status(sandbox).items() >= {"pid": daemon.pid, "endpoint": sandbox.endpoint}.items()
        daemon.terminate()
        await_notice(manager, "STOPPING=1")
        assert daemon.wait(PATIENCE) == 0


def activate(sandbox, listener):
    script = 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$0" --workers=1 3<&0 </dev/null'
    return background(sandbox, "/bin/sh", "-c", script, sandbox.bin / "hlod", stdin=listener)


def test_sigterm_drains_and_leaves_the_socket_to_the_next_daemon(sandbox, manager, compiling):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("\0" + sandbox.endpoint[1:])
        listener.listen()
        with activate(sandbox, listener) as first:
            [worker] = workers(sandbox)
            freeze([worker])
            client = compiling(scaling())
            eventually(lambda: jobs(sandbox))
            first.terminate()
            await_notice(manager, "STOPPING=1")
            os.kill(worker, signal.SIGCONT)
            assert result_of(client)["cache"] == "miss"
            assert first.wait(PATIENCE) == 0
        with contextlib.closing(http_connection(sandbox.endpoint)) as early:
            early.request("POST", "/v1/Status")
            with activate(sandbox, listener) as second:
                assert json.load(early.getresponse())["pid"] == second.pid
                assert compile_text(sandbox, scaling())["cache"] == "hit"


def test_a_request_that_outlasts_the_drain_is_told_to_try_again(sandbox):
    with (
        foreground_daemon(sandbox, "--workers=1", "--drain-seconds=0.1") as daemon,
        contextlib.closing(http_connection(sandbox.endpoint)) as connection,
    ):
        freeze(workers(sandbox))
        connection.request("POST", "/v1/Compile", '{"module": "eA=="}')
        eventually(lambda: jobs(sandbox))
        daemon.terminate()
        assert connection.getresponse().status == 503
        assert daemon.wait(PATIENCE) == 0


def test_a_tcp_socket_is_refused_since_it_does_not_tell_its_peer(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as listener, activate(sandbox, listener) as daemon:
        assert "ListenStream=@NAME" in result_of(daemon, code=2)


def test_a_thousand_silent_connections_do_not_starve_the_watchdog(sandbox, manager):
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    sandbox.env["WATCHDOG_USEC"] = "400000"
    with foreground_daemon(sandbox), contextlib.ExitStack() as idlers:
        for _ in range(1000):
            idlers.enter_context(connect(sandbox.endpoint))
        assert compile_text(sandbox, scaling())["cache"] == "miss"
        forget_notices(manager)
        await_notice(manager, "WATCHDOG=1")


def test_the_watchdog_is_not_fed_while_no_worker_starts(sandbox, manager):
    sandbox.env["WATCHDOG_USEC"] = "400000"
    for name in ("hlod", "hlod-worker"):
        shutil.copy(sandbox.bin / name, sandbox.folder)
    worker = sandbox.folder / "hlod-worker"
    with background(sandbox, sandbox.folder / "hlod", "--workers=1") as daemon:
        await_notice(manager, "WATCHDOG=1")
        worker.chmod(0o600)
        os.kill(workers(sandbox)[0], signal.SIGKILL)
        eventually(lambda: forget_notices(manager) or "not fed" in daemon.stderr.readline())
        assert http_call(sandbox, "GET", "/healthz")[0] == 503
        forget_notices(manager)
        eventually(lambda: "not fed" in daemon.stderr.readline())
        assert not select.select([manager], [], [], 0)[0]
        worker.chmod(0o700)
        await_notice(manager, "WATCHDOG=1")


def test_a_daemon_started_on_demand_does_not_speak_for_its_clients_service(sandbox, manager):
    compile_text(sandbox, scaling())
    sandbox.run("hloc", "stop")
    assert not select.select([manager], [], [], 0)[0]


@pytest.mark.parametrize("is_journal, start", [(True, r"<6>version"), (False, r"\d{4}-\d\d-")])
def test_lines_for_the_journal_have_a_priority_and_no_time(sandbox, is_journal, start):
    log = sandbox.write("log", "")
    sandbox.env["JOURNAL_STREAM"] = f"{log.stat().st_dev}:{log.stat().st_ino if is_journal else 0}"
    with log.open("w") as stream, foreground_daemon(sandbox, stderr=stream):
        assert re.match(start, eventually(log.read_text))
