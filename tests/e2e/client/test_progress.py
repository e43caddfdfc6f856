"""Seeing a long compile, and ending it: from hloc and from Python."""

import contextlib
import json
import os
import pty
import re
import select
import signal
import sys
import termios

import pytest

from client_tools import held_job
from daemon_tools import PATIENCE, background, eventually, has_ended, jobs, result_of, scaling


@pytest.fixture
def worker(sandbox, frozen):
    sandbox.write("m.hlo", scaling())
    sandbox.env |= {"HLOD_PROGRESS": "1", "TERM": "xterm"}
    return frozen[1]


def hloc_compile(sandbox, file="m.hlo", **options):
    return background(sandbox, "hloc", "compile", file, "--json", **options)


def python(sandbox, script):
    preamble = f"import hlod, json, os, signal, threading\nmodule = {scaling()!r}\n"
    return background(sandbox, sys.executable, "-c", preamble + script)


def read_some(terminal):
    assert select.select([terminal], [], [], PATIENCE)[0]
    with contextlib.suppress(OSError):  # Its other end has closed.
        return os.read(terminal, 4096).decode()
    return ""


def test_a_terminal_gets_one_live_line_that_fits_and_is_erased(sandbox, worker):
    name = sandbox.write("x" * 80 + "\x1b[2J.hlo", scaling()).name
    terminal, its_end = pty.openpty()
    termios.tcsetwinsize(its_end, (24, 70))
    with hloc_compile(sandbox, name, stderr=its_end) as hloc:
        os.close(its_end)
        shown = ""
        while shown.count("%") < 2:
            shown += read_some(terminal)
        os.kill(worker, signal.SIGCONT)
        assert result_of(hloc)["cache"] == "miss"
    shown += "".join(iter(lambda: read_some(terminal), ""))
    os.close(terminal)
    before, *lines, after = shown.split("\r\x1b[K")
    assert before == after == ""
    assert len(set(lines)) >= 2
    for line in lines:
        assert re.fullmatch(r"x+\\x1b\[2J\.hlo  \S+ +\[[#-]+\] +\d+% +[\d.:]+( s)?", line)
        assert len(line) < 70


def test_a_pipe_gets_plain_lines(sandbox, worker):
    with hloc_compile(sandbox) as hloc:
        assert re.fullmatch(r"hlod: m\.hlo: \w+, \d+%, [\d.]+ s\n", hloc.stderr.readline())
        os.kill(worker, signal.SIGCONT)
        assert result_of(hloc)["cache"] == "miss"


def test_a_job_is_listed_and_cancelled(sandbox, worker):
    with hloc_compile(sandbox) as hloc:
        job = held_job(sandbox)
        assert (job["label"], job["client_pid"], job["worker_pid"]) == ("m.hlo", hloc.pid, worker)
        header, row = (line.split() for line in sandbox.run("hloc", "jobs").stdout.splitlines())
        assert (header[0], row[0], row[1], row[-1]) == (
            "JOB",
            str(job["id"]),
            job["phase"],
            "m.hlo",
        )
        assert sandbox.json("hloc", "cancel", job["id"]) == {"cancelled": job["id"]}
        assert "cancelled" in result_of(hloc, code=4)
    eventually(lambda: has_ended(worker) and not jobs(sandbox))
    assert str(job["id"]) in sandbox.run("hloc", "cancel", job["id"], code=1).stderr


@pytest.mark.parametrize(("command", "code"), [("jobs", 3), ("cancel 1", 3), ("cancel x", 2)])
def test_jobs_and_cancel_start_no_daemon(sandbox, command, code):
    sandbox.run("hloc", *command.split(), code=code)
    sandbox.run("hloc", "status", code=3)


def test_ctrl_c_ends_hloc_and_frees_the_worker(sandbox, worker):
    with hloc_compile(sandbox) as hloc:
        held_job(sandbox)
        hloc.send_signal(signal.SIGINT)
        assert result_of(hloc, code=4).endswith("hloc: interrupted\n")
    eventually(lambda: has_ended(worker))


def test_ctrl_c_ends_a_call_from_python_and_the_program_goes_on(sandbox, worker):
    script = """
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    hlod.compile(module)
except KeyboardInterrupt:
    print("interrupted", flush=True)
    signal.pause()
"""
    with python(sandbox, script) as program:
        held_job(sandbox)
        program.send_signal(signal.SIGINT)
        assert program.stdout.readline() == "interrupted\n"
        eventually(lambda: has_ended(worker))


def test_python_hears_of_progress_on_its_own_thread(sandbox, worker):
    script = f"""
heard = []
def hear(progress):
    assert threading.current_thread() is threading.main_thread()
    heard.append(progress)
    if sum(each.job > 0 for each in heard) == 2:
        os.kill({worker}, signal.SIGCONT)
hlod.compile(module, progress=hear)
print(json.dumps([each._asdict() for each in heard if each.job]))
"""
    with python(sandbox, script) as program:
        first, second, *_ = result_of(program)
    assert first["phase"] != "waiting"
    assert 0 < first["elapsed"] < second["elapsed"]
    assert 0 <= first["fraction"] <= second["fraction"] <= 1


@pytest.mark.parametrize(
    ("option", "ending"),
    [
        ("progress=lambda now: now.job and now.phase != 'queued' and 1 / 0", "ZeroDivisionError"),
        ("deadline=0.3", "hlod.Error: the deadline of 0.3 s passed"),
    ],
)
def test_a_callbacks_exception_or_a_deadline_ends_the_call(sandbox, worker, option, ending):
    with python(sandbox, f"hlod.compile(module, {option})") as program:
        assert result_of(program, code=1).splitlines()[-1].startswith(ending)
    eventually(lambda: not jobs(sandbox))


def test_python_shows_progress_as_hloc_does(sandbox, worker):
    with python(sandbox, "hlod.compile(module, progress=True, label='step')") as program:
        assert program.stderr.readline().startswith("hlod: step: ")


def test_a_child_forked_amid_a_call_compiles_and_so_does_its_parent(sandbox, worker):
    script = f"""
import numpy as np
def doubled(**options):
    return int(hlod.compile(module, **options).run(np.float32(4))[0])
amid, results = threading.Event(), []
thread = threading.Thread(target=lambda: results.append(doubled(progress=lambda _: amid.set())))
thread.start()
amid.wait()
if (child := os.fork()) == 0:
    os.kill({worker}, signal.SIGCONT)
    os._exit(doubled())
thread.join()
print(results + [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])])
"""
    with python(sandbox, script) as program:
        assert result_of(program) == [8, 8]


def test_an_external_compilers_output_is_saved_as_it_is_and_its_log_shown(sandbox):
    script = "import sys; open(sys.argv[1], 'wb').write(b'\\0\\xffNEFF'); print('pass 1 \\x1b[2J')"
    target = {"command": [sys.executable, "-c", script, "{output}", "{input}"]}
    target["version_command"] = [sys.executable, "--version"]
    sandbox.env["HLOD_CONFIG"] = sandbox.write(
        "c.json", json.dumps({"targets": {"npu": target}})
    ).name
    module = sandbox.write("m.hlo", scaling())
    done = sandbox.run("hloc", "compile", module, "--target", "npu", "-o", "m.bin")
    assert (sandbox.folder / "m.bin").read_bytes() == b"\0\xffNEFF"
    assert "pass 1 \\x1b[2J\n" in done.stderr
    assert "npu" in sandbox.json("hloc", "status")["targets"]
    assert "cannot run here" in sandbox.run("hloc", "run", module, "--target", "npu", code=2).stderr
