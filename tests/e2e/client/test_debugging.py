"""hloc's aids to debugging, which use a one-shot worker: inspect, --check-nan and --dump."""

import contextlib
import os
import select
import shutil
import signal
import struct
from pathlib import Path

import numpy as np
import pytest

from daemon_tools import PATIENCE, background, eventually, has_ended, lookup_table, result_of
from small_modules import ADD, identity

LAYER = """\
HloModule layer
ENTRY main {
  x = f32[64,32] parameter(0)
  w = f32[32,128] parameter(1)
  v = f32[128,8] parameter(2)
  hidden = f32[64,128] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  active = f32[64,128] tanh(hidden), metadata={source_file="model.py" source_line=12}
  ROOT out = f32[64,8] dot(active, v), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}
"""


@pytest.fixture
def alone(sandbox):
    """A sandbox in which no daemon may start, and no cache be made."""
    sandbox.write("layer.hlo", LAYER)
    yield sandbox
    sandbox.run("hloc", "status", code=3)
    assert not sandbox.cache_dir.exists()


def test_inspect_describes_a_module(alone):
    report = alone.json("hloc", "inspect", "layer.hlo", "-O0", "--replicas", 2)
    assert (report["kind"], report["level"], report["replicas"]) == ("module", "eager", 2)
    assert report["parameters"] == ["f32[64,32]", "f32[32,128]", "f32[128,8]"]
    assert report["results"] == ["f32[64,8]"]
    assert report["ops"] == {"parameter": 3, "dot": 2, "tanh": 1}
    memory = report["memory_bytes"]
    assert (memory["arguments"], memory["results"], memory["code"]) == (28672, 2048, 0)
    assert memory["scratch"] >= 32768
    sizes = [buffer["bytes"] for buffer in report["largest_buffers"]]
    assert sizes == sorted(sizes, reverse=True)
    assert sizes[0] == 32768
    assert any("model.py:12" in buffer["made_by"] for buffer in report["largest_buffers"])
    kinds = sorted(kernel["kind"] for kernel in report["kernels"])
    assert kinds == ["interpreted", "matmul", "matmul"]

    text = alone.run("hloc", "inspect", "layer.hlo", "-O0").stdout
    for part in ("  1  f32[32,128]\n", "6 instructions", "  2  dot\n", "28.0 KiB  arguments\n"):
        assert part in text
    assert "model.py:12" in text


def test_inspect_spells_out_control_characters(alone):
    alone.write("layer.hlo", LAYER.replace("model.py", "\x1b[2J.py"))
    text = alone.run("hloc", "inspect", "layer.hlo", "-O0").stdout
    assert ("\x1b" in text, "[2J.py:12" in text) == (False, True)


def test_inspect_keeps_to_the_environments_deadline(alone):
    alone.run("hloc", "inspect", "layer.hlo", env=alone.env | {"HLOD_DEADLINE": "1e-9"}, code=4)


def test_inspect_elides_long_lists_for_people_only(alone):
    alone.write("many.hlo", identity(*(f"s8[{i}]" for i in range(40))))
    brief = alone.run("hloc", "inspect", "many.hlo").stdout
    assert "... and 28 more" in brief
    assert "39  s8[39]" not in brief
    assert alone.run("hloc", "inspect", "many.hlo", "--all").stdout.count("39  s8[39]") == 2
    assert len(alone.json("hloc", "inspect", "many.hlo")["results"]) == 40


@pytest.mark.parametrize("level", ["eager", "1", "2"])
def test_inspect_describes_an_executable_that_this_machine_cannot_run(sandbox, level):
    sandbox.env["HLOD_MAX_ISA"] = "portable"
    sandbox.write("layer.hlo", LAYER)
    options = ["-O", level, "--target", "cpu:avx512", "--replicas", 2]
    compiled = sandbox.json("hloc", "compile", "layer.hlo", "-o", "layer.hlox", *options)
    assert "this machine runs" in sandbox.run("hloc", "run", "layer.hlox", code=1).stderr

    module = sandbox.json("hloc", "inspect", "layer.hlo", *options)
    assert module["key"] == compiled["key"]
    assert compiled["memory_bytes"].items() <= module["memory_bytes"].items()
    assert sandbox.json("hloc", "inspect", "layer.hlox") == module | {
        "kind": "executable",
        "stale": False,
        "same_compiler": True,
        "model": None,
        "largest_buffers": [buffer | {"made_by": None} for buffer in module["largest_buffers"]],
    }
    done = sandbox.run("hloc", "inspect", "layer.hlox", "-O0")
    assert "holds no names" in done.stdout
    assert "unnamed" not in done.stdout
    assert "no effect" in done.stderr


def with_program_fields(sandbox, name, fields):
    """Appends protobuf fields to an executable's program. Of two values, the last counts."""
    tool = sandbox.bin.parent / "tests" / "amend_hlox"
    sandbox.run(tool, name, input=fields, text=False)


@pytest.mark.parametrize(("stale", "note"), [(False, "Another build"), (True, "another release")])
def test_inspect_describes_an_executable_of_another_release(box, stale, note):
    box.run("hloc", "compile", "add.hlo", "-o", "add.hlox")
    fresh = box.json("hloc", "inspect", "add.hlox")
    old_key = struct.pack("BB3s", 5 << 3 | 2, 3, b"old")
    other_interface_and_junk = b"\x08\xff\x7f\x32\x01\xff"
    with_program_fields(box, "add.hlox", old_key + (other_interface_and_junk if stale else b""))
    changes = {"key": "old", "stale": stale, "same_compiler": False}
    assert box.json("hloc", "inspect", "add.hlox") == fresh | changes
    text = box.run("hloc", "inspect", "add.hlox").stdout
    assert note in text
    assert "kernels are this release's" in text


# The count goes 2, 1, 0, -1, so the root is NaN only on the fourth time round.
IN_A_LOOP = """\
HloModule countdown
body {
  state = (f32[], f32[]) parameter(0)
  count = f32[] get-tuple-element(state), index=0
  total = f32[] get-tuple-element(state), index=1
  one = f32[] constant(1)
  next = f32[] subtract(count, one)
  culprit = f32[] sqrt(count), metadata={source_file="loop.py" source_line=31}
  victim = f32[] add(total, culprit), metadata={source_file="loop.py" source_line=32}
  ROOT after = (f32[], f32[]) tuple(next, victim)
}
more {
  state = (f32[], f32[]) parameter(0)
  count = f32[] get-tuple-element(state), index=0
  end = f32[] constant(-3)
  ROOT go = pred[] compare(count, end), direction=GT
}
ENTRY main {
  x = f32[] parameter(0)
  start = (f32[], f32[]) tuple(x, x)
  ROOT loop = (f32[], f32[]) while(start), condition=more, body=body
}
"""
IN_A_CALL = """\
HloModule called
loss {
  p = f32[] parameter(0)
  flipped = f32[] negate(p)
  culprit = f32[] log(flipped), metadata={source_file="loss.py" source_line=7}
  ROOT victim = f32[] add(culprit, p), metadata={source_file="loss.py" source_line=8}
}
ENTRY main {
  x = f32[] parameter(0)
  ROOT y = f32[] call(x), to_apply=loss, metadata={source_file="main.py" source_line=3}
}
"""


def check_nan(sandbox, module, x, *flags, code):
    sandbox.write("m.hlo", module)
    np.savez(sandbox.folder / "in.npz", np.float32(x))
    command = ["hloc", "run", "--check-nan", "m.hlo", "--inputs", "in.npz", *flags]
    return sandbox.run(*command, code=code)


@pytest.mark.parametrize(("module", "place"), [(IN_A_LOOP, "loop.py:31"), (IN_A_CALL, "loss.py:7")])
def test_check_nan_names_the_first_instruction(alone, module, place):
    message = check_nan(alone, module, 2, "--outputs", "out.npz", code=1).stderr
    assert "culprit" in message
    assert place in message
    assert "victim" not in message
    assert not (alone.folder / "out.npz").exists()


def test_check_nan_passes_a_clean_run_and_blames_an_argument_or_a_replica(alone):
    assert check_nan(alone, IN_A_CALL, -1, code=0).stdout == "result 0: f32[]\n-1.0\n"
    assert "argument 0" in check_nan(alone, IN_A_CALL, np.nan, code=1).stderr
    np.savez(alone.folder / "bad.npz", np.float32(1))
    message = check_nan(alone, IN_A_CALL, -1, "--replicas", 2, "--inputs", "bad.npz", code=1).stderr
    assert "replica 1: " in message
    assert "loss.py:7" in message


def test_check_nan_needs_the_module(box):
    box.run("hloc", "compile", "add.hlo", "-o", "add.hlox")
    assert "needs the module" in box.run("hloc", "run", "--check-nan", "add.hlox", code=2).stderr


def test_dump_writes_each_phase_and_the_same_executable(box):
    box.write("layer.hlo", LAYER)
    box.run("hloc", "compile", "layer.hlo", "-o", "cached.hlox")
    requests = box.json("hloc", "status")["counters"]["requests"]
    report = box.json("hloc", "compile", "layer.hlo", "-o", "dumped.hlox", "--dump", "new/dir")
    assert (report["cache"], box.json("hloc", "status")["counters"]["requests"]) == (
        "miss",
        requests,
    )
    assert (box.folder / "dumped.hlox").read_bytes() == (box.folder / "cached.hlox").read_bytes()

    dumps = sorted((box.folder / "new/dir").iterdir())
    assert [int(path.name[:2]) for path in dumps] == list(range(len(dumps)))
    assert {path.suffix for path in dumps} == {".hlo", ".plan", ".ll"}
    assert "define " in dumps[-1].read_text()
    assert box.json("hloc", "inspect", dumps[0])["key"] == report["key"]
    refusal = box.run("hloc", "compile", dumps[1], "--dump", "new/dir", code=2).stderr
    assert "would overwrite" in refusal


def test_dumps_stay_when_a_later_phase_fails(alone):
    # Only the phase that expands collectives knows that there is no replica 1.
    permute = "collective-permute(x), source_target_pairs={{0,1}}"
    alone.write("m.hlo", ADD.replace("add(x, y)", permute))
    message = alone.run("hloc", "compile", "m.hlo", "--dump", "d", "-o", "m.hlox", code=1).stderr
    dumps = sorted(os.listdir(alone.folder / "d"))
    assert dumps[0] == "00-read.hlo"
    assert f"The last dump is d/{dumps[-1]}" in message
    assert not (alone.folder / "m.hlox").exists()


@contextlib.contextmanager
def halfway(sandbox):
    """Gives hloc and its worker, which wait until the pipe that takes the first dump is read."""
    sandbox.write("table.hlo", lookup_table(200_000))
    (sandbox.folder / "d").mkdir()
    path = sandbox.folder / "d/00-read.hlo"
    os.mkfifo(path)
    command = ["hloc", "compile", "table.hlo", "--dump", "d", "-o", "table.hlox"]
    with (
        open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe,
        background(sandbox, *command) as hloc,
    ):
        assert select.select([pipe], [], [], PATIENCE)[0]
        os.set_blocking(pipe.fileno(), True)
        worker = int(Path(f"/proc/{hloc.pid}/task/{hloc.pid}/children").read_text())
        yield hloc, worker, pipe


def test_a_crash_of_the_worker_names_the_signal(alone):
    with halfway(alone) as (hloc, worker, pipe):
        os.kill(worker, signal.SIGSEGV)
        eventually(lambda: has_ended(worker))
        pipe.read()
        assert "SIGSEGV" in result_of(hloc, code=3)
    assert not (alone.folder / "table.hlox").exists()


def test_the_worker_does_not_outlive_hloc(alone):
    with halfway(alone) as (hloc, worker, _):
        os.kill(worker, signal.SIGSTOP)  # So that it cannot notice its socket closing.
        hloc.kill()
        try:
            eventually(lambda: has_ended(worker))
        except AssertionError:
            os.kill(worker, signal.SIGKILL)
            raise


def test_the_worker_is_beside_hloc_or_on_the_path(alone):
    hloc = shutil.copy(alone.bin / "hloc", alone.folder)
    lost = alone.run(hloc, "inspect", "layer.hlo", env=alone.env | {"PATH": ""}, code=3)
    assert "no hlod-worker" in lost.stderr
    alone.run(hloc, "inspect", "layer.hlo", env=alone.env | {"PATH": str(alone.bin)})
