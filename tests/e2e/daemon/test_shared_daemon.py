"""One daemon, several users: who is served, and what each may see and do."""

import contextlib
import json
import os
import sys

import pytest

from daemon_tools import (
    background,
    chain,
    compile_request,
    counter,
    eventually,
    foreground_daemon,
    freeze,
    jobs,
    needs_root,
    scaling,
    workers,
)
from service_tools import grpc_command

pytestmark = needs_root

GROUP = 54320
ANN = {"user": 54321, "group": GROUP, "extra_groups": []}
BOB = {"user": 54322, "group": 54322, "extra_groups": [*range(40000, 40100), GROUP]}
LISTED = {"user": 54323, "group": 54323, "extra_groups": []}
UNAUTHORIZED = {"user": 54324, "group": 54324, "extra_groups": [GROUP + 1]}

# Like most clients, this reads nothing until it has sent everything.
HTTP_CLIENT = """
import encodings.idna, http.client, json, os, socket, sys
user, endpoint, method = json.loads(sys.argv[1]), *sys.argv[2:]
os.setgroups(user["extra_groups"]), os.setgid(user["group"]), os.setuid(user["user"])
connection = http.client.HTTPConnection("localhost")
connection.sock = socket.socket(socket.AF_UNIX)
connection.sock.connect("\\0" + endpoint[1:])
connection.request("POST", "/v1/" + method, sys.stdin.read())
response = connection.getresponse()
print(response.read().decode())
sys.exit({200: 0, 403: 7, 422: 3, 504: 4}[response.status])
"""
# As gRPC numbers them.
REFUSED, CANCELLED, FORBIDDEN = 3, 4, 7


@pytest.fixture(params=["http", "grpc"])
def start(request, sandbox):
    """Starts a call as some user, on a daemon that serves GROUP and LISTED."""
    with contextlib.ExitStack() as stack:
        flags = [f"--group={GROUP}", f"--users={LISTED['user']}", "--workers=1"]
        stack.enter_context(foreground_daemon(sandbox, *flags))

        def start(user, method, body="{}"):
            file = stack.enter_context(sandbox.write(f"{user['user']}-{method}", body).open())
            if request.param == "http":
                command = (
                    sys.executable,
                    "-c",
                    HTTP_CLIENT,
                    json.dumps(user),
                    sandbox.endpoint,
                    method,
                )
                return stack.enter_context(background(sandbox, *command, stdin=file))
            # The build may be in a folder that other users cannot enter.
            program, *args = grpc_command(sandbox, method)
            fd = stack.enter_context(program.open()).fileno()
            options = {"stdin": file, "pass_fds": [fd], "cwd": "/", **user}
            return stack.enter_context(background(sandbox, f"/proc/self/fd/{fd}", *args, **options))

        yield start


def answer(call, code=0):
    output, errors = call.communicate(timeout=60)
    assert call.returncode == code, output + errors
    return output if code else json.loads(output)


def test_members_and_listed_users_are_served(start):
    request = compile_request(scaling(), level="eager")
    answers = [answer(start(user, "Compile", request)) for user in (ANN, BOB, LISTED)]
    assert [each["cache"] for each in answers] == ["miss", "hit", "hit"]


def test_a_members_aliases_and_entries_are_their_own(start):
    key = answer(start(ANN, "Compile", compile_request(scaling(), level="0", alias="step")))["key"]
    by_alias = json.dumps({"alias": "step", "verify": True})
    by_key = json.dumps({"stored_key": key, "verify": True})
    assert answer(start(ANN, "Compile", by_alias))["key"] == key
    assert [entry["key"] for entry in answer(start(ANN, "Entries"))["entries"]] == [key]

    assert answer(start(BOB, "Compile", by_alias))["cache"] == "absent"
    assert not answer(start(BOB, "Entries")).get("entries")
    assert "you have no entry" in answer(start(BOB, "Compile", by_key), REFUSED)


def test_an_unauthorized_user_is_told_why_not(sandbox, start):
    for method, body in [("Status", "{}"), ("Compile", compile_request(chain(30_000)))]:
        message = answer(start(UNAUTHORIZED, method, body), FORBIDDEN)
        assert f"does not serve uid {UNAUTHORIZED['user']}" in message
        assert str(GROUP) in message
    assert (counter(sandbox, "refused_peers"), counter(sandbox, "requests")) == (2, 0)


def test_a_member_sees_and_cancels_only_their_own_jobs_and_cannot_stop(sandbox, start):
    freeze(workers(sandbox))
    waiting = start(ANN, "Compile", compile_request(scaling(), label="Ann's"))
    [job] = eventually(lambda: jobs(sandbox))
    assert (job["uid"], job["client_pid"]) == (ANN["user"], waiting.pid)
    cancel = json.dumps({"id": job["id"]})

    assert not answer(start(BOB, "Jobs")).get("jobs")
    assert "you have no job" in answer(start(BOB, "Cancel", cancel), REFUSED)
    assert f"uid {os.geteuid()}" in answer(start(ANN, "Stop"), FORBIDDEN)
    assert answer(start(ANN, "Jobs"))["jobs"][0]["label"] == "Ann's"
    answer(start(ANN, "Cancel", cancel))
    assert "cancelled" in answer(waiting, CANCELLED)
