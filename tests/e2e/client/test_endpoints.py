"""Which daemon a client chooses. The services' real names are never bound or called."""

import contextlib
import copy
import re
import shutil
import socket
import tempfile
from pathlib import Path

import pytest

from daemon_tools import NOBODY, compile_text, foreground_daemon, needs_root, scaling


@pytest.fixture
def free(sandbox):
    """A client with no endpoint and no cache of its own. Any user may run its programs."""
    with tempfile.TemporaryDirectory() as folder:
        box = copy.copy(sandbox)
        box.folder = box.bin = Path(folder)
        box.folder.chmod(0o777)
        for program in ("hloc", "hlod", "hlod-worker"):
            shutil.copy(sandbox.bin / program, folder)
        box.env = sandbox.env | {"XDG_CACHE_HOME": f"{folder}/home"}
        del box.env["HLOD_ENDPOINT"], box.env["HLOD_CACHE_DIR"]
        box.system, box.user = box.env["HLOD_SYSTEM_ENDPOINT"], box.env["HLOD_USER_ENDPOINT"]
        yield box
        box.stop()


def service(box, endpoint, **options):
    there = copy.copy(box)
    there.endpoint = endpoint
    cache = box.folder / endpoint
    return foreground_daemon(there, "--endpoint", endpoint, "--cache-dir", cache, **options)


def chosen(box, **options):
    """The endpoint of the daemon that a compile goes to."""
    box.run("hloc", "compile", box.write("m.hlo", scaling()), **options)
    daemon = box.json("hloc", "status", **options)
    assert daemon["counters"]["requests"] > 0
    return daemon["endpoint"]


def private_name(box):
    return re.search(r"@\S+", box.run("hloc", "status", code=3).stderr)[0]


def test_the_system_service_comes_first_then_the_users_then_a_private_daemon(free):
    private = private_name(free)
    with service(free, free.user):
        with service(free, free.system):
            assert chosen(free) == free.system
        assert chosen(free) == free.user
    assert chosen(free) == private


@pytest.mark.parametrize("variable", ["HLOD_CACHE_DIR", "HLOD_REMOTE_CACHE"])
def test_a_cache_of_the_clients_own_rules_out_the_services(free, variable):
    (free.folder / "own").mkdir()
    free.env[variable] = str(free.folder / "own")
    with service(free, free.system), service(free, free.user):
        assert chosen(free) not in (free.system, free.user)


def test_no_daemon_is_started_on_a_services_name(free):
    env = free.env | {"HLOD_ENDPOINT": free.system, "HLOD_RETRY_TRIES": "2"}
    done = free.run("hloc", "compile", free.write("m.hlo", scaling()), env=env, code=3)
    assert "no service answers" in done.stderr
    free.run("hloc", "status", env=env, code=3)


@needs_root
def test_only_the_service_account_is_trusted(free):
    private = private_name(free)
    with service(free, free.system, user=NOBODY):
        for account in ("nobody", str(NOBODY)):
            assert chosen(free, env=free.env | {"HLOD_SERVICE_USER": account}) == free.system
        assert chosen(free) == private


@needs_root
def test_a_user_whom_the_service_does_not_serve_gets_a_private_daemon(free):
    with service(free, free.system):
        insisting = free.env | {"HLOD_ENDPOINT": free.system}
        done = free.run("hloc", "status", env=insisting, user=NOBODY, code=3)
        assert f"does not serve uid {NOBODY}" in done.stderr
        try:
            assert chosen(free, user=NOBODY).startswith(f"@hlod-{NOBODY}-")
        finally:
            free.run("hloc", "stop", user=NOBODY)


def test_names_that_are_held_in_silence_are_passed_over(free):
    private = private_name(free)
    with contextlib.closing(socket.socket(socket.AF_UNIX)) as holder:
        holder.bind("\0" + private[1:])
        assert chosen(free) == f"{private}-1"
    assert chosen(free) == f"{private}-1"


@pytest.mark.parametrize("scheme", ["unix:@", "unix-abstract:"])
def test_an_endpoint_may_have_a_scheme(sandbox, scheme):
    sandbox.env["HLOD_ENDPOINT"] = scheme + sandbox.endpoint[1:]
    assert compile_text(sandbox, scaling())["cache"] == "miss"
    assert sandbox.json("hloc", "status")["endpoint"] == sandbox.endpoint


@pytest.mark.parametrize("text", ["grpc://localhost:1", "name", "@", "@" + "x" * 108])
def test_a_wrong_endpoint_is_shown_with_what_would_do(sandbox, text):
    done = sandbox.run("hloc", "status", env=sandbox.env | {"HLOD_ENDPOINT": text}, code=2)
    assert f"'{text}' is not an endpoint: write @NAME" in done.stderr
