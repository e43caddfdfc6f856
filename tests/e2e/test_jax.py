"""JAX on the PJRT plugin. A process chooses its backends once, so each case here starts its own."""

import os
import re
import signal
import socket
import sys
from pathlib import Path

from daemon_tools import PATIENCE, background, counter, eventually, has_ended

UNDER_JAX = Path(__file__).parent / "under_jax"
PYTHON = os.environ.get("HLOD_TEST_JAX_PYTHON", sys.executable)
PREAMBLE = "import json, os, jax, jax.numpy as jnp, numpy as np\n"


def on_hlod(box, **variables):
    return box.env | {"JAX_PLATFORMS": "hlod"} | variables


def run_script(box, script, **variables):
    return box.run(PYTHON, "-c", PREAMBLE + script, env=on_hlod(box, **variables))


def start_script(box, script, **variables):
    return background(box, PYTHON, "-uc", PREAMBLE + script, env=on_hlod(box, **variables))


def run_suite(box, *names, **variables):
    flags = ["-q", "--noconftest", "-p", "no:cacheprovider", "-W", "error::UserWarning"]
    files = [UNDER_JAX / name for name in names]
    box.run(PYTHON, "-m", "pytest", *flags, *files, env=on_hlod(box, **variables), timeout=600)


def test_one_device(box):
    run_suite(box, "one_device.py", "translation.py")


def test_four_devices(box):
    run_suite(box, "four_devices.py", HLOD_DEVICES="4", JAX_NUM_CPU_DEVICES="4")


def test_only_other_backends_use_the_persistent_cache(box, tmp_path):
    script = """
for platform in "hlod", "cpu", "hlod":
    with jax.default_device(jax.devices(platform)[0]):
        jax.jit(lambda x: x + 1)(np.ones(3))
    print(len(os.listdir(os.environ["JAX_COMPILATION_CACHE_DIR"])))
"""
    (folder := tmp_path / "jax").mkdir()
    cache = {"JAX_COMPILATION_CACHE_DIR": str(folder), "JAX_PLATFORMS": "hlod,cpu"}
    done = run_script(box, script, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0", **cache)
    before, with_cpu, after = map(int, done.stdout.split())
    assert before == 0 < with_cpu == after


def test_two_processes_share_a_mesh(box):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def rank(number):
        env = on_hlod(box, HLOD_DEVICES="2", HLOD_COLLECTIVE_TIMEOUT=str(PATIENCE))
        return background(box, PYTHON, UNDER_JAX / "distributed.py", address, str(number), env=env)

    with rank(0) as first, rank(1) as second:
        for process in (first, second):
            _, errors = process.communicate(timeout=2 * PATIENCE)
            assert process.returncode == 0, errors


def test_jax_is_left_alone_unless_asked(sandbox):
    script = "print(jax.default_backend(), 'libhlod' in open('/proc/self/maps').read())"
    assert run_script(sandbox, script, JAX_PLATFORMS="").stdout == "cpu False\n"


def test_a_new_process_neither_converts_nor_compiles(sandbox):
    script = """
from hlod_jax import _stand_in
asked, original = [], _stand_in._original
_stand_in._original = lambda code: asked.append(code) or original(code)
print(jax.jit(lambda x: (x * 2).sum())(np.ones(3)), bool(asked))
"""
    assert run_script(sandbox, script).stdout == "6.0 True\n"
    assert run_script(sandbox, script).stdout == "6.0 False\n"
    # On other lines the program has another digest, but the same key.
    assert run_script(sandbox, "\n" + script, HLOD_STRICT="1").stdout == "6.0 True\n"
    assert counter(sandbox, "compiles") == 1


def test_a_lost_daemon_costs_only_the_compiles_that_need_one(sandbox):
    script = """
import signal
from daemon_tools import eventually, has_ended, status
double = jax.jit(lambda x: x * 2)
x = double(np.float32(1))

class Box: endpoint = os.environ["HLOD_ENDPOINT"]
daemon = status(Box)["pid"]
os.kill(daemon, signal.SIGKILL)
eventually(lambda: has_ended(daemon))
open("broken.json", "w").write("{")
os.environ["HLOD_CONFIG"] = "broken.json"
try:
    x + 1
except jax.errors.JaxRuntimeError as error:
    print(str(error).split(":")[0], "broken.json" in str(error))
print(double(x))
del os.environ["HLOD_CONFIG"]
print(x + 1)
"""
    path = f"{sandbox.env['PYTHONPATH']}:{Path(__file__).parent}"
    assert run_script(sandbox, script, PYTHONPATH=path).stdout == "UNAVAILABLE True\n4.0\n3.0\n"


def test_a_long_compile_shows_progress_and_outlives_its_daemon(sandbox, frozen):
    daemon, worker = frozen
    script = "def slow(x): return x + 1\nprint(jax.jit(slow)(1))"
    with start_script(sandbox, script, HLOD_PROGRESS="1") as process:
        assert re.fullmatch(r"hlod: jit_slow: \w+, \d+%, [\d.]+ s\n", process.stderr.readline())
        daemon.kill()
        eventually(lambda: has_ended(worker))
        assert process.communicate(timeout=PATIENCE)[0] == "2\n"


def test_ctrl_c_ends_a_long_compile(sandbox, frozen):
    # A shell's background job inherits SIGINT as ignored.
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); jnp.ones(3)"
    with start_script(sandbox, script, HLOD_PROGRESS="1") as process:
        assert process.stderr.readline().startswith("hlod: ")
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=PATIENCE)[1]


def test_a_jax_that_lacks_a_private_name_is_told_so(sandbox):
    script = """
import jax._src.lib
del jax._src.lib._jax.mlir.mlir_module_to_xla_computation
jax.devices()
"""
    done = sandbox.run(PYTHON, "-c", PREAMBLE + script, env=on_hlod(sandbox), code=1)
    assert re.search(
        r"needs jax\S+mlir_module_to_xla_computation, which JAX \S+ lacks", done.stderr
    )
