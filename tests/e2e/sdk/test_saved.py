"""Executables of earlier kernel interfaces still run, by way of the module that they carry."""

from pathlib import Path

import numpy as np
import pytest

SAVED = Path(__file__).parent / "saved"
LEVELS = {SAVED / "interface1.hlox": "eager", SAVED / "interface2.hlox": "2"}
each_file = pytest.mark.parametrize("file", LEVELS, ids=lambda file: file.stem)

X = np.float32([1, 2, 3])
W = np.float32([[0, 1, 0], [0, 0, 2], [-1, 0, 0]])
EXPECTED = (W @ (W @ (W @ X + 1) + 1) + 1).tolist()


@each_file
def test_hloc_compiles_the_module_again_once(sandbox, file):
    np.savez(sandbox.folder / "in.npz", X)
    for _ in range(2):
        sandbox.run("hloc", "run", file, "--inputs", "in.npz", "--outputs", "out.npz")
        assert np.load(sandbox.folder / "out.npz")["arr_0"].tolist() == EXPECTED
    assert sandbox.json("hloc", "status")["counters"]["compiles"] == 1
    report = sandbox.json("hloc", "inspect", file)
    assert (report["stale"], report["level"]) == (True, LEVELS[file])


@each_file
def test_python_loads_it_and_saves_it_up_to_date(hlod, box, file):
    """The package calls the C API's hlod_load and hlod_save."""
    executable = hlod.load(file)
    assert executable.run(X)[0].tolist() == EXPECTED
    assert (executable.level, executable.target) == (LEVELS[file], "cpu:portable")
    executable.save(box.folder / "new.hlox")
    assert not box.json("hloc", "inspect", "new.hlox")["stale"]


def test_a_failure_to_compile_it_again_says_why_that_was_tried(sandbox):
    file = SAVED / "interface2.hlox"
    done = sandbox.run("hloc", "run", file, env=sandbox.env | {"HLOD_STRICT": "1"}, code=1)
    assert "from another release" in done.stderr
    assert "strict mode" in done.stderr


def test_the_pjrt_plugin_loads_it_from_a_saved_executable(box):
    # Of two values for a protobuf field the last counts, so the old file replaces the negation.
    script = f"""
import jax, numpy as np
x = jax.device_put(np.float32({X.tolist()}))
[device] = x.devices()
saved = jax.jit(lambda x: -x).lower(x).compile().runtime_executable().serialize()
for file in {[str(file) for file in LEVELS]}:
    hlox = open(file, "rb").read()
    field = bytes([4 << 3 | 2, len(hlox) & 127 | 128, len(hlox) >> 7]) + hlox
    loaded = device.client.deserialize_executable(saved + field, [device])
    print(np.asarray(loaded.execute([x])[0]).tolist())
"""
    done = box.python(script, env=box.env | {"JAX_PLATFORMS": "hlod"})
    assert done.stdout.splitlines() == [str(EXPECTED)] * len(LEVELS)
