"""What the client tries again, and how it meets a daemon of another release."""

import json
import os
import sys
import time

import pytest

from client_tools import held_job, stand_in
from daemon_tools import background, result_of, scaling

REFUSED, USAGE, ENVIRONMENT, CANCELLED, INTERNAL, UNAVAILABLE, BUSY, FORBIDDEN = range(1, 9)
COMPILED = 200, {2: "key", 3: "miss"}


def compile_against(sandbox, replies, *flags, code, **variables):
    """The last reply is repeated. Gives the number of tries, and what hloc complained of."""
    replies = list(replies)
    module = sandbox.write("m.hlo", scaling())
    env = sandbox.env | variables
    with stand_in(sandbox.endpoint, lambda _: replies.pop(0) if replies[1:] else replies[0]) as log:
        done = sandbox.run("hloc", "compile", module, *flags, env=env, code=code)
    return len(log), done.stderr


@pytest.mark.parametrize(
    ("kind", "code"),
    [(REFUSED, 1), (USAGE, 2), (ENVIRONMENT, 3), (CANCELLED, 4), (INTERNAL, 3), (FORBIDDEN, 3)],
)
def test_what_cannot_pass_is_tried_once(sandbox, kind, code):
    failure = 500, {1: kind, 2: "the \x1b[2Jcause"}
    tries, errors = compile_against(sandbox, [failure], code=code)
    assert tries == 1
    assert errors.endswith("the \\x1b[2Jcause\n")


def test_a_lost_or_stopping_daemon_is_tried_again(sandbox):
    replies = [None, (503, {1: UNAVAILABLE}), None, COMPILED]
    assert compile_against(sandbox, replies, code=0) == (4, "")


def test_the_environment_sets_the_tries_and_the_pauses(sandbox):
    policy = {"HLOD_RETRY_TRIES": "3", "HLOD_RETRY_FIRST_PAUSE": "0.1"}
    start = time.monotonic()
    tries, errors = compile_against(sandbox, [None], code=3, **policy)
    assert time.monotonic() - start >= (0.1 + 0.2) / 2
    assert (tries, "tried 3 times" in errors) == (3, True)


def test_python_sets_them_too(sandbox):
    with stand_in(sandbox.endpoint, lambda _: None) as asked:
        done = sandbox.python("import hlod; hlod.compile(b'm', retry=hlod.Retry(tries=2))", code=1)
    assert (len(asked), "tried 2 times" in done.stderr) == (2, True)


def test_a_full_queue_is_waited_for_and_uses_up_no_try(sandbox):
    replies = [(429, {1: BUSY, 3: 0.05})] * 5 + [COMPILED]
    start = time.monotonic()
    assert compile_against(sandbox, replies, code=0, HLOD_RETRY_TRIES="2") == (6, "")
    assert time.monotonic() - start >= 5 * 0.05


def test_the_deadline_ends_the_wait_for_a_full_queue(sandbox):
    _, errors = compile_against(sandbox, [(429, {1: BUSY, 3: 1e9})], code=4, HLOD_DEADLINE="0.2")
    assert "the deadline of 0.2 s passed" in errors


def test_the_deadline_ends_the_wait_for_a_daemon_that_hangs_as_it_starts(sandbox):
    os.mkfifo(config := sandbox.folder / "config.json")
    command = ["hloc", "compile", sandbox.write("m.hlo", scaling()), "--deadline", "0.3"]
    done = sandbox.run(*command, env=sandbox.env | {"HLOD_CONFIG": str(config)}, code=4)
    assert "the deadline of 0.3 s passed" in done.stderr
    with pytest.raises(OSError, match="No such device"):  # No process is left reading it.
        os.open(config, os.O_WRONLY | os.O_NONBLOCK)


@pytest.mark.parametrize(
    "setting", ["HLOD_RETRY_TRIES=0", "HLOD_DEADLINE=nan", "HLOD_DEADLINE=5s", "HLOD_STRICT=maybe"]
)
def test_a_senseless_setting_is_named(sandbox, setting):
    name, value = setting.split("=")
    tries, errors = compile_against(sandbox, [COMPILED], code=2, **{name: value})
    assert (tries, name in errors, value in errors) == (0, True, True)


def test_threads_finish_their_calls_though_the_daemon_is_killed(sandbox, frozen):
    script = f"""
import concurrent.futures, hlod, numpy as np
def scaled(factor):
    module = {scaling("FACTOR")!r}.replace("FACTOR", str(factor))
    return float(hlod.compile(module).run(np.float32(1))[0])
print(list(concurrent.futures.ThreadPoolExecutor(8).map(scaled, range(32))))
"""
    with background(sandbox, sys.executable, "-c", script) as program:
        held_job(sandbox)
        frozen[0].kill()
        assert result_of(program) == list(range(32))


def names_both_versions(sandbox, text):
    ours = sandbox.run("hloc", "--version").stdout.split()[1]
    return "0.0.7" in text and ours in text


def old_daemon(method):
    return (200, {2: "0.0.7"}) if method == "Status" else (404, {1: USAGE, 2: "no such route"})


def test_a_method_that_the_daemon_lacks_names_both_versions(sandbox):
    with stand_in(sandbox.endpoint, old_daemon):
        errors = sandbox.run("hloc", "jobs", code=3).stderr
        report = json.loads(sandbox.run("hloc", "doctor", "--json", code=3).stdout)
    assert "has no method Jobs" in errors
    assert names_both_versions(sandbox, errors)
    (versions,) = (check for check in report["checks"] if check["name"] == "versions")
    assert versions["status"] == "problem"
    assert names_both_versions(sandbox, versions["detail"])


def test_another_kernel_interface_names_both_versions(sandbox):
    module = sandbox.write("m.hlo", scaling())
    sandbox.run("hloc", "compile", module, "-o", "m.hlox")
    sandbox.stop()
    amend = sandbox.bin.parent / "tests" / "amend_hlox"
    sandbox.run(amend, "m.hlox", input=b"\x08\xff\x7f", text=False)
    stale = 200, {1: (sandbox.folder / "m.hlox").read_bytes(), 9: "0.0.7"}
    with stand_in(sandbox.endpoint, lambda _: stale):
        errors = sandbox.run("hloc", "run", module, code=3).stderr
    assert "another kernel interface" in errors
    assert names_both_versions(sandbox, errors)
