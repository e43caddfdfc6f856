"""neuronx-cc's command line, in hloc and as POST /compile."""

import json
import os
import shlex
from urllib.parse import quote

import numpy as np
import pytest

from daemon_tools import NOBODY, foreground_daemon, http_call, needs_root
from small_modules import ADD, counting

EAGER = (
    "--target=cpu --framework=XLA add.hlo --output model.neff"
    " -O0 --internal-tensorizer-opt-level=eager"
)

# Each is a command line, the file that it writes, its level, and its flags that have no effect.
GOOD = [
    (EAGER, "model.neff", "eager", "--internal-tensorizer-opt-level"),
    ("compile add.hlo --framework XLA", "file.neff", "2", ""),
    ("--framework=xla --optlevel 1 --output='a b' --verbose 35 add.hlo", "a b", "1", "--verbose"),
    ('--framework XLA -O 1 --output "$HOME\\"`id`"\\ * add.hlo', '$HOME"`id` *', "1", ""),
    ("--framework XLA -O3 --some-switch add.hlo", "file.neff", "3", "--some-switch"),
    (
        "--framework XLA --auto-cast none --enable-saturate-infinity add.hlo --auto-cast=all "
        "--tensorizer-options '--a=1 --b' --pipeline compile SaveTemps -lnc 2",
        "file.neff",
        "2",
        "--auto-cast --enable-saturate-infinity --tensorizer-options --pipeline -lnc",
    ),
]

BAD = [
    ("--framework XLA", 2, "no module"),
    ("--framework XLA add.hlo in.npz", 2, "one module"),
    ("--framework XLA absent.pb", 1, "absent.pb: No such file"),
    ("--framework XLA in.npz", 1, "not an HLO module"),
    ("--framework TENSORFLOW add.hlo", 2, "TENSORFLOW"),
    ("--framework XLA add.hlo --target trn1", 2, "cpu"),
    ("--framework XLA add.hlo -O7", 2, "level '7'"),
    ("--framework XLA add.hlo --output --verbose=35", 2, "--output needs a value"),
    ("--framework XLA add.hlo --output ./add.hlo", 2, "would overwrite"),
    ("--framework XLA add.hlo --logfile add.hlo", 2, "would overwrite"),
    ("--framework XLA add.hlo --output absent/x", 3, "absent/x"),
]


def post(box, arguments, directory=None):
    query = f"?working_directory={quote(str(box.folder if directory is None else directory))}"
    status, body = http_call(box, "POST", "/compile" + query, arguments.encode())
    return status, body.decode()


@pytest.fixture
def served(box):
    box.run("hloc", "compile", "add.hlo")
    return box


def assert_adds(box, executable, level):
    box.run("hloc", "run", executable, "--inputs", "in.npz", "--outputs", "out.npz")
    np.testing.assert_array_equal(np.load(box.folder / "out.npz")["arr_0"], counting(2, 3) * 1.5)
    assert box.json("hloc", "inspect", executable)["level"] == level


def contents(box):
    return {path.name: path.read_bytes() for path in box.folder.iterdir()}


@pytest.mark.parametrize(("line", "output", "level", "ignored"), GOOD)
def test_hloc_takes_the_command_line(box, line, output, level, ignored):
    done = box.run("hloc", *shlex.split(line))
    warnings = [text.rpartition(": ")[2] for text in done.stderr.splitlines() if "warning" in text]
    assert (done.stdout, warnings) == ("", [ignored] if ignored else [])
    assert_adds(box, output, level)


@pytest.mark.parametrize(("line", "output", "level", "ignored"), GOOD)
def test_post_takes_the_command_line(served, line, output, level, ignored):
    assert post(served, f"\ufeffneuronx-cc {line} \\\r\n --logfile log\r\n") == (200, "")
    assert_adds(served, output, level)
    assert f"{ignored}\n" in (served.folder / "log").read_text()


@pytest.mark.parametrize(("line", "code", "words"), BAD)
def test_a_failure_is_explained_and_writes_nothing(served, line, code, words):
    served.write("file.neff", "earlier")
    before = contents(served)
    assert words in served.run("hloc", *line.split(), code=code).stderr
    status, message = post(served, line)
    assert (status, words in message, message[0] != "{") == (400, True, True), message
    assert contents(served) == before


def test_a_link_named_neuronx_cc(box):
    link = box.folder / "neuronx-cc"
    link.symlink_to(box.bin / "hloc")
    box.run(link, "compile", "add.hlo", "--output", "add.neff", "--logfile", "log")
    assert_adds(box, "add.neff", "2")
    assert "wrote add.neff" in (box.folder / "log").read_text()
    assert box.run(link, "--version").stdout == box.run("hloc", "--version").stdout
    assert "--logfile" in box.run(link, "compile", "--help").stdout


def test_both_share_entries_with_hloc_compile(box, monkeypatch):
    monkeypatch.delitem(box.env, "HLOD_VERIFY")  # POST /compile cannot ask for that.
    box.write("own.hlo", ADD.replace("add(", "power("))
    key = box.json("hloc", "compile", "own.hlo")["key"]
    report = box.json("hloc", "--framework=XLA", "own.hlo", "--model-type=transformer")
    assert (report["key"], report["cache"]) == (key, "hit")
    assert post(box, "own.hlo --logfile log") == (200, "")
    assert f"cache hit, key {key}" in (box.folder / "log").read_text()


def test_post_refuses_what_could_hang_or_go_astray(served):
    os.mkfifo(served.folder / "pipe")
    for line, directory, words in [
        ("pipe", None, "not a regular file"),
        ("add.hlo --output pipe", None, "not a regular file"),
        ("add.hlo --output 'x", None, "quote is not closed"),
        ("add.hlo --output x\0y", None, "NUL"),
        ("add.hlo " + "x" * 2**20, None, "limit"),
        ("add.hlo", "", "working_directory"),
        ("add.hlo", "relative", "working_directory"),
    ]:
        status, message = post(served, line, directory)
        assert (status, words in message) == (400, True), message


def test_the_daemon_logs_one_warning_however_many_requests(sandbox):
    sandbox.write("add.hlo", ADD)
    with foreground_daemon(sandbox) as daemon:
        assert [post(sandbox, EAGER) for _ in range(3)] == [(200, "")] * 3
        sandbox.stop()
        assert daemon.communicate()[1].count("--internal-tensorizer-opt-level") == 1


@needs_root
def test_post_is_not_for_the_daemons_other_users(sandbox):
    sandbox.write("add.hlo", ADD)
    with foreground_daemon(sandbox, "--users", str(NOBODY)):
        os.seteuid(NOBODY)
        try:
            health = http_call(sandbox, "GET", "/healthz")[0]
            status, body = post(sandbox, EAGER)
        finally:
            os.seteuid(0)
    assert (health, status) == (200, 403)
    assert "own user" in json.loads(body)["message"]
    assert not (sandbox.folder / "model.neff").exists()
