"""Fixtures that drive the built programs, each test with an endpoint and a cache of its own."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import pytest

import no_cloud  # noqa: F401
from daemon_tools import (
    background,
    daemons_working_in,
    eventually,
    foreground_daemon,
    freeze,
    workers,
)
from remote_servers import Faulty, Minio, Nginx
from small_modules import ADD, counting

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("HLOD_BUILD_DIR", ROOT / "build")).resolve()
TIMEOUT = 120

sys.path.insert(0, str(BUILD / "python"))
os.environ["JAX_PLATFORMS"] = "cpu"


class Sandbox:
    """Runs hlod's programs in `folder`, against a daemon that nobody else uses."""

    bin = BUILD / "bin"

    def __init__(self, folder):
        self.folder = folder
        self.endpoint = f"@hlod-test-{uuid.uuid4().hex}"
        self.cache_dir = folder / "cache"
        self.settings = {
            "HLOD_ENDPOINT": self.endpoint,
            "HLOD_CACHE_DIR": str(self.cache_dir),
            # So that a test without an endpoint never calls the machine's real services.
            "HLOD_SYSTEM_ENDPOINT": f"{self.endpoint}-system",
            "HLOD_USER_ENDPOINT": f"{self.endpoint}-user",
            "HLOD_PROGRESS": "0",
            "HLOD_VERIFY": "1",
        }
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("HLOD_")}
        self.env = inherited | self.settings | {"PYTHONPATH": str(BUILD / "python")}

    def run(self, program, *args, code=0, **options):
        """Runs a program of the build (or one given by its path), which must exit with `code`."""
        defaults = {"env": self.env, "cwd": self.folder, "text": True, "timeout": TIMEOUT}
        command = [self.bin / program, *map(str, args)]
        done = subprocess.run(command, capture_output=True, check=False, **defaults | options)
        assert code is None or done.returncode == code, f"{done.stdout}\n{done.stderr}"
        return done

    def json(self, program, *args, **options):
        return json.loads(self.run(program, *args, "--json", **options).stdout)

    def python(self, script, **options):
        return self.run(sys.executable, "-c", script, **options)

    def write(self, name, contents):
        path = self.folder / name
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    def stop(self):
        self.run("hloc", "stop", code=None)


@pytest.fixture(scope="session", autouse=True)
def no_daemon_is_left(tmp_path_factory):
    yield
    folder = tmp_path_factory.getbasetemp()
    with contextlib.suppress(AssertionError):  # One that was just stopped may still be ending.
        eventually(lambda: not daemons_working_in(folder))
    left = daemons_working_in(folder)
    for pid in left:
        os.kill(pid, signal.SIGKILL)
    assert not left, "tests left daemons behind, which held these files"


@pytest.fixture
def sandbox(tmp_path):
    """No daemon runs at first. One that the test starts is stopped afterwards."""
    box = Sandbox(tmp_path)
    yield box
    box.stop()


@pytest.fixture(scope="session")
def shared_sandbox(tmp_path_factory):
    """One daemon for all the tests that do not care what is in its cache."""
    box = Sandbox(tmp_path_factory.mktemp("shared"))
    yield box
    box.stop()


@pytest.fixture
def box(shared_sandbox, tmp_path, monkeypatch):
    """The shared daemon, with a folder of the test's own that holds add.hlo and in.npz."""
    monkeypatch.setattr(shared_sandbox, "folder", tmp_path)
    shared_sandbox.write("add.hlo", ADD)
    np.savez(tmp_path / "in.npz", counting(2, 3), counting(2, 3) / 2)
    return shared_sandbox


@pytest.fixture
def hlod(shared_sandbox, monkeypatch):
    """The Python package, in this process, on the shared daemon."""
    monkeypatch.delenv("HLOD_REMOTE_CACHE", raising=False)
    for name, value in shared_sandbox.settings.items():
        monkeypatch.setenv(name, value)
    import hlod

    return hlod


@pytest.fixture
def compiling(sandbox):
    """Starts `hloc compile --json` on a module, without waiting for it."""
    with contextlib.ExitStack() as clients:

        def start(module, *flags):
            path = sandbox.folder / f"{hash(module)}.hlo"
            if not path.exists():
                path.write_text(module)
            command = background(sandbox, "hloc", "compile", path, "--json", *flags)
            return clients.enter_context(command)

        yield start


@pytest.fixture
def frozen(sandbox):
    """A daemon whose one worker is stopped. Gives the daemon and the worker's pid."""
    with foreground_daemon(sandbox, "--workers", "1") as daemon:
        freeze(workers(sandbox))
        yield daemon, workers(sandbox)[0]


@pytest.fixture(scope="module")
def nginx(tmp_path_factory):
    server = Nginx(tmp_path_factory.mktemp("nginx"))
    with server.serving():
        yield server


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    server = Minio(tmp_path_factory.mktemp("minio"))
    with server.serving():
        yield server


@pytest.fixture
def faulty():
    with Faulty().serving() as server:
        yield server


@pytest.fixture
def machine(tmp_path):
    """Starts a Machine, given its remote's URL and more variables."""
    from remote_tools import Machine  # It imports this module.

    numbers = itertools.count()

    def start(remote, **env):
        box = Machine(tmp_path / f"machine-{next(numbers)}", remote, env)
        log = stack.enter_context(box.log_file.open("w"))
        box.process = stack.enter_context(foreground_daemon(box, "--workers=1", stderr=log))
        return box

    with contextlib.ExitStack() as stack:
        yield start
