"""hloc, as a user calls it."""

import io
import os
import zipfile

import numpy as np
import pytest

from small_modules import ADD, DTYPES, counting, identity


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def through_identity(box, types, npz):
    box.write("identity.hlo", identity(*types))
    box.write("in.npz", npz)
    box.run("hloc", "run", "identity.hlo", "--inputs", "in.npz", "--outputs", "out.npz")
    with np.load(box.folder / "out.npz") as outputs:
        assert list(outputs) == [f"arr_{i}" for i in range(len(types))]
        return list(outputs.values())


def test_compile_reports_a_miss_and_then_a_hit(sandbox):
    sandbox.write("add.hlo", ADD)
    first = sandbox.json("hloc", "compile", "add.hlo")
    assert (first["cache"], first["level"]) == ("miss", "2")
    assert first["target"].startswith("cpu:")
    assert first["compile_ms"] > 0
    assert first["memory_bytes"] == {"arguments": 48, "results": 24, "scratch": 0}

    assert sandbox.json("hloc", "compile", "add.hlo") == first | {"cache": "hit"}
    assert sandbox.json("hloc", "compile", "add.hlo", "--no-cache")["cache"] == "miss"
    assert sandbox.json("hloc", "compile", "add.hlo", "-O0")["level"] == "eager"
    assert (
        f"key      {first['key']}\ncache    hit" in sandbox.run("hloc", "compile", "add.hlo").stdout
    )

    status = sandbox.json("hloc", "status")
    expected = {"requests": 5, "compiles": 3, "hits": 2, "failures": 0}
    assert expected.items() <= status["counters"].items()
    assert status["workers"]
    assert all(worker["pid"] not in (0, status["pid"]) for worker in status["workers"])
    assert sandbox.run("hloc", "--version").stdout == f"hloc {status['version']}\n"
    assert sandbox.endpoint in sandbox.run("hloc", "status").stdout
    assert sandbox.json("hloc", "stop") == {"stopped": True}


def test_status_and_stop_start_no_daemon(sandbox):
    assert "no daemon is running" in sandbox.run("hloc", "status", code=3).stderr
    assert sandbox.json("hloc", "stop") == {"stopped": False}
    assert not sandbox.cache_dir.exists()


def test_an_executable_runs_without_a_daemon(sandbox):
    sandbox.write("add.hlo", ADD)
    sandbox.write("in.npz", saved(np.savez, counting(2, 3), counting(2, 3)))
    sandbox.run("hloc", "compile", "add.hlo", "-o", "add.hlox")
    sandbox.stop()
    done = sandbox.run("hloc", "run", "add.hlox", "--inputs", "in.npz", "-O", "eager")
    assert done.stdout == "result 0: f32[2,3]\n[[ 0.0  2.0  4.0]\n [ 6.0  8.0 10.0]]\n"
    assert "already compiled, at level 2" in done.stderr
    sandbox.run("hloc", "status", code=3)


@pytest.mark.parametrize("level", ["eager", "1", "2"])
def test_run_reports_in_json(box, level):
    command = ["hloc", "run", "add.hlo", "--inputs", "in.npz", "-O", level]
    result = {"type": "f32", "shape": [2, 3]}
    values = {"values": [[0, 1.5, 3], [4.5, 6, 7.5]]}
    assert box.json(*command) == {"results": [result | values]}
    assert box.json(*command, "--outputs", "out.npz") == {"results": [result]}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_every_type_travels_both_ways(box, save):
    arrays = [counting(3, 2, dtype=dtype) for dtype in DTYPES.values()]
    outputs = through_identity(box, [f"{name}[3,2]" for name in DTYPES], saved(save, *arrays))
    for array, output in zip(arrays, outputs, strict=True):
        in_numpy = array.dtype.type.__module__ == "numpy"
        assert output.dtype == (array.dtype if in_numpy else f"V{array.itemsize}")
        assert (output.shape, output.tobytes()) == (array.shape, array.tobytes())


def test_arrays_are_read_however_numpy_stored_them(box):
    arrays = {
        "f32[2,3,4]": np.asfortranarray(counting(2, 3, 4)),
        "s64[5]": counting(5, dtype=">i8"),
        "c64[3,2]": (counting(2, 3) * (1 + 2j)).astype(">c8").T,
        "f64[]": np.float64(2.5),
        "u8[0,3]": counting(0, 3, dtype=np.uint8),
    }
    outputs = through_identity(box, arrays, saved(np.savez, *arrays.values()))
    for array, output in zip(arrays.values(), outputs, strict=True):
        np.testing.assert_array_equal(output, array.astype(array.dtype.name), strict=True)


def test_entries_may_have_any_order_and_version(box):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for i in (2, 0, 1):
            with archive.open(f"arr_{i}.npy", "w") as entry:
                np.lib.format.write_array(entry, np.array(i, np.int32), version=(i + 1, 0))
    assert through_identity(box, ["s32[]"] * 3, file.getvalue()) == [0, 1, 2]


def test_a_module_may_have_no_arguments_and_no_results(box):
    assert through_identity(box, [], saved(np.savez)) == []
    assert box.json("hloc", "run", "identity.hlo") == {"results": []}


def test_files_may_be_pipes(box):
    inputs = (box.folder / "in.npz").read_bytes()
    command = ["hloc", "run", "add.hlo", "--inputs", "/dev/stdin", "--outputs", "/dev/stdout"]
    outputs = np.load(io.BytesIO(box.run(*command, input=inputs, text=False).stdout))
    np.testing.assert_array_equal(outputs["arr_0"], counting(2, 3) * 1.5)


def test_a_report_stays_out_of_an_executable_on_standard_output(box):
    box.run("hloc", "compile", "add.hlo", "-o", "add.hlox")
    done = box.run("hloc", "compile", "add.hlo", "-o", "/dev/stdout", text=False)
    assert done.stdout == (box.folder / "add.hlox").read_bytes()
    assert b"cache    hit" in done.stderr


X = counting(2, 3)
GOOD = saved(np.savez, X, X)
BAD_INPUTS = {
    "arr_1: it is f32[3,2], but argument 1 must be f32[2,3]": saved(np.savez, X, X.T),
    "arr_0: it is f64[2,3], but argument 0 must be f32[2,3]": saved(np.savez, X.astype(float), X),
    "arr_0: it is |U4[], but": saved(np.savez, "text", X),
    "arr_1 is missing, for argument 1, f32[2,3]": saved(np.savez, X),
    "takes 2 arguments, and the file holds 3": saved(np.savez, X, X, X),
    'named "x"': saved(np.savez, x=X, y=X),
    "arr_1: it holds pickled Python objects": saved(np.savez, X, {"y": X}),
    "arr_0: it is a structured array": saved(np.savez, np.zeros(2, "f4,i4"), X),
    "bare .npy": saved(np.save, X),
    "damaged or cut short": GOOD[:-30],
    "arr_0: it is damaged (CRC error)": GOOD.replace(X.tobytes(), (X + 1).tobytes()),
    "not an .npz file": b"1,2,3\n",
    "empty": b"",
}


@pytest.mark.parametrize("message", BAD_INPUTS)
def test_bad_inputs_are_refused_and_the_old_outputs_kept(box, message):
    box.write("in.npz", BAD_INPUTS[message])
    old = box.write("out.npz", "old")
    done = box.run("hloc", "run", "add.hlo", "--inputs", "in.npz", "--outputs", old, code=1)
    assert done.stderr.startswith("hloc: in.npz: ")
    assert message in done.stderr
    assert old.read_text() == "old"


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("", 2, "a command is required"),
        ("frobnicate", 2, "there is no command 'frobnicate'"),
        ("compile", 2, "module is required"),
        ("compile add.hlo --frobnicate", 2, "--frobnicate"),
        ("compile add.hlo -O 7", 2, "eager"),
        ("compile add.hlo --target abacus", 2, "abacus"),
        ("compile add.hlo --replicas 0", 2, "from 1 to 256, not '0'"),
        ("compile add.hlo --replicas 257", 2, "from 1 to 256"),
        ("compile add.hlo -o absent/out.hlox", 3, "absent/out.hlox: No such file"),
        ("compile add.hlo -o .", 3, "Is a directory"),
        ("compile add.hlo --dump in.npz", 3, "cannot make the directory in.npz"),
        ("compile add.hlo --dump . --deadline 1e-9", 4, "deadline"),
        ("inspect absent.hlo", 1, "absent.hlo"),
        ("inspect in.npz", 1, "in.npz"),
        ("inspect add.hlo -O 7", 2, "eager"),
        ("run add.hlo --seed -1", 2, "--seed takes a whole number"),
        ("run add.hlo --inputs in.npz --inputs in.npz", 2, "given 2 times for 1 replica"),
        ("run add.hlo --replicas 2 --inputs in.npz --outputs a", 2, "once for each replica"),
        ("run add.hlo --replicas 2 --inputs in.npz --outputs a --outputs ./a", 2, "twice"),
        ("run add.hlo --replicas 2 --inputs in.npz --outputs a --outputs b/c", 3, "b/c"),
        ("compile add.hlo --deadline soon", 2, "soon is not a positive number"),
        ("compile add.hlo -o ./add.hlo", 2, "would overwrite add.hlo"),
        ("compile add.hlo --no-cache --deadline 1e-9", 4, "deadline"),
        ("compile absent.hlo", 1, "absent.hlo"),
        ("compile in.npz -o out.hlox", 1, "in.npz"),
        ("run add.hlo", 1, "takes 2 arguments (f32[2,3], f32[2,3])"),
        ("run add.hlo --inputs absent.npz", 1, "absent.npz"),
        ("run add.hlo --inputs in.npz --outputs /dev/full", 3, "No space left"),
    ],
)
def test_a_failure_has_its_exit_code_and_leaves_no_file(box, command, code, message):
    done = box.run("hloc", *command.split(), code=code)
    assert message in done.stderr
    assert done.stdout == ""
    assert sorted(os.listdir(box.folder)) == ["add.hlo", "in.npz"]


def test_an_output_past_the_size_limit_is_an_error(box):
    box.run("hloc", "compile", "add.hlo")  # So that no daemon inherits the limit.
    command = ["/usr/bin/prlimit", "--fsize=100", box.bin / "hloc", "compile", "add.hlo", "-o", "x"]
    assert "cannot write x: File too large" in box.run(*command, code=3).stderr
    assert sorted(os.listdir(box.folder)) == ["add.hlo", "in.npz"]


def test_a_malformed_module_is_refused_by_instruction_and_line(box):
    box.write("bad.hlo", ADD.replace("y = f32[2,3]", "y = f32[3,2]"))
    message = box.run("hloc", "compile", "bad.hlo", code=1).stderr
    for part in ("bad.hlo", "sum", "line 5", "f32[2,3]", "f32[3,2]"):
        assert part in message


def test_a_damaged_executable_is_refused(box):
    box.run("hloc", "compile", "add.hlo", "-o", "add.hlox")
    box.write("add.hlox", (box.folder / "add.hlox").read_bytes()[:-1])
    assert "add.hlox: " in box.run("hloc", "run", "add.hlox", "--inputs", "in.npz", code=1).stderr


def test_the_target_cpu_is_what_the_client_can_run(box):
    box.run("hloc", "compile", "add.hlo")  # The daemon has no cap.
    capped = {"env": box.env | {"HLOD_MAX_ISA": "portable"}}
    assert box.json("hloc", "compile", "add.hlo", **capped)["target"] == "cpu:portable"
    box.run("hloc", "run", "add.hlo", "--inputs", "in.npz", **capped)
    script = f"import hlod; print(hlod.compile({ADD!r}).target)"
    assert box.python(script, **capped).stdout == "cpu:portable\n"
